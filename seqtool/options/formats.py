"""The table of file formats. A new format is one entry here, with its reader and writer under `seqtool.formats`.

`--help` reads the table, so an entry only names its code, which is imported when a file needs it.
"""

import importlib
import re
from typing import Any, NamedTuple


class Format(NamedTuple):
    name: str  # for --format
    extensions: tuple[str, ...] = ()  # the usual one first
    kinds: tuple[str, ...] = ()  # what its readers call it, as `Reader.kind`
    sniff: bytes | None = None  # a pattern that a file's first bytes match, once decompressed
    # A function from `Sniffed` and `Opening` to a `Reader`, or to None if the file is something else after all.
    reader: str = ""
    writer: str = ""  # a subclass of `Writer`
    stream_writer: str = ""  # takes its place for a pipe
    is_text: bool = False  # it is read through a codec, and needs no decompressed copy
    holds_arrays: bool = False  # its cells have one shape, and none is null


_TABLE = (
    Format(
        "parquet",
        extensions=(".parquet", ".parq", ".pq"),
        kinds=("Parquet",),
        sniff=rb"PAR1",
        reader="parquet.reader.open_parquet",
        writer="parquet.writer.ParquetWriter",
    ),
    Format(
        "arrow",
        extensions=(".arrow", ".arrows", ".feather", ".ipc"),
        kinds=("Arrow IPC", "Arrow stream"),
        # Before Arrow 0.15 a stream began with its schema's size, then the small offset of that schema's root.
        sniff=rb"ARROW1|\xff{4}|...\0[\x0c\x10\x14]\0\0\0[\0\x0c]\0",
        reader="ipc.reader.open_ipc",
        writer="ipc.writer.FileWriter",
        stream_writer="ipc.writer.StreamWriter",
    ),
    Format(
        "npy",
        extensions=(".npy",),
        kinds=(".npy",),
        sniff=rb"\x93NUMPY",
        reader="arrays.npy.open_npy",
        writer="arrays.writers.NpyWriter",
        holds_arrays=True,
    ),
    Format(
        "npz",
        extensions=(".npz",),
        kinds=(".npz",),
        sniff=rb"PK\x03\x04|PK\x05\x06",
        reader="arrays.npz.open_npz",
        writer="arrays.npz_writer.NpzWriter",
        holds_arrays=True,
    ),
    Format(
        "jsonl",
        extensions=(".jsonl", ".ndjson", ".jsonl.gz", ".jsonl.zst"),
        kinds=("JSON Lines", "JSON"),
        # A bracket or nothing, after a byte order mark and white space in any UTF.
        sniff=rb"[\s\0\x1c-\x1f\xef\xbb\xbf\xfe\xff]*([{\[]|\Z)",
        reader="jsonl.reader.open_json",
        writer="jsonl.writer.JsonLinesWriter",
        is_text=True,
    ),
    Format(
        "bin",
        extensions=(".bin",),
        kinds=("bare values",),
        reader="arrays.bare.open_bare",
        writer="arrays.writers.BinWriter",
        holds_arrays=True,
    ),
    Format(
        "megatron",
        extensions=(".idx",),
        kinds=("Megatron",),
        sniff=rb"MMIDIDX",
        reader="arrays.megatron.open_megatron",
        writer="arrays.megatron.MegatronWriter",
        holds_arrays=True,
    ),
    Format(
        "llmc",
        extensions=(".bin",),
        kinds=("llm.c",),
        # The int32 pairs (20240520, 1) and (20240801, 7).
        sniff=rb"\x88\xd8\x34\x01\x01\0\0\0|\xa1\xd9\x34\x01\x07\0\0\0",
        reader="arrays.llmc.open_llmc",
        writer="arrays.llmc.LlmcWriter",
        holds_arrays=True,
    ),
    # Last of those that are sniffed, as any text may be a table.
    Format("csv", kinds=("CSV",), sniff=rb"", reader="csv.reader.open_csv", is_text=True),
    Format("csr", extensions=(".npz",), writer="arrays.csr_writer.CsrWriter", holds_arrays=True),
    Format("hf", writer="ipc.dataset_writer.DatasetWriter"),
)
FORMATS = {entry.name: entry for entry in _TABLE}
FORMAT_NAMES = tuple(entry.name for entry in _TABLE if entry.writer)
# Of two formats with one extension, the first has it.
EXTENSIONS = {extension: entry.name for entry in reversed(_TABLE) for extension in entry.extensions}
_CODEC = r"(?P<codec>\.(?:gz|zstd?|lz4|bz2))?\Z"
# The names that say that a file is a table of text, and those that such a table often has.
CSV_NAME = re.compile(rf"(?i)\.(?P<kind>csv|tsv){_CODEC}")
TABLE_NAME = re.compile(rf"(?i)\.(?:csv|tsv|psv|tab|dat|data|txt){_CODEC}")


def format_of_name(path: str) -> str | None:
    return next((name for extension, name in EXTENSIONS.items() if path.lower().endswith(extension)), None)


def format_of_kind(kind: str) -> str:
    """Return the name of the format that a `Reader.kind` belongs to."""
    return next(entry.name for entry in _TABLE if kind in entry.kinds)


def load(reference: str) -> Any:
    """Import the reader or writer that an entry names."""
    module, _, member = reference.rpartition(".")
    return getattr(importlib.import_module(f"seqtool.formats.{module}"), member)
