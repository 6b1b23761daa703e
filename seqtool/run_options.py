"""The options of a whole run, as opposed to those of a step."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from seqtool.errors import UsageError
from seqtool.formats import COMPRESSIONS, FORMAT_NAMES
from seqtool.options import (
    COLUMNS,
    INT64_MAX,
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


def _device(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"auto|cpu|cuda(:\d{1,4})?", value, re.ASCII):
        raise ValueError("auto, cpu, cuda or cuda:N")
    return value


class RunOptions(Options):
    """The keywords of `Chain.run`, and the command's options of the same names."""

    format: str | None = option(
        choice(*FORMAT_NAMES)._replace(metavar="F"),
        f"The output's format, where its name does not tell: {', '.join(FORMAT_NAMES)}.",
    )
    compression: str | None = option(
        choice(*COMPRESSIONS)._replace(metavar="C"), f"One of {', '.join(COMPRESSIONS)}. Parquet's default is snappy."
    )
    row_group_size: Any = option(SIZE, "A Parquet row group's size before compression.")
    keep: Sequence[str] = option(
        COLUMNS, "Write these columns, in this order. What nothing needs is not read.", default=()
    )
    drop: Sequence[str] = option(COLUMNS, "Leave these columns out.", default=())
    lengths_from: str | None = option(text("X"), "Cut flat values into rows. X is a .npy file, or a key of the .npz.")
    offsets_from: str | None = option(text("X"), "The same, by offsets.")
    lengths_out: str | None = option(PATH, "Write a ragged column to .npy as flat values, and its lengths here.")
    with_: Sequence[str] | Mapping[str, PathLike] = option(
        texts("NAME=F.npy"), "Add a column with as many rows as the input.", default=()
    )
    null_rows: str = option(choice("keep", "empty", "drop", "error"), "What to do with null rows.", default="keep")
    null_fill: Any = option(VALUE, "Replace null cells as they are read.")
    device: str = option(
        Kind("auto|cuda|cuda:N|cpu", _device),
        "auto takes a GPU where the job repays its start-up. cuda never falls back.",
        default="auto",
    )
    memory: Any = option(SIZE, "The budget for all buffers in flight. By default, half of what the process may use.")
    device_memory: Any = option(SIZE, "The budget on the GPU.")
    threads: int | None = option(whole_number(1, 4096), "CPU threads. By default, one for each usable core.")
    chunk_rows: int | None = option(whole_number(1, INT64_MAX), "A cap on a chunk's rows.")
    report: str | None = option(PATH, "Write the rows and cells of each step here, as JSON.")
    max_dropped: float | None = option(
        PERCENT, "Fail, with no output, if more of any written column's cells are dropped."
    )

    def check(self) -> None:
        if self.lengths_from is not None and self.offsets_from is not None:
            raise UsageError("--lengths-from and --offsets-from do not go together")
        for entry in self.with_:
            if not all(entry.partition("=")):
                raise UsageError(f"--with takes NAME=FILE.npy, not {entry!r}")
