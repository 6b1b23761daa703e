"""Writes JSON Lines. The text is built a column at a time, and each chunk is compressed on its own."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_layouts import split_list
from seqtool.data.chunk import Chunk, split
from seqtool.data.column import offsets_of
from seqtool.data.to_arrow import as_arrow
from seqtool.errors import DataError, UsageError
from seqtool.formats.writer import EncodeJob, Target, Writer
from seqtool.runtime.resources import Resources
from seqtool.storage.commit import Commit
from seqtool.storage.pipe_sink import ATOMIC_BYTES, PipeSink

TEXT = pa.large_string()
CODEC_OF_EXTENSION = {"gz": "gzip", "zst": "zstd"}
# A value's text is several times its size, and exists in several copies while it is joined.
PART_BYTES = 256 << 10
# Bytes of text for a byte of data: six for a bool, five for a float32, and fewer for integers.
TEXT_GROWTH = 6
# The default of the gzip command. pyarrow's is 9, at a fraction of the speed.
GZIP_LEVEL = 6


class JsonLinesWriter(Writer[list[pa.Buffer]]):
    kind = "JSON Lines"
    compressions = ("gzip", "zstd", "none")
    has_portable_pieces = True

    @classmethod
    def check(cls, target: Target) -> None:
        for name, kind in target.schema.types.items():
            if not _has_text(kind.element):
                hint = "Write Parquet or Arrow, or leave the column out with --drop."
                raise UsageError(f"JSON cannot hold the type {kind}", hint=hint, column=name)

    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None:
        self._codec = target.compression or CODEC_OF_EXTENSION.get(target.path.lower().rpartition(".")[2], "none")
        self._job_bytes = max(1, resources.chunk_bytes // (1 + TEXT_GROWTH))
        self._file = commit.create(target.path)
        self._is_plain_pipe = self._codec == "none" and isinstance(self._file, PipeSink) and self._file.is_pipe

    def encode(self, chunk: Chunk) -> Callable[[], list[pa.Buffer]]:
        return partial(self._encoded, chunk)

    def jobs(self, chunk: Chunk | None) -> Iterator[EncodeJob[list[pa.Buffer]]]:
        for part in () if chunk is None else split(chunk, self._job_bytes):
            yield EncodeJob(self.encode(part), part.nbytes * (1 + TEXT_GROWTH))

    def append(self, encoded: list[pa.Buffer]) -> None:
        for block in encoded:
            for part in _safe_writes(bytes(block)) if self._is_plain_pipe else [block]:
                self._file.write(part)

    def finish(self) -> None:
        if not self._file.size:
            self._file.write(self._compressed(pa.py_buffer(b"")))

    def _encoded(self, chunk: Chunk) -> list[pa.Buffer]:
        return [self._compressed(_lines(part)) for part in split(chunk, PART_BYTES)]

    def _compressed(self, text: pa.Buffer) -> pa.Buffer:
        if self._codec == "none":
            return text
        return pa.Codec(self._codec, GZIP_LEVEL if self._codec == "gzip" else None).compress(text)


def _safe_writes(text: bytes) -> Iterator[bytes]:
    """Cut text into writes that a pipe takes at once, or single lines, so that a kill can only cut inside a line."""
    start = 0
    while start < len(text):
        stop = text.rfind(b"\n", start, start + ATOMIC_BYTES) + 1 or text.index(b"\n", start) + 1
        yield text[start:stop]
        start = stop


def _lines(chunk: Chunk) -> pa.Buffer:
    members = []
    for name, column in chunk.columns.items():
        try:
            members.append((name, _texts(as_arrow(column))))
        except (UnicodeDecodeError, pa.ArrowInvalid) as error:
            if chunk.rows > 1:
                # The half that holds the first bad row raises the error.
                _lines(chunk.slice(0, chunk.rows // 2))
                _lines(chunk.slice(chunk.rows // 2, chunk.rows))
            place = chunk.origin.place(0, name)
            raise DataError(f"a value has no text in JSON: {error}", **place, column=name) from None
    lines = _joined(_objects(members, chunk.rows), "\n")
    _, offsets, text = lines.buffers()
    return text.slice(0, memoryview(offsets).cast("q")[len(lines)])


def _texts(array: pa.Array) -> pa.Array:
    """Spell each value as JSON."""
    kind = array.type
    if isinstance(kind, pa.MapType):
        return _texts(array.cast(pa.list_(pa.struct({"key": kind.key_type, "value": kind.item_type}))))
    if buffers.is_any_list(kind):
        offsets, items = split_list(array, buffers.item_type(kind))
        lists = buffers.list_array(pa.large_list(TEXT), offsets, _texts(items), buffers.null_mask(array))
        texts = _joined("[", pc.binary_join(lists, _scalar(",")), "]")
    elif isinstance(kind, pa.StructType):
        members = zip(kind.names, map(_texts, buffers.struct_fields(array)), strict=True)
        texts = pc.if_else(array.is_valid(), _objects(members, len(array)), pa.nulls(1, TEXT)[0])
    elif kind in (pa.string(), TEXT):
        texts = _text_array(map(_quoted, array.to_pylist()))
    elif pa.types.is_floating(kind):
        # A whole float keeps its point, so that it reads back as a float. The spellings are Python's.
        texts = pc.replace_substring_regex(array.cast(pa.float64()).cast(TEXT), r"^(-?\d+)$", r"\1.0")
        texts = pc.replace_substring(pc.replace_substring(texts, "nan", "NaN"), "inf", "Infinity")
    elif pa.types.is_temporal(kind) and not pa.types.is_duration(kind):
        texts = _joined('"', pc.replace_substring(array.cast(TEXT), " ", "T"), '"')
    else:
        texts = array.cast(TEXT)
    return texts.fill_null(_scalar("null"))


def _objects(members: Iterable[tuple[str, pa.Array]], rows: int) -> pa.Array:
    parts: list[str | pa.Array] = []
    for name, texts in members:
        parts += [f"{',' if parts else '{'}{_quoted(name)}:", texts]
    return _joined(*parts, "}") if parts else pa.repeat(_scalar("{}"), rows)


def _joined(*parts: "str | pa.Array") -> pa.Array:
    texts = [_scalar(part) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*texts)


def _text_array(texts: Iterable[str]) -> pa.Array:
    """Make an array of text without `pa.array`, whose import of pandas costs more than a small job."""
    encoded = [text.encode() for text in texts]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    return pa.Array.from_buffers(TEXT, len(encoded), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))])


@lru_cache(maxsize=1024)
def _scalar(text: str) -> pa.Scalar:
    return _text_array([text])[0]


def _quoted(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)


def _has_text(kind: pa.DataType) -> bool:
    if buffers.is_any_list(kind) or isinstance(kind, pa.StructType | pa.MapType):
        return all(map(_has_text, buffers.child_types(kind)))
    is_plain = pa.types.is_primitive(kind) and not pa.types.is_interval(kind)
    return bool(is_plain or pa.types.is_decimal(kind) or kind in (pa.null(), pa.string(), TEXT))
