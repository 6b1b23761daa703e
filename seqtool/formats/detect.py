"""Tells a file's format from its first bytes, and opens its reader."""

import json
import re
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from seqtool.errors import DataError, UsageError
from seqtool.formats.dtypes import Dtypes, parse_dtypes
from seqtool.formats.ipc import CONTINUATION, MAGIC
from seqtool.formats.lookalikes import unreadable
from seqtool.formats.reader import Reader
from seqtool.runtime.resources import Resources
from seqtool.storage import filesystem
from seqtool.storage.source import HEAD_BYTES, STANDARD_INPUT, Pipe, Source, open_source, reading, spool

if TYPE_CHECKING:
    from seqtool.formats.arrays.row_cuts import RowCuts

CODECS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4", b"BZh": "bz2"}
# Blank lines may fill all the first bytes, even at four for a character.
JSON_START = re.compile(r"\s*(\{|\[\s*(\{|\]|\Z))|\s{255,}\Z", re.ASCII)
# Tokens can spell a bracket, but hardly a key's start too.
CERTAINLY_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
# An empty file has no bytes to tell its format by. JSON has no header, so under these names it is whole.
JSON_NAME = re.compile(r"(?i)\.(jsonl?|ndjson)(?P<codec>\.(gz|zstd?|lz4|bz2))?\Z")
DTYPE_HINT = "If it holds bare tokens, give their type: --dtype uint16, say."


class Opening(NamedTuple):
    """How a run opens each of its files."""

    cuts: "RowCuts | None"
    rereadable: bool
    resources: Resources | None
    dtypes: tuple[str, ...] = ()  # TYPE or COL=TYPE


def open_reader(path: str, opening: Opening) -> Reader:
    dtypes = parse_dtypes(opening.dtypes)
    with reading(STANDARD_INPUT if path == "-" else path):
        reader = _reader(open_source(path), opening, dtypes)
        if (cuts := opening.cuts) is None:
            return reader
        from seqtool.formats.arrays.reader import ArrayReader

        if not isinstance(reader, ArrayReader):
            raise UsageError(f"{cuts.option} cuts the flat arrays of .npy, .npz and .bin files; this is {reader.kind}")
        return reader


def _reader(source: Source | Pipe, opening: Opening, dtypes: Dtypes) -> Reader:
    if isinstance(source, Pipe):
        if source.peek(4) == CONTINUATION and not opening.rereadable and dtypes.bare is None:
            from seqtool.formats.ipc.reader import PipeReader

            return PipeReader(source)
        source = spool(source.name, source)
        # A command that failed leaves an empty pipe, whatever its name.
        if not source.size:
            raise unreadable(source.name, b"")
    head = source.read_at(0, HEAD_BYTES)
    if not source.name.endswith(".bin"):
        return _unpacked_reader(source, head, opening, dtypes)
    # Bare tokens can look like anything, so their index, their header and --dtype are asked first.
    if reader := _token_reader(source, head, opening, dtypes):
        return reader
    if dtypes.bare is not None:
        from seqtool.formats.arrays.bare import open_bare

        return open_bare(source, dtypes.bare, opening.cuts)
    try:
        with reading(source.name):
            return _unpacked_reader(source, head, opening, dtypes)
    except DataError as error:
        error.hint = f"{error.hint} {DTYPE_HINT}" if error.hint else DTYPE_HINT
        raise


def _unpacked_reader(source: Source, head: bytes, opening: Opening, dtypes: Dtypes) -> Reader:
    """Read JSON through its codec, and any other compressed format from a plain copy."""
    codec = next((codec for magic, codec in CODECS.items() if head.startswith(magic)), None)
    if codec is not None:
        with pa.CompressedInputStream(source.open(), codec) as stream:
            head = stream.read(HEAD_BYTES)
    encoding = json.detect_encoding(head)
    start = head.decode(encoding, "replace")
    name = JSON_NAME.search(source.name)
    # Even nothing has a header once it is compressed.
    may_be_empty = name is not None and (source.size > 0 or not name["codec"])
    is_json = bool(JSON_START.match(start)) or (may_be_empty and not start.strip())
    if is_json and (name or dtypes.bare is None or CERTAINLY_JSON.match(head)):
        from seqtool.formats.jsonl.lines import Text
        from seqtool.formats.jsonl.reader import JsonReader

        return JsonReader(Text(source, codec, encoding), opening.resources, dtypes.columns, may_be_empty)
    if codec is not None:
        with pa.CompressedInputStream(source.open(), codec) as stream:
            source = spool(source.name, stream)
    if reader := _token_reader(source, head, opening, dtypes) or _binary_reader(source, head, opening):
        return reader
    # A stray file of a folder is not taken for tokens.
    if dtypes.bare is not None and head and _may_be_bare(source.name):
        from seqtool.formats.arrays.bare import open_bare

        return open_bare(source, dtypes.bare, opening.cuts)
    raise unreadable(source.name, head)


def _may_be_bare(name: str) -> bool:
    return name == STANDARD_INPUT or bool(re.search(r"\A/dev/|\A/proc/|\.bin\.(gz|zstd?|lz4|bz2)\Z", name))


def _token_reader(source: Source, head: bytes, opening: Opening, dtypes: Dtypes) -> Reader | None:
    """Open a Megatron pair or an llm.c file, whose own type --dtype must agree with."""
    if _has_index(source) or head.startswith(b"MMIDIDX"):
        from seqtool.formats.arrays.megatron import open_megatron

        reader = open_megatron(source.name, opening.cuts)
    elif head.startswith((b"PAR1", MAGIC, CONTINUATION)):
        # The commonest formats do without the import below.
        return None
    else:
        from seqtool.formats.arrays import llmc

        if not llmc.is_llmc(head):
            return None
        reader = llmc.open_llmc(source, opening.cuts)
    if dtypes.bare not in (None, stored := reader.schema.field("values").type.value_type):
        cause = f"--dtype says {dtypes.bare}, but this {reader.kind} file says that it holds {stored}"
        raise UsageError(cause, hint="Leave out --dtype. To change the type, add `then cast --to TYPE`.")
    return reader


def _binary_reader(source: Source, head: bytes, opening: Opening) -> Reader | None:
    if head.startswith(b"PAR1"):
        from seqtool.formats.parquet.reader import ParquetReader

        return ParquetReader(source)
    if head.startswith((MAGIC, CONTINUATION)) or _is_old_stream(head):
        from seqtool.formats.ipc.reader import IpcReader

        return IpcReader(source, has_footer=head.startswith(MAGIC))
    if head.startswith(b"\x93NUMPY"):
        from seqtool.formats.arrays.npy import open_npy

        return open_npy(source, opening.cuts)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        from seqtool.formats.arrays.npz import open_npz

        return open_npz(source, opening.cuts)
    return None


def _has_index(source: Source) -> bool:
    return source.name.endswith(".bin") and filesystem.is_file(source.name[:-4] + ".idx")


def _is_old_stream(head: bytes) -> bool:
    """Before Arrow 0.15 a stream began with its schema's size, then the small offset of that schema's root."""
    size, root = (int.from_bytes(head[start : start + 4], "little") for start in (0, 4))
    return size % 8 == 4 and 40 <= size < 1 << 24 and root in (12, 16, 20) and head[8:10] in (b"\0\0", b"\x0c\0")
