"""Reads some rows and columns of an uncompressed batch, and none of its other bytes.

pyarrow could do so only through a mapping, which kills the process if the file is cut meanwhile.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.arrow_buffers import TEXTS, child_types, offset_dtype
from seqtool.data.column import HostArray
from seqtool.errors import DataError
from seqtool.formats.ipc.metadata import Message
from seqtool.formats.ipc.slices import cut_rows
from seqtool.storage.source import Source, cut_short

# A batch up to this size is read whole, which takes fewer calls.
WHOLE_BYTES = 512 << 10
LISTS = (pa.ListType, pa.LargeListType)


class _Node(NamedTuple):
    """Where an array lies in the file."""

    kind: pa.DataType
    length: int
    has_nulls: bool
    buffers: list[range]
    children: "list[_Node]"

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.buffers)) + sum(child.nbytes for child in self.children)


class PlainRows:
    """Rows that are still in the file. Indexing by a column's name reads it; the array is not validated yet."""

    def __init__(self, source: Source, nodes: Mapping[str, _Node], start: int, stop: int) -> None:
        self.column_names = list(nodes)
        self._source = source
        self._nodes = nodes
        self._start = start
        self._stop = stop

    def __len__(self) -> int:
        return self._stop - self._start

    def __getitem__(self, name: str) -> pa.Array:
        with self._source.open() as file:
            return _read(file, self._nodes[name], self._start, self._stop)

    def slices(self, rows: int, nbytes: int) -> Iterator[tuple["PlainRows", int]]:
        """Cut a batch's first `rows` rows into parts of about `nbytes`, each with its size."""
        size = sum(node.nbytes for node in self._nodes.values())
        if size > nbytes and rows:
            with self._source.open() as file:

                def measure(start: int, stop: int) -> int:
                    return sum(_measure(file, node, start, stop) for node in self._nodes.values())

                for start, stop, measured in cut_rows(0, rows, size * rows // len(self), nbytes, measure):
                    yield PlainRows(self._source, self._nodes, start, stop), measured
        elif rows:
            yield PlainRows(self._source, self._nodes, 0, rows), size


def plain_rows(source: Source, schema: pa.Schema, names: list[str], message: Message, body: int) -> PlainRows | None:
    """Locate the named columns of the batch whose body begins there. Return None to leave it to pyarrow."""
    if message.body_bytes <= WHOLE_BYTES or body + message.body_bytes > source.size:
        return None
    if (layout := message.plain_layout()) is None or not all(_is_simple(schema.field(name).type) for name in names):
        return None
    if not all(0 <= offset <= offset + size <= message.body_bytes for offset, size in layout.buffers):
        return None
    arrays, view_buffers = iter(layout.arrays), iter(layout.view_buffers)
    buffers = (range(body + offset, body + offset + size) for offset, size in layout.buffers)

    def next_node(kind: pa.DataType) -> _Node:
        stored = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
        length, nulls = next(arrays)
        count = stored.num_buffers
        if pa.types.is_null(stored) or pa.types.is_run_end_encoded(stored) or pa.types.is_union(stored):
            count -= 1  # these store no validity bitmap
        elif stored in (pa.string_view(), pa.binary_view()):
            count += next(view_buffers)
        own = [next(buffers) for _ in range(count)]
        return _Node(kind, length, nulls != 0, own, [next_node(child) for child in child_types(stored)])

    try:
        nodes = {field.name: next_node(field.type) for field in schema}
    except StopIteration:
        return None
    if next(buffers, None) is not None or layout.rows < 0 or any(nodes[name].length != layout.rows for name in names):
        return None
    return PlainRows(source, {name: nodes[name] for name in names}, 0, layout.rows)


def _is_simple(kind: pa.DataType) -> bool:
    """Return whether a run of rows is a run of each buffer."""
    if isinstance(kind, pa.BaseExtensionType):
        return _is_simple(kind.storage_type)
    if pa.types.is_map(kind) or pa.types.is_null(kind):
        return False
    if isinstance(kind, (*LISTS, pa.FixedSizeListType, pa.StructType)):
        return all(map(_is_simple, child_types(kind)))
    return kind in TEXTS or pa.types.is_primitive(kind) or isinstance(kind, pa.FixedSizeBinaryType)


def _measure(file: pa.NativeFile, node: _Node, start: int, stop: int) -> int:
    """Return the bytes of these rows' values."""
    kind = node.kind
    if isinstance(kind, pa.BaseExtensionType):
        return _measure(file, node._replace(kind=kind.storage_type), start, stop)
    if start == stop:
        return 0
    if isinstance(kind, pa.StructType):
        return sum(_measure(file, child, start, stop) for child in node.children)
    if isinstance(kind, pa.FixedSizeListType):
        return _measure(file, node.children[0], start * kind.list_size, stop * kind.list_size)
    if not (isinstance(kind, LISTS) or kind in TEXTS):
        return int((stop - start) * kind.bit_width // 8)
    first, last = (int(_offsets(file, node, row, row)[0]) for row in (start, stop))
    if not 0 <= first <= last <= (node.children[0].length if node.children else len(node.buffers[2])):
        raise _outside()
    return 4 * (stop - start) + (_measure(file, node.children[0], first, last) if node.children else last - first)


def _read(file: pa.NativeFile, node: _Node, start: int, stop: int) -> pa.Array:
    kind = node.kind
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, _read(file, node._replace(kind=kind.storage_type), start, stop))
    if not 0 <= start <= stop <= node.length:
        raise _outside()
    if start == stop:
        return pa.nulls(0, kind)
    buffers = [_bits(file, node.buffers[0], start, stop) if node.has_nulls else None]
    first, last = start, stop  # of the children
    if isinstance(kind, pa.FixedSizeListType):
        first, last = start * kind.list_size, stop * kind.list_size
    elif isinstance(kind, LISTS) or kind in TEXTS:
        offsets = _offsets(file, node, start, stop)
        first, last = int(offsets[0]), int(offsets[-1])
        buffers.append(pa.py_buffer(offsets - first))
        if kind in TEXTS:
            buffers.append(_bytes(file, node.buffers[2], first, last))
    elif kind == pa.bool_():
        buffers.append(_bits(file, node.buffers[1], start, stop))
    elif not isinstance(kind, pa.StructType):
        buffers.append(_bytes(file, node.buffers[1], start * kind.byte_width, stop * kind.byte_width))
    children = [_read(file, child, first, last) for child in node.children]
    return pa.Array.from_buffers(kind, stop - start, buffers, children=children or None)


def _offsets(file: pa.NativeFile, node: _Node, start: int, stop: int) -> HostArray:
    """Return the offsets from `start` to `stop`, both included."""
    width = np.dtype(offset_dtype(node.kind)).itemsize
    return np.frombuffer(_bytes(file, node.buffers[1], start * width, (stop + 1) * width), f"<i{width}")


def _bits(file: pa.NativeFile, buffer: range, start: int, stop: int) -> pa.Buffer:
    stored = np.frombuffer(_bytes(file, buffer, start // 8, -(-stop // 8)), np.uint8)
    return pa.py_buffer(np.packbits(np.unpackbits(stored, bitorder="little")[start % 8 :], bitorder="little"))


def _bytes(file: pa.NativeFile, buffer: range, start: int, stop: int) -> pa.Buffer:
    if not 0 <= start <= stop <= len(buffer):
        raise _outside()
    file.seek(buffer.start + start)
    if (found := file.read_buffer(stop - start)).size < stop - start:
        raise cut_short("it ends inside a batch")
    return found


def _outside() -> DataError:
    return DataError("the data is damaged: a batch's offsets or lengths lead outside its buffers")
