"""Tells a file's format from its first bytes, and opens its reader."""

import re

import pyarrow as pa

from seqtool.errors import DataError, UsageError
from seqtool.formats.reader import Opening, Reader, Sniffed
from seqtool.options.formats import FORMATS, load
from seqtool.storage import filesystem
from seqtool.storage.source import HEAD_BYTES, STANDARD_INPUT, Pipe, Source, reading, spool

CODECS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4", b"BZh": "bz2"}
DTYPE_HINT = "If it holds bare tokens, give their type: --dtype uint16, say."


def open_reader(path: str, opening: Opening) -> Reader:
    """Open a file or a pipe in whichever format it has."""
    bare = None
    if opening.dtypes:
        from seqtool.formats import dtypes

        bare = dtypes.parse_dtypes(opening.dtypes).bare
    with reading(STANDARD_INPUT if path == "-" else path):
        reader = _reader(filesystem.open_source(path), opening, is_typed=bare is not None)
        if bare is not None:
            dtypes.check_token_type(reader, bare)
        if opening.cuts is not None and not reader.takes_cuts:
            option = opening.cuts.option
            raise UsageError(f"{option} cuts the flat arrays of .npy, .npz and .bin files; this is {reader.kind}")
        if opening.file_is_row and reader.kind not in (".npy", ".npz"):
            raise UsageError(f"--npy-as row is for .npy and .npz files, and this is {reader.kind}")
        return reader


def _reader(source: Source | Pipe, opening: Opening, is_typed: bool) -> Reader:
    """Open the source. `is_typed` says that --dtype gives a type for bare values."""
    if isinstance(source, Pipe):
        from seqtool.formats.ipc import CONTINUATION

        if source.peek(4) == CONTINUATION and not opening.rereadable and not is_typed:
            from seqtool.formats.ipc.reader import PipeReader

            return PipeReader(source)
        source = spool(source.name, source)
        # A command that failed leaves an empty pipe, whatever its name.
        if not source.size:
            raise _unreadable(source.name, b"")
        reader = _reader(source, opening, is_typed)
        reader.is_copy = True
        return reader
    file = Sniffed(source, source.read_at(0, HEAD_BYTES))
    if not source.name.endswith(".bin"):
        return _by_content(file, opening, is_typed)
    # Bare tokens can look like anything, so their index, their header and --dtype are asked first.
    if filesystem.is_file(source.name[:-4] + ".idx") or _matches("megatron", file):
        return _open_as("megatron", file, opening)
    if _matches("llmc", file):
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
    for name in FORMATS:
        reader = _open_as(name, file, opening) if _matches(name, file) else None
        if reader is not None:
            return reader
    if opening.text.skips_bad_rows and (mended := _open_as("jsonl", file, opening)) is not None:
        return mended
    # A stray file of a folder is not taken for tokens.
    if is_typed and file.head and _may_be_bare(file.source.name):
        return _open_as("bin", file, opening)
    raise _unreadable(file.source.name, file.head, opening.is_beside_other_formats)


def _matches(name: str, file: Sniffed) -> bool:
    sniff = FORMATS[name].sniff
    return sniff is not None and re.match(sniff, file.head, re.DOTALL) is not None


def _open_as(name: str, file: Sniffed, opening: Opening) -> Reader:
    """Open the file in one format, from a decompressed copy unless that is text."""
    is_copy = file.codec is not None and not FORMATS[name].is_text
    if is_copy:
        with pa.CompressedInputStream(file.source.open(), file.codec) as stream:
            file = Sniffed(spool(file.source.name, stream), file.head)
    reader: Reader = load(FORMATS[name].reader)(file, opening)
    # A format that was only sniffed gives None for a file that is something else after all.
    if reader is not None:
        reader.is_copy = is_copy
    return reader


def _may_be_bare(name: str) -> bool:
    return name == STANDARD_INPUT or bool(re.search(r"\A/dev/|\A/proc/|\.bin\.(gz|zstd?|lz4|bz2)\Z", name))


def _unreadable(name: str, head: bytes, is_beside_other_formats: bool = False) -> DataError:
    from seqtool.formats.lookalikes import unreadable

    return unreadable(name, head, is_beside_other_formats)
