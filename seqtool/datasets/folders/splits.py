"""Tells the splits and configurations of a folder apart, as `datasets` does, so that none are merged unasked."""

import fnmatch
import glob
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from seqtool.datasets.files import FolderSplit
from seqtool.datasets.folders.search import Search, glob_of_all
from seqtool.datasets.output_layout import file_name
from seqtool.datasets.partitions import partition_of
from seqtool.errors import UsageError
from seqtool.formats import huggingface
from seqtool.options.run import SPLIT

SPLIT_WORDS = "train|training|validation|valid|dev|val|test|testing|eval|evaluation"
# As in `train`, `trainset` and `validation_matched`.
SPLIT_WORD = re.compile(
    rf"(?:^|(?<=[-._ 0-9]))({SPLIT_WORDS})(?:sets?|data|dataset|split)?([-_](?:mis)?matched)?(?=[-._ 0-9]|$)",
    re.IGNORECASE,
)
CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
# What `push_to_hub` writes, for a split of any name.
HUB_SHARD = re.compile(r"([\w.]+)-\d{5}-of-\d{5}.*")
CARD = "README.md"
CARD_BYTES = 4 << 20
SHOWN_SPLITS = 6
SHOWN_FILES = 8


def splits_of(search: Search, folder: str, paths: Sequence[str]) -> dict[str, FolderSplit]:
    """Return each file's split, if the folder is one {split} output or Hugging Face dataset. Refuse other splits."""
    start = len(os.path.join(folder, ""))
    saved = {visited.rstrip("/") for visited in search.visited if huggingface.SPLITS in search.tree.entries(visited)}
    declared = list(_declared_in_card(search, folder))

    # Under `split={split}/` the partition gives the column already.
    recorded = {
        path: (record, file.split)
        for path, (record, file) in search.recorded.items()
        if file.split is not None and SPLIT not in partition_of(search.relative(path))
    }

    def by_record(path: str) -> str:
        if path not in recorded:
            return ""
        record, split = recorded[path]
        return os.path.join(os.path.dirname(record[start:]), file_name(split))

    def by_state(path: str) -> str:
        split = os.path.dirname(path)
        return split[start:] if os.path.dirname(split).rstrip("/") in saved else ""

    def by_card(path: str) -> str:
        return next((label for label, pattern in declared if fnmatch.fnmatchcase(path[start:], pattern)), "")

    def by_shard_name(path: str) -> str:
        parent, name = os.path.split(path)
        shard = HUB_SHARD.fullmatch(name)
        if shard is None:
            return ""
        is_in_data = os.path.basename(search.tree.real(parent)) == "data"
        return shard[1] if is_in_data or _split_words([shard[1]]) else ""

    def by_folder_name(path: str) -> str:
        # A partition's value becomes a column, so it is not lost.
        return _split_words([name for name in path[start:].split("/")[:-1] if "=" not in name])

    def by_file_name(path: str) -> str:
        return _split_words([os.path.basename(path)])

    splits: dict[str, FolderSplit] = {}
    for label_of in (by_record, by_state, by_card, by_shard_name):
        groups = _grouped(paths, label_of)
        refusal = _refusal(folder, groups) if len(groups.keys() - {""}) > 1 else None
        if label_of is by_shard_name:
            is_one_dataset = len(set(map(os.path.dirname, paths))) == 1
        elif label_of is by_card:
            is_one_dataset = len({label.partition("/")[0] for label in groups}) == 1 and all(
                "/" in label for label in groups
            )
        else:
            is_one_dataset = len(set(map(os.path.dirname, groups))) == 1
        if is_one_dataset and "" not in groups and (refusal is not None or not splits):
            for label, own in groups.items():
                for path in own:
                    name = recorded[path][1] if label_of is by_record else label.rpartition("/")[2]
                    splits[path] = FolderSplit(name, refusal)
            if refusal is not None:
                return splits
        elif refusal is not None:
            raise refusal
    for label_of in (by_folder_name, by_file_name):
        groups = _grouped(paths, label_of)
        if len(groups) > 1:
            raise _refusal(folder, groups)
    return splits


def _split_words(names: Sequence[str]) -> str:
    found = (word + kind for name in names for word, kind in SPLIT_WORD.findall(CAMEL_HUMP.sub("_", name)))
    return "-".join(dict.fromkeys(word.lower() for word in found))


def _grouped(paths: Sequence[str], label_of: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(label_of(path), []).append(path)
    return groups


def _declared_in_card(search: Search, folder: str) -> Iterator[tuple[str, str]]:
    """Yield CONFIG/SPLIT and a glob for each entry under `configs:` in the YAML header of a dataset card."""
    if search.tree.entries(folder).get(CARD, True):
        return
    card = search.head(os.path.join(folder, CARD), CARD_BYTES).decode(errors="replace").replace("\r", "")
    header = re.match(r"---\n(.*?\n)---", card, re.DOTALL)
    section = re.search(r"^configs: *\n((?:[- ].*\n|\n)*)", header[1], re.MULTILINE) if header else None
    config = split = ""
    for line in section[1].splitlines() if section else []:
        key, _, value = line.strip().removeprefix("- ").rpartition(": ")
        value = value.strip("\"' ")
        if key == "config_name":
            config, split = value, ""
        elif key == "split":
            split = value
        elif key in ("", "path", "data_files", "data_dir"):
            for pattern in re.findall(r"[^\[\]\"', ]+", value):
                pattern = f"{pattern.rstrip('/')}/*" if key == "data_dir" else pattern.replace("**/", "*")
                yield f"{config}/{split}".strip("/"), pattern


def _refusal(folder: str, groups: dict[str, list[str]]) -> UsageError:
    labels = sorted(groups, key=lambda label: (not label, "train" not in label, label))
    names = [label or "files of no split" for label in labels[:SHOWN_SPLITS]]
    more = ", ..." if len(labels) > SHOWN_SPLITS else ""
    first = labels[0]
    others = [path for label in labels[1:] for path in groups[label]]
    example = _selecting(groups[first], others, word=first.rpartition("/")[2])
    cause = f"the folder holds several splits or configurations, which would be merged: {', '.join(names)}{more}"
    everything = glob_of_all(folder, [*groups[first], *others])
    hint = f"Name the one that you want, such as {example}\nTo merge them, give a glob: {everything}"
    return UsageError(cause, hint=hint, path=folder)


def _selecting(wanted: Sequence[str], others: Sequence[str], word: str) -> str:
    """Spell the wanted files, and none of the others, as a folder, a glob or a list. `word` may be in their names."""
    start = os.path.commonprefix(list(wanted))  # noqa: RUF071 (part of a name is wanted)
    folder = start[: start.rfind("/") + 1]
    rivals = [path for path in others if path.startswith(folder)]
    if folder and not rivals:
        return shlex.quote(folder)
    if len(wanted) > 1:
        stem = start[len(folder) :].rstrip("0123456789")
        depth = "**/" if any("/" in path[len(folder) :] for path in wanted) else ""
        for name in (f"{glob.escape(stem)}*", f"*{glob.escape(word)}*"):
            if all(_has(path, folder, name) for path in wanted) and not any(_has(p, folder, name) for p in rivals):
                return shlex.quote(f"{glob.escape(folder)}{depth}{name}")
    shown = shlex.join(wanted[:SHOWN_FILES])
    return shown if len(wanted) <= SHOWN_FILES else f"{shown} and so on"


def _has(path: str, folder: str, pattern: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for name in path[len(folder) :].split("/"))
