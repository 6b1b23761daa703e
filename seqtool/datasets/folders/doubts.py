"""Files that may or may not be data. What is plainly a description is left out, and the rest is refused."""

import functools
import json
import os
import re
from collections.abc import Sequence

from seqtool.datasets.folders.names import COMPRESSION, DATA_EXTENSION
from seqtool.datasets.folders.search import Search
from seqtool.formats.lookalikes import is_report
from seqtool.options.formats import FORMATS
from seqtool.storage.source import HEAD_BYTES

SNIFFED_BYTES = 1 << 20
BINARY_EXTENSIONS = tuple(name for entry in FORMATS.values() if not entry.is_text for name in entry.extensions)
_DESCRIBING = (
    "meta|metadata|config|info|stats|statistics|summary|manifest|index|schema|params|args|settings|report|vocab|"
    "features|tokenizer|tokenizer_config|generation_config|special_tokens_map|added_tokens"
)
DESCRIPTION = re.compile(rf"(.*[-._])?(?:{_DESCRIBING})\.json(l?)", re.IGNORECASE)
FORM = re.compile(rf"(.+?)(?:\.snappy|{COMPRESSION})?{DATA_EXTENSION}(?![a-z])(?:{COMPRESSION})*(.*)", re.IGNORECASE)
_COPY_WORDS = "bak|backup|old|orig|copy|te?mp"
COPY_MARK = re.compile(rf"^(?:{_COPY_WORDS})(?: of )?[-._]?|(?:[-._ ]+(?:{_COPY_WORDS}) ?[0-9]*| ?\([0-9]+\))$", re.I)
SPARE_FOLDER = re.compile(r"(?:[^=]*[-_. ])?(?:bak|backups?|old)|te?mp|trash|cache", re.IGNORECASE)


def without_descriptions(search: Search, paths: Sequence[str]) -> list[str]:
    """Leave out seqtool's reports, logs of plain text, and files such as `meta.json` that hold one JSON object."""
    paths = [path for path in paths if not _is_report(search, path)]
    has_other_formats = not all(path.endswith(".json") for path in paths)

    def describes(path: str) -> bool:
        if path in search.declared:
            return False
        if path.endswith(".log"):
            return not search.head(path, SNIFFED_BYTES).lstrip().startswith(b"{")
        named = DESCRIPTION.fullmatch(os.path.basename(path)) if path.endswith(".json") else None
        return named is not None and (has_other_formats or not named[1]) and _is_one_object(search, path)

    return [path for path in paths if not describes(path)] or list(paths)


def _is_report(search: Search, path: str) -> bool:
    # A named pipe would lose what is read here.
    if path.endswith(BINARY_EXTENSIONS) or (os.path.exists(path) and not os.path.isfile(path)):
        return False
    return is_report(search.head(path, HEAD_BYTES))


def check_no_links(search: Search, paths: Sequence[str]) -> None:
    """Refuse a link to another of the files, or to its folder.

    Links to one file elsewhere are fine: a download cache stores equal shards once.
    """
    real_folder = functools.cache(search.tree.real)

    def place(path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(real_folder(folder), name)

    def is_behind_link(path: str) -> bool:
        return place(path) != os.path.abspath(path)

    originals: dict[str, str] = {}
    for path in sorted(paths, key=is_behind_link):
        originals.setdefault(place(path), path)
    for path in paths:
        targets = [place(path)]
        if os.path.islink(path):
            targets += [place(os.path.join(os.path.dirname(path), os.readlink(path))), search.tree.real(path)]
        for target in targets:
            if originals.get(target, path) != path:
                raise search.doubt(
                    f"a link makes this the same file as {originals[target]}, so it would be read twice", path
                )


def check_no_side_files(search: Search, paths: Sequence[str]) -> None:
    """Refuse a file that may describe the others."""
    suspects = {path: what for path in paths if (what := _suspicion(path))}
    if len(suspects) == len(paths):
        suspects = {}
    if not all(path.endswith(".json") for path in paths):
        objects = [path for path in paths if path.endswith(".json") and _is_one_object(search, path)]
        suspects |= dict.fromkeys(objects, "a description of the data")
    for path, what in suspects.items():
        if path not in search.declared:
            raise search.doubt(f"this may be {what}, and would be read as rows", path)


def _suspicion(path: str) -> str | None:
    name = os.path.basename(path)
    if (named := DESCRIPTION.fullmatch(name)) and not (named[1] and named[2]):
        return "a description of the data"
    if name.startswith("cache-") and name.endswith(".arrow"):
        return "a cache file of `datasets`"
    return "a log" if name.endswith(".log") else None


def _is_one_object(search: Search, path: str) -> bool:
    text = search.head(path, SNIFFED_BYTES).decode("utf-8-sig", errors="replace").strip()
    if not text.startswith("{"):
        return False
    try:
        return json.JSONDecoder().raw_decode(text)[1] == len(text)
    except (ValueError, RecursionError):
        return True  # it goes on past the bytes that were read


def check_no_copies(search: Search, paths: Sequence[str]) -> None:
    """Refuse two files of a folder whose names differ only in the format, the compression or the mark of a copy."""
    forms = [(path, form) for path in paths if (form := FORM.fullmatch(os.path.basename(path)))]
    originals: dict[tuple[str, str], str] = {}
    for path, form in forms:
        if not form[2]:
            originals.setdefault((os.path.dirname(path), form[1]), path)
    for path, form in forms:
        for stem in (form[1], COPY_MARK.sub("", form[1])):
            original = originals.get((os.path.dirname(path), stem), path)
            if original != path and not _are_one_set(search, path, original):
                raise search.doubt(f"this may hold the same rows as {original}, which would then be read twice", path)


def _are_one_set(search: Search, path: str, other: str) -> bool:
    recorded = search.recorded
    return path in recorded and other in recorded and recorded[path][0] == recorded[other][0]


def check_no_spare_folder(search: Search, folder: str, paths: Sequence[str]) -> None:
    """Refuse a sub-folder such as `backup/` beside other data."""
    start = os.path.join(folder, "")
    spare, has_other_data = None, False
    for parent in dict.fromkeys(os.path.dirname(path[len(start) :]) for path in paths):
        names = parent.split("/")
        suspects = [start + "/".join(names[:at]) for at, name in enumerate(names, 1) if SPARE_FOLDER.fullmatch(name)]
        suspect = next((path for path in suspects if path not in search.declared), None)
        has_other_data = has_other_data or suspect is None
        spare = spare or suspect
    if spare and has_other_data:
        raise search.doubt("this folder may hold copies or scratch files, which would be read as rows", spare)
