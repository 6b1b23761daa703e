"""The options of a whole run, as opposed to those of a step."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

from seqtool.errors import UsageError
from seqtool.options.formats import FORMAT_NAMES, FORMATS, format_of_name
from seqtool.options.kinds import (
    COLUMNS,
    FILE_OR_KEY,
    FLAG,
    INT64_MAX,
    NAME,
    NAMED_FILES,
    PATH,
    PERCENT,
    SIZE,
    VALUE,
    Kind,
    Options,
    choice,
    option,
    text,
    texts,
    whole_number,
)

PathLike: TypeAlias = str | os.PathLike[str]
Item = TypeVar("Item")
COMPRESSIONS: tuple[str, ...] = ("snappy", "zstd", "lz4", "gzip", "none")
FOLDER_OPTIONS = ("resume", "per_file", "prune", "keep_going", "shard")
CSV_OPTIONS = ("columns", "separator", "decimal", "encoding", "no_quotes")
PART_OPTIONS = ("rows_per_file", "cells_per_file", "max_file_size")
SPLIT = "split"  # the column
# In that column's field where it comes from a folder's layout: the cause and the hint of a refusal to merge the splits.
MERGE_REFUSAL = b"seqtool:merge_refusal"
# In the metadata of a result that is written as a sparse matrix: its width, a space, and the column of positions.
MATRIX = b"seqtool:matrix"


def _device(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"auto|cpu|cuda(:\d{1,4})?", value, re.ASCII):
        raise ValueError("auto, cpu, cuda or cuda:N")
    return value


def _shard(value: Any) -> str:
    spelled = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", spelled, re.ASCII)
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError("K/N, with K from 0 to N - 1")
    return spelled


def _names(value: Any) -> tuple[str, ...]:
    names = tuple(text("").convert(name).strip() for name in (value.split(",") if isinstance(value, str) else value))
    if not all(names) or len(set(names)) < len(names):
        raise ValueError("names that all differ")
    return names


def _separator(value: Any) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(value, value) if isinstance(value, str) else ""
    if not separator or re.search(r'["\r\n\0\ud800-\udfff]', separator):
        raise ValueError("tab, space, or characters other than quotes and line ends")
    return separator


def _encoding(value: Any) -> str:
    try:
        "".encode(value)
    except (LookupError, TypeError):
        raise ValueError("an encoding that Python knows, such as latin-1 or cp1252") from None
    return str(value)


class RunOptions(Options):
    """The keywords of `Chain.run`, and the command's options of the same names."""

    has_signature: ClassVar[bool] = False
    names_splits: ClassVar[bool] = False  # whether the output's name has {split}
    # What the output makes of nested lists, and so whether the plan turns them into tensor cells. It is no option.
    output_cells: Literal["any", "arrays", "arrays where even"] = "any"

    format: str | None = option(
        choice(*FORMAT_NAMES)._replace(metavar="F"),
        f"The output's format, where its name does not tell: {', '.join(FORMAT_NAMES)}.",
    )
    compression: str | None = option(
        choice(*COMPRESSIONS)._replace(metavar="C"), f"One of {', '.join(COMPRESSIONS)}. Parquet's default is snappy."
    )
    row_group_size: Any = option(SIZE, "A Parquet row group's size before compression.")
    delta_encoding: bool = option(
        FLAG,
        "Store Parquet's ids and times as differences, which is smaller. fastparquet misreads those.",
        default=False,
    )
    keep: Sequence[str] = option(
        COLUMNS, "Write these columns, in this order. Unused columns are not read.", default=()
    )
    drop: Sequence[str] = option(COLUMNS, "Leave these columns out.", default=())
    exclude: Sequence[str] = option(texts("GLOB"), "Leave these files of a folder out.", default=())
    dtype: Sequence[str] | Mapping[str, str] = option(
        texts("[COL=]TYPE"),
        "The type of a bare .bin input, of a CSV or JSON column, or of dates in any text column.",
        default=(),
    )
    columns: Sequence[str] = option(
        Kind("A,B,..", _names),
        "The names of a CSV file's columns, where it has no header. As a step's option, --columns is -c.",
        default=(),
        short="--names",
    )
    separator: str | None = option(
        Kind("S", _separator), "A CSV file's separator, where it is in doubt: ';', '::', tab."
    )
    decimal: str | None = option(
        choice("point", "comma"), "A CSV file's decimal mark, where a number such as 1,234 is ambiguous."
    )
    encoding: str | None = option(Kind("NAME", _encoding), "A CSV file's encoding, such as latin-1.")
    no_quotes: bool = option(FLAG, "Read a CSV file's quotes as plain text.", default=False)
    bad_rows: str = option(
        choice("error", "skip"), "What to do with lines of JSON or CSV that cannot be read.", default="error"
    )
    npy_as: str | None = option(
        choice("row", "rows"), "Read each .npy or .npz file as one row, or as rows along its first axis, the default."
    )
    lengths_from: str | None = option(FILE_OR_KEY, "Cut flat values into rows. X is a .npy file, or a key of the .npz.")
    offsets_from: str | None = option(FILE_OR_KEY, "The same, by offsets.")
    lengths_out: str | None = option(PATH, "Write a ragged column to .npy as flat values, and its lengths here.")
    matrix_width: int | None = option(
        whole_number(1, INT64_MAX), "For --format csr: the matrix's number of columns, if the chain has no sparsify."
    )
    with_: Sequence[str] | Mapping[str, PathLike] = option(
        NAMED_FILES, "Add a column with as many rows as the input.", default=()
    )
    source_as: str | None = option(NAME, "Add a text column: the input, as written here, that each row came from.")
    null_rows: str = option(choice("keep", "empty", "drop", "error"), "What to do with null rows.", default="keep")
    null_fill: Any = option(VALUE, "Replace null cells as they are read.")
    device: str = option(
        Kind("auto|cuda|cuda:N|cpu", _device, words=("auto", "cuda", "cpu")),
        "auto begins on the CPU, and a GPU joins a long job. cuda never falls back.",
        default="auto",
    )
    memory: Any = option(SIZE, "The budget for all buffers in flight. By default, half of what the process may use.")
    spill_dir: str | None = option(
        PATH, "The folder for rows that do not fit in --memory, or pass between workers. By default TMPDIR."
    )
    device_memory: Any = option(SIZE, "The memory budget on the GPU.")
    trust_input: bool = option(FLAG, "Let the GPU decompress zstd pages that have no checksum.", default=False)
    threads: int | None = option(whole_number(1, 4096), "CPU threads. By default, one for each usable core.")
    chunk_rows: int | None = option(whole_number(1, INT64_MAX), "A cap on a chunk's rows.")
    report: str | None = option(PATH, "Write the rows and cells of each step here, as JSON.")
    max_dropped: float | None = option(
        PERCENT, "Fail, with no output, if more of any written column's cells are dropped."
    )
    resume: bool = option(FLAG, "With -o DIR/: skip the shards that this chain has finished.", default=False)
    per_file: bool = option(FLAG, "With -o DIR/: each file is the whole input of every step.", default=False)
    prune: bool = option(
        FLAG, "With -o DIR/: remove the shards that seqtool wrote there and this run does not write.", default=False
    )
    keep_going: bool = option(FLAG, "With -o DIR/: finish the other shards after a bad one.", default=False)
    rows_per_file: int | None = option(
        whole_number(1, INT64_MAX), "With {n} in -o, or -o DIR/: write numbered parts of this many rows."
    )
    cells_per_file: int | None = option(
        whole_number(1, INT64_MAX), "The same, of at most this many cells. In bin and llmc, of exactly so many."
    )
    max_file_size: Any = option(SIZE, "The same, of at most this size.")
    shard: Any = option(Kind("K/N", _shard), "With -o DIR/: take every Nth file, from the Kth; K counts from 0.")
    workers: int | None = option(
        whole_number(1, 1024), "Start a local Dask cluster, and deal the GPUs among its workers."
    )
    scheduler: str | None = option(text("ADDRESS"), "Run on this Dask cluster.")

    def __init__(self, **given: Any) -> None:
        values = {field.name: field.default for field in dataclasses.fields(self)}
        for name in given.keys() - values.keys():
            raise TypeError(f"there is no run option {name!r}")
        vars(self).update(values | given)
        self.__post_init__()

    @property
    def uses_cluster(self) -> bool:
        return self.workers is not None or self.scheduler is not None

    @property
    def local_spill_dir(self) -> str | None:
        """Where a process keeps what only it reads again, which is never in a bucket."""
        return None if self.spill_dir is None or self.spill_dir.startswith("s3://") else self.spill_dir

    @property
    def writes_parts(self) -> bool:
        return any(getattr(self, field) is not None for field in PART_OPTIONS)

    @property
    def writes_splits(self) -> bool:
        """Whether the column `split`, if there is one, says which output each row goes to."""
        return self.names_splits or (self.format == "hf" and not self.drops_split)

    @property
    def drops_split(self) -> bool:
        return any(fnmatchcase(SPLIT, name) for word in self.drop for name in word.split(","))

    def for_output(self, output: object) -> "RunOptions":
        """Return the options with what the output's name adds to them."""
        if not isinstance(output, str):
            return self
        name = self.format or format_of_name(output)
        options = dataclasses.replace(self, output_cells="arrays") if name and FORMATS[name].holds_arrays else self
        return _SplitRunOptions(**vars(options)) if f"{{{SPLIT}}}" in output else options

    def writes_folder(self, output: object) -> bool:
        """Return whether each input file is a job of its own. If not, refuse the options that need that."""
        if isinstance(output, str) and output.endswith("/") and self.format != "hf":
            return True
        flags = self.given(*FOLDER_OPTIONS)
        if flags:
            hint = "--format hf writes one dataset." if self.format == "hf" else "Give -o DIR/, with the slash."
            if isinstance(output, str) and ("{n}" in output or f"{{{SPLIT}}}" in output):
                hint = f"A run to {{n}} or {{{SPLIT}}} is one job. Leave {flags[0]} out."
            raise UsageError(f"{flags[0]} needs a folder of shards as the output", hint=hint)
        return False

    def own_share(self, shards: Sequence[Item]) -> Sequence[Item]:
        """Return the shards that --shard gives to this run."""
        first, step = map(int, (self.shard or "0/1").split("/"))
        return shards[first::step]

    def check(self) -> None:
        limits = self.given(*PART_OPTIONS)
        if len(limits) > 1:
            raise UsageError(f"{limits[0]} and {limits[1]} do not go together", hint="Cut the parts by one of them.")
        if self.workers is not None and self.scheduler is not None:
            raise UsageError("--workers and --scheduler do not go together")
        if self.spill_dir is not None and self.local_spill_dir is None and not self.uses_cluster:
            hint = "Give a folder on a disk, or add --workers or --scheduler."
            raise UsageError("--spill-dir can be in a bucket only for rows that workers pass on", hint=hint)
        if self.lengths_from is not None and self.offsets_from is not None:
            raise UsageError("--lengths-from and --offsets-from do not go together")
        for flag in self.given("lengths_from", "offsets_from") if self.npy_as == "row" else ():
            raise UsageError(f"--npy-as row and {flag} do not go together")
        if self.matrix_width is not None and self.format != "csr":
            raise UsageError("--matrix-width needs --format csr")
        for entry in self.with_:
            if not all(entry.partition("=")):
                raise UsageError(f"--with takes NAME=FILE.npy, not {entry!r}")


class _SplitRunOptions(RunOptions):
    names_splits: ClassVar[bool] = True
