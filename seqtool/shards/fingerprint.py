"""What decides a shard's result apart from its input: the steps, some run options, and the files that they name."""

import copy
import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from seqtool.options.kinds import ARRAY, Options, Repeated
from seqtool.options.run import RunOptions
from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote, resolved
from seqtool.storage.source import reading
from seqtool.verbs.base import Verb

# Any other run option counts, so that a new one errs on the side of doing work again.
WITHOUT_EFFECT = (
    *("device", "memory", "spill_dir", "device_memory", "threads", "chunk_rows", "report", "trust_input"),
    *("resume", "keep_going", "shard", "workers", "scheduler", "prune", "exclude"),
    # What this changes is in each record's `context`.
    "per_file",
)
# What comes before the path, in a word that names a file.
VALUE_PREFIX = re.compile(r"@|.*?=@")
BARE_PREFIX = re.compile("")
RUN_PREFIXES = {"lengths_from": BARE_PREFIX, "offsets_from": BARE_PREFIX, "with_": re.compile("[^=]*=")}

Some = TypeVar("Some", bound=Options)


class Fingerprint(NamedTuple):
    chain: str  # of the steps and the run options that shape the output
    steps: str  # of the steps alone, or as `chain` where no step does anything


def fingerprint_of(verbs: Sequence[Verb], options: RunOptions) -> Fingerprint:
    settings = copy.copy(options)
    for it in options.options():
        if it.field in WITHOUT_EFFECT:
            object.__setattr__(settings, it.field, it.default)
    steps = [_rewritten(verb, _by_content, _array_digest).words() for verb in verbs]
    for words, verb in zip(steps, verbs, strict=True):
        if verb.results_version:
            words.append(f"results version {verb.results_version}")
    chain = _digest([*steps, _rewritten(settings, _by_content, _array_digest).words()])
    acting = [words for words in steps if words != ["convert"]]
    return Fingerprint(chain, _digest(acting) if acting else chain)


def _digest(words: list[list[str]]) -> str:
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()


def named_files(options: Options) -> list[str]:
    """Return the existing files that the options name."""
    paths: list[str] = []

    def noted(path: str) -> str:
        paths.append(path)
        return path

    _rewritten(options, noted, lambda array: array)
    return paths


def with_absolute_paths(options: Some) -> Some:
    """For a process that works in another folder. Only .npy names change, since any other word may be mere text."""
    return _rewritten(options, lambda path: absolute(path) if path.endswith(".npy") else path, lambda array: array)


def absolute(path: str) -> str:
    return path if "://" in path else os.path.join(os.getcwd(), path)


def _rewritten(options: Some, for_file: Callable[[str], str], for_array: Callable[[Any], Any]) -> Some:
    def rewrite(value: Any, prefix: re.Pattern[str]) -> Any:
        if isinstance(value, Mapping):
            return {name: rewrite(entry, prefix) for name, entry in value.items()}
        if isinstance(value, Repeated):
            return Repeated(rewrite(entry, prefix) for entry in value)
        if isinstance(value, str) and (found := prefix.match(value)):
            path = value[found.end() :]
            return found[0] + for_file(path) if filesystem.is_file(_place(path)) else value
        return for_array(value) if isinstance(value, np.ndarray) else value

    result = copy.copy(options)
    for it in options.options():
        prefix = BARE_PREFIX if it.kind is ARRAY else VALUE_PREFIX
        if isinstance(options, RunOptions):
            prefix = RUN_PREFIXES.get(it.field, prefix)
        object.__setattr__(result, it.field, rewrite(getattr(options, it.field), prefix))
    return result


def _place(path: str) -> str:
    return resolved(path) if path.startswith(("file://", "s3://")) else path


def _by_content(given: str) -> str:
    with reading(path := _place(given)):
        if is_remote(path):
            digest = str(filesystem.stamp(path))
        else:
            with open(path, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
    return digest if path.endswith(".npy") else f"{path}:{digest}"


def _array_digest(array: np.ndarray[Any, Any]) -> str:
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return f"{array.dtype.str}{array.shape}{hashlib.sha256(content).hexdigest()}"
