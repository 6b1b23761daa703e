"""Plans a run's output from its path and schema, and writes it."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

from seqtool.data.chunk import Chunk
from seqtool.data.types import Schema
from seqtool.errors import UsageError
from seqtool.formats import huggingface
from seqtool.formats.writer import SinkCapabilities, Target, Writer
from seqtool.options.formats import EXTENSIONS, FORMAT_NAMES, FORMATS, load
from seqtool.options.run import RunOptions
from seqtool.runtime.resources import Resources
from seqtool.storage.addresses import resolved
from seqtool.storage.commit import Commit, is_written_through

COLUMN = "{col}"
FIELD = re.compile(r"\{\s*\w*\s*(:[^{}/]*)?\}")


class OutputOptions(NamedTuple):
    format: str | None = None
    compression: str | None = None
    row_group_size: int | None = None
    lengths_out: str | None = None

    @classmethod
    def of(cls, options: RunOptions) -> "OutputOptions":
        return cls(options.format, options.compression, options.row_group_size, options.lengths_out)


class Output:
    """The files of one result. Given the caller's `commit`, they appear when that ends."""

    def __init__(self, writer: type[Writer[Any]], targets: list[Target], commit: Commit | None) -> None:
        self._commit = commit
        self._writer = writer
        self._targets = targets
        places = ", ".join("standard output" if target.path == "-" else target.path for target in targets)
        self.description = f"{writer.kind} to {places}"

    @property
    def paths(self) -> list[str]:
        """The files that it writes, but for those of --lengths-out."""
        suffixes = [""]
        names = [target.path for target in self._targets]
        if self._writer.kind == "Megatron":
            names, suffixes = [re.sub(r"\.(bin|idx)$", "", name) for name in names], [".bin", ".idx"]
        elif self._writer.kind == "Hugging Face dataset":
            suffixes = [f"/{name}" for name in (huggingface.STATE, huggingface.INFO, huggingface.SHARD)]
        return [name + suffix for name in names for suffix in suffixes]

    @property
    def lengths_paths(self) -> list[str]:
        """The files of --lengths-out. For .npz it may name a key instead."""
        names = [target.lengths_out for target in self._targets if target.lengths_out is not None]
        return [name for name in names if self._writer.kind != ".npz" or name.endswith(".npy")]

    @property
    def capabilities(self) -> SinkCapabilities:
        each = [self._writer.capabilities(target) for target in self._targets]
        copied = {name: form for capabilities in each for name, form in capabilities.copied.items()}
        ways = {name: way for capabilities in each for name, way in capabilities.ways.items()}
        return SinkCapabilities([name for capabilities in each for name in capabilities.on_device], copied, ways)

    def write(self, chunks: Iterable[Chunk], resources: Resources) -> int:
        """Writes and commits, and returns the bytes written. After any exception the old output is as it was."""
        with Commit() if self._commit is None else contextlib.nullcontext(self._commit) as commit:
            self.fill(commit, chunks, resources)
            commit.prepare()
        return commit.size

    def fill(self, commit: Commit, chunks: Iterable[Chunk], resources: Resources) -> None:
        """Writes the files, for the caller to commit."""
        writers = [self._writer(target, commit, resources) for target in self._targets]

        def jobs() -> Iterator[tuple[Writer[Any], Callable[[], Any], int]]:
            try:
                for chunk in itertools.chain((chunk for chunk in chunks if chunk.rows), [None]):
                    for writer, target in zip(writers, self._targets, strict=True):
                        for job in writer.jobs(chunk and chunk.only(list(target.schema.types))):
                            yield writer, *job
            finally:
                if isinstance(chunks, Generator):
                    chunks.close()

        with contextlib.closing(resources.map(lambda job: (job[0], job[1]()), jobs(), lambda job: job[2])) as done:
            for writer, encoded in done:
                writer.append(encoded)
        for writer in writers:
            writer.finish()


