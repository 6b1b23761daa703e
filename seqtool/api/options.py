"""Which run options apply without an output file. Every other one is refused."""

from collections.abc import Sequence

from seqtool.errors import UsageError
from seqtool.options.run import CSV_OPTIONS, RunOptions
from seqtool.verbs.base import Verb

_EVERYWHERE = {
    *("keep", "drop", "null_rows", "null_fill"),
    *("device", "memory", "spill_dir", "device_memory", "threads", "chunk_rows", "trust_input"),
}
_FOR_READING = {
    "exclude",
    "dtype",
    "lengths_from",
    "offsets_from",
    "with_",
    "source_as",
    "bad_rows",
    "npy_as",
    *CSV_OPTIONS,
}
_ALL = {option.field for option in RunOptions.options()}


def check_call_options(options: RunOptions) -> None:
    flags = options.given(*_ALL - _EVERYWHERE - {"max_dropped"})
    if flags:
        raise UsageError(f"{flags[0]} is for files", hint="Use Chain.run.")


def check_batch_options(options: RunOptions) -> None:
    flags = options.given(*_ALL - _EVERYWHERE - _FOR_READING)
    if flags:
        raise UsageError(f"{flags[0]} is for a run that writes files", hint="Use Chain.run.")


def refuse_side_outputs(verbs: Sequence[Verb]) -> None:
    for flag in (flag for verb in verbs for flag in verb.side_paths):
        hint = "Write the table with `run` first."
        raise UsageError(f"{flag} is published with an output, and batches have none", hint=hint)
