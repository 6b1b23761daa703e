"""What decides a shard's result apart from its input: the steps, some run options, and the files that they name."""

import copy
import glob
import hashlib
import json
import os
import pathlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from seqtool.datasets.listing import data_files
from seqtool.errors import SeqtoolError
from seqtool.options.kinds import Kind, Options, Repeated
from seqtool.options.run import RunOptions
from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote, resolved
from seqtool.storage.source import reading
from seqtool.verbs.base import ColumnVerb, Verb

# Any other run option counts, so that a new one errs on the side of doing work again.
WITHOUT_EFFECT = (
    *("device", "memory", "spill_dir", "device_memory", "threads", "chunk_rows", "report", "trust_input"),
    *("resume", "keep_going", "shard", "workers", "scheduler", "prune", "exclude"),
    # What this changes is in each record's `context`.
    "per_file",
)

Some = TypeVar("Some", bound=Options)


class Fingerprint(NamedTuple):
    chain: str  # of the steps and the run options that shape the output
    # Of the steps alone, however they are spelled, and then of each step's -c. It is `chain` if no step does anything.
    steps: str

    def has_same_steps(self, other: "Fingerprint") -> bool:
        """Return whether both may do the same. A step without -c may have chosen any columns."""
        (steps, *columns), (other_steps, *other_columns) = self.steps.split(":"), other.steps.split(":")
        pairs = zip(columns, other_columns, strict=True)
        return steps == other_steps and all(mine == theirs or not mine or not theirs for mine, theirs in pairs)


def fingerprint_of(verbs: Sequence[Verb], options: RunOptions) -> Fingerprint:
    contents: dict[str, str] = {}  # so that a large file is read once

    def by_content(path: str, kind: Kind) -> str:
        if path not in contents and _exists(path, kind):
            contents[path] = _content_digest(_place(path))
        elif path not in contents and (found := _found_by(path, kind)):
            contents[path] = _digest([[_content_digest(file) for file in found]])
        return contents.get(path, path)

    def by_name_and_content(path: str, kind: Kind) -> str:
        digest = by_content(path, kind)
        return digest if path.endswith(".npy") or path not in contents else f"{_place(path)}:{digest}"

    def exact_words(part: Options) -> list[str]:
        return _with_paths(part, by_name_and_content).words()

    def canonical_words(verb: Verb) -> list[str]:
        if isinstance(verb, ColumnVerb):
            verb = _with_defaults(verb, ("columns", "all_columns"))
        return _with_values(_with_paths(verb, by_content), _canonical).words()

    verbs = [_with_values(verb, _array_digest) for verb in verbs]
    settings = _with_values(_with_defaults(options, WITHOUT_EFFECT), _array_digest)
    steps = []
    for verb in verbs:
        words, version = exact_words(verb), verb.results_version
        steps.append([*words, f"results version {version}"] if version else words)
    chain = _digest([*steps, exact_words(settings)])
    acting = [verb for verb in verbs if verb.name != "convert"]
    if not acting:
        return Fingerprint(chain, chain)
    return Fingerprint(chain, ":".join([_digest(list(map(canonical_words, acting))), *map(_columns_digest, acting)]))


def named_files(options: Options) -> list[str]:
    """Return the existing files that the options name, those in a named folder too."""
    paths: list[str] = []

    def noted(path: str, kind: Kind) -> str:
        if _exists(path, kind):
            paths.extend(_files_in(path) if os.path.isdir(path) else [path])
        else:
            paths.extend(_found_by(path, kind))
        return path

    _with_paths(options, noted)
    return paths


def with_absolute_paths(options: Some) -> Some:
    """Return the options for a process that works in another folder. A word that may be mere text stays as it is."""

    def made_absolute(path: str, kind: Kind) -> str:
        is_path = not kind.may_be_text or (path.endswith(".npy") and _exists(path, kind))
        return absolute(path) if is_path else path

    return _with_paths(options, made_absolute)


def absolute(path: str) -> str:
    return path if "://" in path else os.path.join(os.getcwd(), path)


def _with_defaults(options: Some, fields: Collection[str]) -> Some:
    result = copy.copy(options)
    for option in options.options():
        if option.field in fields:
            object.__setattr__(result, option.field, option.default)
    return result


def _with_values(options: Some, change: Callable[[Any, Kind], Any]) -> Some:
    """Return a copy with each value changed, or each entry of a value that has several."""

    def changed(value: Any, kind: Kind) -> Any:
        if isinstance(value, Mapping):
            return {name: changed(entry, kind) for name, entry in value.items()}
        # Any other list that may hold text is one cell.
        if isinstance(value, Repeated) or (type(value) in (list, tuple) and not kind.may_be_text):
            return type(value)(changed(entry, kind) for entry in value)
        return change(value, kind)

    result = copy.copy(options)
    for option in options.options():
        object.__setattr__(result, option.field, changed(getattr(options, option.field), option.kind))
    return result


def _with_paths(options: Some, change: Callable[[str, Kind], str]) -> Some:
    """Return a copy with each path changed that the options' kinds find."""

    def changed(value: Any, kind: Kind) -> Any:
        if kind.path_pattern is None:
            return value
        if isinstance(value, pathlib.Path):
            return pathlib.Path(change(str(value), kind))
        if isinstance(value, str):
            for match in reversed(list(re.finditer(kind.path_pattern, value, re.DOTALL))):
                value = value[: match.start(1)] + change(match[1], kind) + value[match.end(1) :]
        return value

    return _with_values(options, changed)


def _canonical(value: Any, kind: Kind) -> Any:
    return kind.canonical(value) if kind.canonical and isinstance(value, str) else value


def _columns_digest(verb: Verb) -> str:
    words = verb.columns if isinstance(verb, ColumnVerb) else ()
    return _digest([sorted(set(",".join(words).split(",")))])[:16] if words else ""


def _digest(words: list[list[str]]) -> str:
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()


def _place(path: str) -> str:
    return resolved(path) if path.startswith(("file://", "s3://")) else path


def _exists(path: str, kind: Kind) -> bool:
    return filesystem.is_file(_place(path)) or (os.path.isdir(path) and not kind.may_be_text)


def _found_by(path: str, kind: Kind) -> list[str]:
    """Return the files of a table that is named by a glob or a prefix. A bad name fails when the table is opened."""
    if kind.may_be_text or os.path.exists(path):
        return []
    try:
        return [file.path for file in data_files([path])]
    except SeqtoolError:
        return []


def _files_in(folder: str) -> list[str]:
    """Return the files under a folder, in order, without hidden ones such as a download's locks."""
    paths = glob.glob(os.path.join(glob.escape(folder), "**"), recursive=True)
    return sorted(filter(os.path.isfile, paths))


def _content_digest(path: str) -> str:
    if os.path.isdir(path):
        return _digest([[os.path.relpath(file, path), _content_digest(file)] for file in _files_in(path)])
    with reading(path):
        if is_remote(path):
            return str(filesystem.stamp(path))
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def _array_digest(value: Any, _: Kind) -> Any:
    """Return a text that stands for an array, and any other value as it is."""
    if not isinstance(value, np.ndarray):
        return value
    content = repr(value.tolist()).encode() if value.dtype.hasobject else value.tobytes()
    return f"{value.dtype.str}{value.shape}{hashlib.sha256(content).hexdigest()}"
