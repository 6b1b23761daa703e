"""Tells a file's format from its first bytes, and opens its reader."""

import re

import pyarrow as pa

from seqtool.errors import DataError, UsageError
from seqtool.formats.dtypes import TOKEN_KINDS, parse_dtypes
from seqtool.formats.ipc import CONTINUATION
from seqtool.formats.lookalikes import unreadable
from seqtool.formats.reader import Opening, Reader, Sniffed
from seqtool.options.formats import FORMATS, Format, load
from seqtool.storage import filesystem
from seqtool.storage.source import HEAD_BYTES, STANDARD_INPUT, Pipe, Source, reading, spool

CODECS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4", b"BZh": "bz2"}
DTYPE_HINT = "If it holds bare tokens, give their type: --dtype uint16, say."


def open_reader(path: str, opening: Opening) -> Reader:
    """Open a file or a pipe in whichever format it has."""
    bare = parse_dtypes(opening.dtypes).bare
    with reading(STANDARD_INPUT if path == "-" else path):
        reader = _reader(filesystem.open_source(path), opening, is_typed=bare is not None)
        if bare is not None and reader.kind in TOKEN_KINDS:
            _check_token_type(reader, bare)
        if opening.cuts is not None and not reader.takes_cuts:
            option = opening.cuts.option
            raise UsageError(f"{option} cuts the flat arrays of .npy, .npz and .bin files; this is {reader.kind}")
        return reader


def _reader(source: Source | Pipe, opening: Opening, is_typed: bool) -> Reader:
    """Open the source. `is_typed` says that --dtype gives a type for bare values."""
    if isinstance(source, Pipe):
        if source.peek(4) == CONTINUATION and not opening.rereadable and not is_typed:
            from seqtool.formats.ipc.reader import PipeReader

            return PipeReader(source)
        source = spool(source.name, source)
        # A command that failed leaves an empty pipe, whatever its name.
        if not source.size:
            raise unreadable(source.name, b"")
        reader = _reader(source, opening, is_typed)
        reader.is_copy = True
        return reader
    file = Sniffed(source, source.read_at(0, HEAD_BYTES))
    if not source.name.endswith(".bin"):
        return _by_content(file, opening, is_typed)
    # Bare tokens can look like anything, so their index, their header and --dtype are asked first.
    if filesystem.is_file(source.name[:-4] + ".idx") or _matches(FORMATS["megatron"], file):
        return _open_as("megatron", file, opening)
    if _matches(FORMATS["llmc"], file):
        return _open_as("llmc", file, opening)
    if is_typed:
        return _open_as("bin", file, opening)
    try:
        with reading(source.name):
            return _by_content(file, opening, is_typed)
    except DataError as error:
        error.hint = f"{error.hint} {DTYPE_HINT}" if error.hint else DTYPE_HINT
        raise


def _by_content(file: Sniffed, opening: Opening, is_typed: bool) -> Reader:
    """Open the file as the first format that takes it."""
    codec = next((codec for magic, codec in CODECS.items() if file.head.startswith(magic)), None)
    if codec is not None:
        with pa.CompressedInputStream(file.source.open(), codec) as stream:
            file = Sniffed(file.source, stream.read(HEAD_BYTES), codec)
    for entry in FORMATS.values():
        if _matches(entry, file):
            reader: Reader | None = load(entry.reader)(file if entry.is_text else _decompressed(file), opening)
            if reader is not None:
                reader.is_copy = codec is not None and not entry.is_text
                return reader
    # A stray file of a folder is not taken for tokens.
    if is_typed and file.head and _may_be_bare(file.source.name):
        reader = _open_as("bin", _decompressed(file), opening)
        reader.is_copy = codec is not None
        return reader
    raise unreadable(file.source.name, file.head)


def _matches(entry: Format, file: Sniffed) -> bool:
    return entry.sniff is not None and re.match(entry.sniff, file.head, re.DOTALL) is not None


def _open_as(name: str, file: Sniffed, opening: Opening) -> Reader:
    reader: Reader = load(FORMATS[name].reader)(file, opening)
    return reader


def _decompressed(file: Sniffed) -> Sniffed:
    if file.codec is None:
        return file
    with pa.CompressedInputStream(file.source.open(), file.codec) as stream:
        return Sniffed(spool(file.source.name, stream), file.head)


def _may_be_bare(name: str) -> bool:
    return name == STANDARD_INPUT or bool(re.search(r"\A/dev/|\A/proc/|\.bin\.(gz|zstd?|lz4|bz2)\Z", name))


def _check_token_type(reader: Reader, declared: pa.DataType) -> None:
    """Refuse a --dtype that contradicts the header of a token file."""
    stored = reader.schema.field("values").type.value_type
    if declared != stored:
        cause = f"--dtype says {declared}, but this {reader.kind} file says that it holds {stored}"
        raise UsageError(cause, hint="Leave out --dtype. To change the type, add `then cast --to TYPE`.")
