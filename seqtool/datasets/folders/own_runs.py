"""The folders that seqtool wrote with `-o DIR/`. Their manifest and records say what each file is."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from seqtool.datasets.files import ARRAYS, MANIFEST, RECORDS, SUCCESS, exclude_option
from seqtool.datasets.folders.completeness import read_anyway
from seqtool.datasets.folders.names import is_hidden
from seqtool.datasets.folders.search import Search
from seqtool.errors import DataError, UsageError
from seqtool.storage import filesystem
from seqtool.storage.source import reading


class Written(NamedTuple):
    """A shard of an earlier run."""

    input: str  # below that run's input
    outputs: list[str]  # those at or below the search's root, spelled as the search spells them


class RecordedRun(NamedTuple):
    folder: str
    is_finished: bool
    listed: list[Written]  # by the manifest, which may know only the folder's last run
    shards: list[Written]  # those, and as many more from the records as are needed


def find_runs(search: Search, paths: Sequence[str]) -> list[RecordedRun]:
    """Return the output folders at or below the search's root, and the one above it that wrote into it."""
    tree = search.tree
    runs = [
        _load(search, paths, folder, base=folder, inside="")
        for folder in search.visited
        if {MANIFEST, RECORDS} & tree.entries(folder).keys()
    ]
    for outer in tree.ancestors(search.root):
        if tree.exists(os.path.join(outer, RECORDS)):
            inside = tree.real(search.root)[len(os.path.join(outer, "")) :] + "/"
            run = _load(search, paths, outer, base=search.root, inside=inside)
            runs += [run] if run and any(shard.outputs for shard in run.shards) else []
            break
    return [run for run in runs if run is not None]


def _load(search: Search, paths: Sequence[str], folder: str, base: str, inside: str) -> RecordedRun | None:
    """Read what a run recorded in its folder. `base` is how the search spells the run's sub-folder `inside`."""

    def written(entries: Any) -> Iterator[Written]:
        for entry in entries if isinstance(entries, list) else []:
            try:
                names = [file["path"] for file in entry.get("outputs", [])]
                outputs = [os.path.join(base, name[len(inside) :]) for name in names if name.startswith(inside)]
                yield Written(str(entry["input"]), outputs)
            except (LookupError, TypeError, AttributeError):
                continue  # a torn record says nothing

    tree, records = search.tree, os.path.join(folder, RECORDS)
    manifest = _json_object(os.path.join(folder, MANIFEST))
    if manifest and "shards" not in manifest and not tree.exists(records):
        return None  # another program's manifest
    is_finished = tree.exists(os.path.join(folder, SUCCESS))
    shards = listed = list(written(manifest.get("shards")))
    known = {path for shard in listed for path in shard.outputs}
    unknown = [path for path in paths if path.startswith(base) and path not in known]
    if any(path.endswith(ARRAYS) for path in unknown) or (unknown and inside and not is_finished):
        names = [name for name in tree.entries(records) if name.endswith(".json") and not name.startswith("run-")]
        shards = listed + list(written([_json_object(os.path.join(records, name)) for name in names]))
    return RecordedRun(folder, is_finished, listed, shards)


def _json_object(path: str) -> dict[str, Any]:
    try:
        with reading(path):
            content = json.loads(filesystem.read_bytes(path) or b"{}")
    except (ValueError, DataError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def check_finished(search: Search, run: RecordedRun, folder: str, paths: Sequence[str]) -> None:
    """Refuse `folder` if the run wrote into it and did not finish, or if a file of the run has gone from it."""
    start = os.path.join(folder, "")
    is_inside = os.path.join(run.folder, "").startswith(start)
    if search.is_output_folder(run.folder):
        return
    has_written = any(path.startswith(start) for shard in run.shards for path in shard.outputs)
    if not run.is_finished and (is_inside or has_written):
        cause = f"it has no {SUCCESS}, so the seqtool run that writes it failed or has not finished"
        hint = f"Finish that run with --resume. {read_anyway(folder, paths)}"
        raise DataError(cause, hint=hint, path=run.folder)
    found = set(paths)
    for path in (path for shard in run.listed for path in shard.outputs if path.startswith(start)):
        if path not in found and not search.tree.exists(path) and not search.is_excluded(path):
            hint = f"Write it again with --resume, or read the rest with {exclude_option(path)}"
            raise DataError(f"this file is missing, though {MANIFEST} lists it", hint=hint, path=path)


def check_one_column(search: Search, run: RecordedRun, paths: Sequence[str]) -> None:
    """Refuse to read several of the folders that `-o 'out/{col}/'` wrote."""
    found = set(paths)
    # The search has passed over the folder of a column such as `_id`.
    names = search.tree.entries(run.folder) if run.folder in search.whole else {}
    hidden = [os.path.join(run.folder, name) for name in names if is_hidden(name)]
    starts = tuple(f"{path}/" for path in hidden if not search.is_excluded(path))
    for shard in run.shards:
        outputs = [path for path in shard.outputs if path in found or path.startswith(starts)]
        columns = list(dict.fromkeys(map(os.path.dirname, outputs)))
        if len(columns) > 1:
            column = columns[0].removesuffix(f"/{os.path.dirname(shard.input)}")
            cause = "its folders hold the columns of the same rows, and would be read as more rows"
            raise UsageError(cause, hint=f"Name one column's folder, such as {shlex.quote(column)}", path=run.folder)


def check_one_column_of_set(search: Search, paths: Sequence[str]) -> None:
    """Refuse to read the files that {col} gave to several columns."""
    first_columns: dict[str, str | None] = {}
    for path in paths:
        if path in search.recorded:
            record, file = search.recorded[path]
            if first_columns.setdefault(record, file.column) != file.column:
                cause = "its files hold the columns of the same rows, and would be read as more rows"
                hint = f"Name one column's files, such as {shlex.quote(path)}"
                raise UsageError(cause, hint=hint, path=os.path.dirname(record) or os.curdir)


def check_not_nested(search: Search, runs: Sequence[RecordedRun], paths: Sequence[str]) -> None:
    """Refuse an output folder that lies among other data, which is likely to be what it was made from."""
    nested = [run.folder for run in runs if run.folder in search.visited and run.folder != search.root]
    starts = tuple(os.path.join(folder, "") for folder in nested)
    other = next((path for path in paths if not path.startswith(starts)), None)
    for folder, start in zip(nested, starts, strict=True):
        if other is not None and any(path.startswith(start) for path in paths):
            cause = f"this is the output of a seqtool run, beside other data such as {other}"
            raise search.doubt(cause, folder, "To read it too")


def recorded_lengths(run: RecordedRun) -> dict[str, str]:
    """Map each array file to the file that --lengths-out wrote for it: `a.npy` to `a.NAME`."""
    pairs = {}
    for shard in run.shards:
        by_length = sorted(shard.outputs, key=len)
        stems: dict[str, str] = {}
        for path in by_length:
            if path.endswith((".npz", ".bin")) or (path.endswith(".npy") and _owner(path, stems) is None):
                stems[path[:-4]] = path
        for path in set(by_length) - set(stems.values()):
            if (values := _owner(path, stems)) is not None and not path.endswith(".idx"):
                pairs[values] = path
    return pairs


def _owner(path: str, stems: dict[str, str]) -> str | None:
    while "." in os.path.basename(path):
        path = path.rpartition(".")[0]
        if path in stems:
            return stems[path]
    return None
