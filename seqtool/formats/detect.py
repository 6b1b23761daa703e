"""Tells a file's format from its first bytes, and says what it is instead where it cannot be read."""

import re
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from seqtool.errors import DataError, UsageError
from seqtool.formats import storage
from seqtool.formats.ipc import CONTINUATION, MAGIC
from seqtool.formats.reader import Reader
from seqtool.formats.source import HEAD_BYTES, STANDARD_INPUT, Pipe, Source, open_source, reading, spool
from seqtool.runtime.resources import Resources

if TYPE_CHECKING:
    from seqtool.formats.arrays.row_cuts import RowCuts

CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4", b"BZh": "bz2"}
# Blank lines may fill all the first bytes, even at four for a character.
JSON_LINES = re.compile(rb"(\xef\xbb\xbf)?(\s*\{|\s{255,}\Z)")
# An empty file has no bytes to tell its format by. Only JSON has no header, so only under these names is it whole.
JSON_NAME = re.compile(r"(?i)\.(jsonl?|ndjson)(\.(gz|zstd?|lz4|bz2))?\Z")
WIDE_TEXT = {b"\xff\xfe\0\0": "utf-32", b"\0\0\xfe\xff": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}
READABLE = "seqtool reads Parquet, Arrow IPC, .npy, .npz, JSON Lines, and Megatron and llm.c token files."
FETCH_AGAIN = "Check the address that it came from, and whether that needs a login."
# What is often found in the place of data: a pattern for the first bytes, the cause, and the way out.
LOOKALIKES = (
    (rb"version https://git-lfs", "this is a Git LFS pointer, not the data", "Fetch the data with `git lfs pull`."),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|!--|\?xml)", "this is a web page, not the data", FETCH_AGAIN),
    (rb"PARE", "this Parquet file is encrypted", "Decrypt it first."),
    (rb"FEA1", "this is a Feather file of version 1", "Save it again as version 2, which is Arrow IPC."),
    (rb"\x80[\x02-\x05]", "this is a pickle, which is never loaded as it can run code", READABLE),
    (rb"\xfd7zXZ", "this file is compressed with xz", "Pipe it in through `xz -dc`."),
    (rb"\x89HDF", "this is an HDF5 file", READABLE),
    (rb"(?s).{257}ustar", "this is a tar archive", "Unpack it first."),
    (
        rb"(\xef\xbb\xbf)?\s*\[",
        "this is a JSON array, where JSON Lines has an object on each line",
        "`jq -c '.[]'` turns an array of objects into lines, and `jq -c '{values: .}'` names bare lists.",
    ),
    (rb"(\xef\xbb\xbf)?\s*\Z", "the input is empty but for white space", None),
    (rb'[^\0-\x08]*\n\s*\{\s*"', "this is JSON Lines but for line 1, which is no JSON object", "Remove that line."),
    (rb"\0{64}", "the data begins with nothing but zeros, as an unfinished download does", "Fetch it again."),
    (rb"[^\0-\x08]*[,;\t][^\0-\x08]*\Z", "this is text such as CSV, where lists can only be stored as text", READABLE),
    (rb"[^\0-\x08]*\Z", "this is plain text, not a table", READABLE),
)


class Opening(NamedTuple):
    """How a run opens each of its files."""

    cuts: "RowCuts | None"
    rereadable: bool
    resources: Resources | None
    dtypes: tuple[str, ...] = ()  # TYPE or COL=TYPE


def open_reader(path: str, opening: Opening) -> Reader:
    with reading(STANDARD_INPUT if path == "-" else path):
        reader = _reader(open_source(path), opening)
        if (cuts := opening.cuts) is None:
            return reader
        from seqtool.formats.arrays.reader import ArrayReader

        if not isinstance(reader, ArrayReader):
            raise UsageError(f"{cuts.option} cuts the flat arrays of .npy, .npz and llm.c files; this is {reader.kind}")
        return reader