def plan_output(path: str, options: OutputOptions, schema: Schema, commit: Commit | None = None) -> Output:
    path = resolved(path, "written")
    name = options.format or _format_of(path)
    if name not in FORMAT_NAMES:
        raise UsageError(f"there is no format {name!r}", hint=f"The formats are: {', '.join(FORMAT_NAMES)}.")
    if name != "hf" and (not path or path.endswith(os.sep)):
        raise UsageError(f"the output {path!r} names no file")
    entry = FORMATS[name]
    is_stream = entry.stream_writer and (is_written_through(path) or path.lower().endswith(".arrows"))
    writer: type[Writer[Any]] = load(entry.stream_writer if is_stream else entry.writer)
    _check_options(writer, options)
    is_format_stated = options.format is not None
    whole = Target(path, schema, options.compression, options.row_group_size, options.lengths_out, is_format_stated)
    targets = _targets(whole, writer.main_columns(schema))
    for target in targets:
        _refuse_part_of_saved_dataset(target.path)
        if writer.holds_one_column and len(writer.main_columns(target.schema)) != 1:
            cause = f"{writer.kind} holds one column, and there are {len(schema.types)}"
            hint = f"Choose one with --keep, or put {COLUMN} in the name for a file each."
            raise UsageError(cause, hint=f"{hint} The columns are: {', '.join(map(repr, schema.types))}.", path=path)
        writer.check(target)
    return Output(writer, targets, commit)


def check_fields(path: str) -> None:
    """Refuse a `{name}` that would end up in a file's name as it stands."""
    for field in FIELD.finditer(path):
        if field[0] != COLUMN:
            hint = f"{COLUMN} stands for a column's name, and -o DIR/ writes a file for each input."
            raise UsageError(f"there is no field {field[0]} for an output's name", hint=hint, path=path)


def _refuse_part_of_saved_dataset(path: str) -> None:
    """Refuse to replace a shard of a `save_to_disk` folder, whose JSON files would still describe the old one."""
    folder, name = os.path.split(path)
    if name.endswith(".arrow") and name in (huggingface.listed_shards(folder) or ()):
        hint = f"Replace the whole dataset with --format hf -o {folder or os.curdir}."
        raise UsageError(
            "this is a shard of a saved dataset, which `datasets` could not load again", hint=hint, path=path
        )


def _format_of(path: str) -> str:
    for extension, name in EXTENSIONS.items():
        if path.lower().endswith(extension):
            return name
    if is_written_through(path):
        return "arrow"
    hint = f"End it in .parquet, .arrow, .npy, .npz, .jsonl or .bin, or give --format: {', '.join(FORMAT_NAMES)}."
    raise UsageError("the output's name does not tell its format", hint=hint, path=path)


def _check_options(writer: type[Writer[Any]], options: OutputOptions) -> None:
    if options.compression is not None and options.compression not in writer.compressions:
        hint = f"For this format --compression may be: {', '.join(writer.compressions)}."
        raise UsageError(f"{writer.kind} cannot be compressed with {options.compression}", hint=hint)
    if options.row_group_size is not None and not writer.has_row_groups:
        raise UsageError(f"--row-group-size is for Parquet, and the output is {writer.kind}")
    if options.lengths_out is not None and not writer.takes_lengths_out:
        raise UsageError(f"--lengths-out is for .npy, .npz, bin and llmc, and the output is {writer.kind}")


def _targets(whole: Target, main: list[str]) -> list[Target]:
    """Return one target, or one for each of the `main` columns, with any others beside it."""
    schema, lengths_out = whole.schema, whole.lengths_out
    sequences = [name for name, kind in schema.types.items() if kind.is_sequence]
    if lengths_out is not None and not sequences:
        raise UsageError("--lengths-out needs a sequence column, and none is written")
    if lengths_out is not None and COLUMN not in lengths_out and COLUMN in whole.path and len(sequences) > 1:
        hint = f"Put {COLUMN} in its name too, or write an .npz file, whose columns share their lengths."
        raise UsageError(f"--lengths-out names one file for {len(sequences)} sequence columns", hint=hint)
    if COLUMN not in whole.path:
        return [whole._replace(lengths_out=lengths_out and lengths_out.replace(COLUMN, file_name(sequences[0])))]
    others = {name: kind for name, kind in schema.types.items() if name not in main}
    return [
        whole._replace(
            path=whole.path.replace(COLUMN, file_name(name)),
            schema=schema._replace(types={name: kind, **others}),
            lengths_out=lengths_out.replace(COLUMN, file_name(name)) if lengths_out and kind.is_sequence else None,
        )
        for name, kind in schema.types.items()
        if name in main
    ]


def file_name(column: str) -> str:
    """The name with %XX for whatever could lead out of its folder, hide the file or mean standard output."""
    return re.sub(r"^[.-]|[%/\\\x00-\x1f\x7f]", lambda found: f"%{ord(found[0]):02X}", column) or "%"
