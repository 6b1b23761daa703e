"""Writes Parquet: row groups are encoded side by side, and their column chunks placed in order."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from seqtool.data.arrow_buffers import TEXTS
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, Column
from seqtool.data.from_arrow import as_column
from seqtool.data.source_types import Limits, SourceTypes
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import Schema
from seqtool.devices.base import Device
from seqtool.devices.cpu import Cpu
from seqtool.devices.sharing import Dealer
from seqtool.errors import DataError, UsageError
from seqtool.formats import marks
from seqtool.formats.parquet import metadata, nesting, tables
from seqtool.formats.parquet.encode import encode_groups
from seqtool.formats.parquet.faults import LeftToPyarrow
from seqtool.formats.parquet.footer import MAGIC, Footer, chunk_starts, framed
from seqtool.formats.parquet.grouping import Grouper, RowGroup
from seqtool.formats.parquet.metadata import ColumnChunk
from seqtool.formats.parquet.nesting import StoredNumbers
from seqtool.formats.parquet.stored import Copyable, StoredColumn
from seqtool.formats.parquet.with_pyarrow import DICTIONARY_BYTES, DICTIONARY_OVERHEAD, encoded
from seqtool.formats.writer import EncodeJob, SinkCapabilities, Target, Writer
from seqtool.runtime.allocator import release_arrow_memory
from seqtool.runtime.resources import Resources
from seqtool.storage.commit import Commit

if TYPE_CHECKING:
    from seqtool.devices.offload import Offload

# Small enough that a reader has groups for all its threads, and large enough for a dictionary to pay.
ROW_GROUP_BYTES = 32 << 20
# A small budget is shared out among the threads' row groups only down to this size, since each costs Python time.
SMALL_GROUP_BYTES = 8 << 20
# Of a batch. Beside a GPU, Python's work for each row group sets the pace: a third of this size took a seventh longer.
GPU_GROUP_SHARE = 3 / 8
# While the CPU encodes a row group it holds the values, and the stored pages twice.
CPU_COPIES = 3
DEFAULT_COMPRESSION = "snappy"
# Each row group of a batch takes half a MiB on the GPU, however small it is.
MOST_BATCH_GROUPS = 64
# Readers give a dictionary back only for text and bytes.
LIMITS = Limits(holds_categories=lambda known: known.values.type in TEXTS)

# Each row group's rows, and its chunks in the order of the leaves.
Encoded = list[tuple[int, list[ColumnChunk]]]


class ParquetWriter(Writer[Encoded]):
    kind = "Parquet"
    compressions = tuple(tables.CODECS)
    has_row_groups = True
    has_portable_pieces = True

    @classmethod
    def check(cls, target: Target) -> None:
        if not target.schema.types:
            raise UsageError("Parquet cannot hold rows without a column", path=target.path)
        for name, kind in target.schema.types.items():
            if 0 in (kind.length, *kind.cell_shape) or (kind.is_dictionary and not _is_storable(kind.arrow)):
                hint = "Write .arrow, or leave the column out with --drop."
                raise UsageError(f"Parquet cannot hold the type {kind}", hint=hint, path=target.path, column=name)

    @classmethod
    def capabilities(cls, target: Target) -> SinkCapabilities:
        types = target.schema.types
        template = _template(SourceTypes(target.schema, LIMITS).schema)
        direct = list(_direct_columns(target.schema, template))
        ways = {name: "written directly" if name in direct else "written by pyarrow" for name in types}
        if target.row_group_size is not None:
            return SinkCapabilities(direct, {}, ways)
        codec = tables.CODECS[target.compression or DEFAULT_COMPRESSION]
        columns = zip(types, template.columns, strict=True)
        return SinkCapabilities(
            direct, {name: Copyable(codec, [leaf.form for leaf in own]) for name, own in columns}, ways
        )

    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None:
        self._types = SourceTypes(target.schema, LIMITS)
        self._schema = self._types.schema
        self._template = _template(self._schema)
        self._columns = dict(zip(self._schema.names, self._template.columns, strict=True))
        self._template_alone = cache(lambda name: _template(pa.schema([self._schema.field(name)])))
        self._leaves = [leaf for own in self._template.columns for leaf in own]
        self._direct = _direct_columns(target.schema, self._template)
        self._annotated = marks.marked(target.schema, marks.PARQUET_ANNOTATIONS)
        self._compression = target.compression or DEFAULT_COMPRESSION
        self._allows_deltas = target.delta_encoding
        self._cpu = Cpu(resources.buffers)
        self._resources = resources
        self._dealer = Dealer(resources)
        self._taker = self._offload  # of the rows that are being gathered; None is the CPU
        self._needs_cpu = len(self._direct) < len(self._columns) or self._compression not in ("snappy", "zstd", "none")
        self._asked_bytes = target.row_group_size
        self._dictionary_bytes = max(1, min(DICTIONARY_BYTES, resources.max_item_bytes // 4 // DICTIONARY_OVERHEAD))
        self._taken_bytes = 0
        self._grouper = Grouper(self._group_bytes, resources.max_item_bytes, is_exact=self._asked_bytes is not None)
        self._batch: list[RowGroup] = []
        self._described: list[bytes] = []
        self._rows = 0
        self._file = commit.create(target.path)

    @property
    def _offload(self) -> "Offload | None":
        return self._resources.offload if self._direct else None

    def _group_bytes(self) -> int:
        resources, offload = self._resources, self._taker
        wanted = min(ROW_GROUP_BYTES, resources.window_bytes // (CPU_COPIES * resources.threads))
        if offload is not None:
            batch = offload.piece_bytes(self._needs_cpu, self._taken_bytes)
            wanted = max(min(ROW_GROUP_BYTES, batch), int(batch * GPU_GROUP_SHARE))
        # pyarrow holds more for a row group than the direct encoder.
        affordable = resources.max_item_bytes // (1 if len(self._direct) == len(self._columns) else 1 + CPU_COPIES)
        return self._asked_bytes or max(1, min(max(wanted, SMALL_GROUP_BYTES), affordable))

    def jobs(self, chunk: Chunk | None) -> Iterator[EncodeJob[Encoded]]:
        if chunk is not None:
            offload = self._offload
            taker = offload if self._dealer.goes_to_gpu(chunk) else None
            if taker is None and self._batch:
                yield self._take_batch()
            self._taker = taker
            if offload is not None and not self._resources.may_wait_on_device(self._group_bytes()):
                chunk = chunk.fetched(offload.get)
        for group in self._grouper.close() if chunk is None else self._grouper.add(chunk):
            self._batch.append(group)
            if self._is_batch_full():
                yield self._take_batch()
        if chunk is None and self._batch:
            yield self._take_batch()

    def encode(self, chunk: Chunk) -> Callable[[], Encoded]:
        return partial(self._encode, [RowGroup([chunk], chunk.rows, chunk.nbytes)])

    def append(self, encoded: Encoded) -> None:
        for rows, chunks in encoded:
            self._described.append(metadata.row_group(self._leaves, chunks, rows, self._file.size or len(MAGIC)))
            self._rows += rows
            for chunk in chunks:
                self._write(chunk.data)

    def finish(self) -> None:
        self._write(framed(metadata.file_footer(self._template, self._described, self._rows)))

    def _write(self, data: Any) -> None:
        if not self._file.size:
            self._file.write(MAGIC)
        self._file.write(data)

    def _is_batch_full(self) -> bool:
        """Return whether to encode the gathered row groups now. A GPU takes many at once."""
        if self._taker is None or len(self._batch) >= MOST_BATCH_GROUPS:
            return True
        return _nbytes(self._batch) >= self._taker.piece_bytes(self._needs_cpu, self._taken_bytes) * 3 // 4

    def _take_batch(self) -> EncodeJob[Encoded]:
        batch, self._batch = self._batch, []
        self._taken_bytes += _nbytes(batch)
        uses_gpu = self._taker is not None or any(part.is_on_device for group in batch for part in group.parts)
        nbytes = _nbytes(batch) * (1 if uses_gpu else CPU_COPIES)
        if len(self._direct) < len(self._columns) or batch[0].rows < nesting.FEWEST_SCALAR_ROWS:
            nbytes += DICTIONARY_OVERHEAD * min(self._dictionary_bytes, _nbytes(batch))
        return EncodeJob(partial(self._encode, batch, uses_gpu), nbytes)

    def _encode(self, batch: list[RowGroup], uses_gpu: bool = True) -> Encoded:
        done = [self._copied(group) for group in batch]
        for name, numbers in self._direct.items():
            fewest_rows = 0 if numbers.type.is_sequence else nesting.FEWEST_SCALAR_ROWS
            left = [index for index, group in enumerate(batch) if name not in done[index] and group.rows >= fewest_rows]
            if left:
                encoded = self._directly(name, [_parts(batch[index], name) for index in left], uses_gpu)
                for index, chunk in zip(left, encoded, strict=True):
                    done[index][name] = [chunk]
        for group, chunks in zip(batch, done, strict=True):
            chunks |= self._by_pyarrow(group, [name for name in self._columns if name not in chunks])
        return [
            (group.rows, [chunk for name in self._columns for chunk in chunks[name]])
            for group, chunks in zip(batch, done, strict=True)
        ]

    def _copied(self, group: RowGroup) -> dict[str, list[ColumnChunk]]:
        copies = {}
        columns: dict[str, object] = dict(group.parts[0].columns)
        for name, column in columns.items():
            if isinstance(column, StoredColumn) and column.groups[0].rows == group.rows:
                with contextlib.suppress(LeftToPyarrow):
                    copies[name] = column.groups[0].copy(self._cpu.empty, self._template_alone(name))
        return copies

    def _directly(self, name: str, given: list[list[Any]], uses_gpu: bool) -> list[ColumnChunk]:
        groups, offload = [[as_column(part) for part in parts] for parts in given], self._offload
        nbytes = sum(part.nbytes for parts in groups for part in parts)

        def encode_on(device: Device) -> list[ColumnChunk]:
            try:
                with self._resources.metered(device, nbytes, "encoding"):
                    numbers = self._direct[name]
                    return encode_groups(device, self._cpu, numbers, self._compression, self._allows_deltas, groups)
            except DataError as error:
                error.column = name
                raise

        if offload is not None and (gpu := offload.gpu()) is not None:
            if uses_gpu and offload.is_worth(nbytes):
                with contextlib.suppress(MemoryError), gpu.working():
                    return encode_on(gpu)
            groups = [[part.map_buffers(offload.get) for part in parts] for parts in groups]
        return encode_on(self._cpu)

    def _arrow(self, part: AnyColumn) -> pa.Array:
        if self._offload is not None and isinstance(part, Column):
            part = part.map_buffers(self._offload.get)
        return as_arrow(part)

    def _by_pyarrow(self, group: RowGroup, names: list[str]) -> dict[str, list[ColumnChunk]]:
        """Encode columns by having pyarrow write a file in memory, and taking its column chunks."""
        if not names:
            return {}
        schema = pa.schema([self._schema.field(name) for name in names])
        columns = [self._types.arrays(name, [self._arrow(part) for part in _parts(group, name)]) for name in names]
        table = pa.Table.from_arrays([pa.chunked_array(parts) for parts in columns], schema=schema)
        try:
            file = encoded(schema, self._compression, table, self._dictionary_bytes)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise DataError(f"Parquet cannot hold a value: {error}", hint="Write .arrow instead.") from None
        release_arrow_memory()
        footer = Footer.of_file(file)
        (facts,) = footer.chunks
        extents = enumerate(zip(chunk_starts(facts).tolist(), facts["stored"].tolist(), strict=True))
        chunks = (ColumnChunk.stored_in(footer, 0, leaf, file[start : start + size]) for leaf, (start, size) in extents)
        found = {name: [next(chunks) for _ in self._columns[name]] for name in names}
        # pyarrow ordered these as bare bytes, which says nothing about a geometry or an interval.
        for name in found.keys() & self._annotated.keys():
            found[name] = [chunk._replace(statistics=b"") for chunk in found[name]]
        return found


def _direct_columns(schema: Schema, template: Footer) -> dict[str, StoredNumbers]:
    columns = zip(schema.types.items(), template.columns, strict=True)
    found = {name: StoredNumbers.of(kind, leaves[0].form) for (name, kind), leaves in columns}
    if sum(kind.is_scalar for kind in schema.types.values()) > nesting.MOST_SCALAR_COLUMNS:
        found = {name: numbers for name, numbers in found.items() if schema.types[name].is_sequence}
    return {name: numbers for name, numbers in found.items() if numbers is not None}


def _parts(group: RowGroup, name: str) -> list[Any]:
    columns: list[object] = [part.columns[name] for part in group.parts]
    return [column.decoded() if isinstance(column, StoredColumn) else column for column in columns]


def _nbytes(groups: Iterable[RowGroup]) -> int:
    return sum(group.nbytes for group in groups)


def _template(schema: pa.Schema) -> Footer:
    """Return the footer of pyarrow's empty file, which decides how each type is stored so that it reads back."""
    return _template_of(schema.serialize().to_pybytes())


@lru_cache(maxsize=16)
def _template_of(schema: bytes) -> Footer:
    """Return the template for a serialized schema. It is cached, since thousands of shards have one schema."""
    parsed = pa.ipc.read_schema(pa.py_buffer(schema))
    fields, notes = [], {}
    for column, field in enumerate(parsed):
        own = dict(field.metadata or {})
        own.pop(marks.NUMPY_DTYPE, None)
        if marks.PARQUET_ANNOTATIONS in own:
            notes[column] = own.pop(marks.PARQUET_ANNOTATIONS)
        fields.append(field.with_metadata(own) if own else field.remove_metadata())
    template = Footer.of_file(encoded(pa.schema(fields, parsed.metadata), "none"))
    if not notes:
        return template
    from seqtool.formats.parquet.annotations import annotated

    return annotated(template, notes)


def _is_storable(kind: pa.DataType) -> bool:
    try:
        _template(pa.schema([("column", kind)]))
    except (pa.ArrowException, OSError):
        return False
    return True