def _reader(source: Source | Pipe, opening: Opening) -> Reader:
    if isinstance(source, Pipe):
        if source.peek(4) == CONTINUATION and not opening.rereadable:
            from seqtool.formats.ipc.reader import PipeReader

            return PipeReader(source)
        source = spool(source.name, source)
        may_be_empty = False
    else:
        may_be_empty = bool(JSON_NAME.search(source.name))
    if may_be_empty and not source.size and source.name.lower().endswith(("json", "jsonl")):
        from seqtool.formats.jsonl.reader import JsonLinesReader

        return JsonLinesReader(source, opening.resources, may_be_empty=True)
    head = source.read_at(0, HEAD_BYTES)
    if may_be_empty and source.size and not head.removeprefix(b"\xef\xbb\xbf").strip():
        from seqtool.formats.jsonl.reader import JsonLinesReader

        return JsonLinesReader(source, opening.resources, may_be_empty=True)
    codec = next((codec for magic, codec in CODECS.items() if head.startswith(magic)), None)
    if codec is None or _has_index(source):
        return _plain_reader(source, head, opening)
    with pa.CompressedInputStream(source.open(), codec) as stream:
        head = stream.read(HEAD_BYTES)
    if JSON_LINES.match(head) or (may_be_empty and not head.strip()):
        from seqtool.formats.jsonl.reader import JsonLinesReader

        return JsonLinesReader(source, opening.resources, codec, may_be_empty=may_be_empty)
    with pa.CompressedInputStream(source.open(), codec) as stream:
        return _plain_reader(spool(source.name, stream), head, opening)


def _plain_reader(source: Source, head: bytes, opening: Opening) -> Reader:
    cuts = opening.cuts
    # Bare tokens can look like anything, so their index is asked first.
    if _has_index(source) or head.startswith(b"MMIDIDX"):
        from seqtool.formats.arrays.megatron import open_megatron

        return open_megatron(source.name, cuts)
    if head.startswith(b"PAR1"):
        from seqtool.formats.parquet.reader import ParquetReader

        return ParquetReader(source)
    if head.startswith((MAGIC, CONTINUATION)) or _is_old_stream(head):
        from seqtool.formats.ipc.reader import IpcReader

        return IpcReader(source, has_footer=head.startswith(MAGIC))
    if head.startswith(b"\x93NUMPY"):
        from seqtool.formats.arrays.npy import open_npy

        return open_npy(source, cuts)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        from seqtool.formats.arrays.npz import open_npz

        return open_npz(source, cuts)
    from seqtool.formats.arrays import llmc

    if llmc.is_llmc(head):
        return llmc.open_llmc(source, cuts)
    encoding = next((encoding for mark, encoding in WIDE_TEXT.items() if head.startswith(mark)), None)
    if JSON_LINES.match(head.decode(encoding, "ignore").encode() if encoding else head):
        from seqtool.formats.jsonl.reader import JsonLinesReader

        return JsonLinesReader(source, opening.resources, encoding=encoding)
    raise _unreadable(source, head)


def _has_index(source: Source) -> bool:
    return source.name.endswith(".bin") and storage.is_file(source.name[:-4] + ".idx")


def _is_old_stream(head: bytes) -> bool:
    """Before Arrow 0.15 a stream began with its schema's size, then the small offset of that schema's root."""
    size, root = (int.from_bytes(head[start : start + 4], "little") for start in (0, 4))
    return size % 8 == 4 and 40 <= size < 1 << 24 and root in (12, 16, 20) and head[8:10] in (b"\0\0", b"\x0c\0")


def _unreadable(source: Source, head: bytes) -> DataError:
    if not head and source.name == STANDARD_INPUT:
        return DataError("the input is empty", hint="If it comes from another command, that one has failed.")
    if not head:
        return DataError("the file is empty")
    for pattern, cause, hint in LOOKALIKES:
        if re.match(pattern, head):
            return DataError(cause, hint=hint)
    if source.name.endswith(".bin"):
        return DataError("bare values do not say their type, and no Megatron .idx file lies beside this", hint=READABLE)
    return DataError(f"the format is not recognised; it begins with {head[:12]!r}", hint=READABLE)
