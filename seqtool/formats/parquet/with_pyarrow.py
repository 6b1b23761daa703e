"""pyarrow's decoder and encoder, for schemas and for the columns that are not handled directly."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

# `pyarrow.parquet` wraps the same classes, but also loads every remote file system: a fifth of a small job's time.
from pyarrow._parquet import ParquetReader as Decoder
from pyarrow._parquet import ParquetWriter as Encoder

from seqtool.data.arrow_layouts import conform
from seqtool.formats import marks
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.footer import MAGIC, Footer, framed
from seqtool.storage.source import Source

READ_BUFFER_BYTES = 1 << 20
# Older pyarrow fails on a fixed-size list that has a null row, but reads the same column as a plain list.
READS_NULL_FIXED_LISTS = int(pa.__version__.partition(".")[0]) >= 27
TRIAL_BATCHES = 4
# pyarrow would begin another row group.
MAX_GROUP_ROWS = 64 << 20
# The largest dictionary page, and the bytes that pyarrow's hash table takes for each byte of one: measured on int64.
DICTIONARY_BYTES, DICTIONARY_OVERHEAD = 1 << 20, 32


def schema_of(source: Source, footer: Footer) -> pa.Schema:
    """Return the file's Arrow schema, with what pyarrow leaves out of it."""
    # Thousands of row groups take pyarrow long to parse, so it does not get to see them.
    decoder = _footer_decoder(footer.without_groups())
    schema, stored = decoder.schema_arrow, decoder.metadata.metadata or {}
    # Beside a stored Arrow schema, pyarrow passes over the file's other keys.
    metadata = {key: value for key, value in stored.items() if key != b"ARROW:schema"} | (schema.metadata or {})
    times, has_lost_types = footer.int96_columns(), footer.has_lost_types()
    if not times and not has_lost_types:
        return schema.with_metadata(metadata) if metadata else schema
    from seqtool.formats.parquet import annotations, int96

    fields = list(schema)
    footer.check_fields(len(fields))
    for column, note in annotations.lost_by_pyarrow(footer).items():
        field = fields[column]
        fields[column] = field.with_metadata({**(field.metadata or {}), marks.PARQUET_ANNOTATIONS: note})
    in_nanoseconds = _footer_decoder(footer.without_groups(), "ns").schema_arrow if times else schema
    for column in times:
        kind, other = schema.field(column).type, in_nanoseconds.field(column).type
        if (int96.stated_unit(stored, column) or _sampled_unit(source, footer, column)) == "ns":
            kind, other = other, kind
        is_utc = int96.are_instants(footer, stored)
        fields[column] = fields[column].with_type(int96.in_utc(kind, other) if is_utc else kind)
    return pa.schema(fields, metadata or None)


def _sampled_unit(source: Source, footer: Footer, column: int) -> str:
    """Return the unit that the first rows of a column of INT96 timestamps need."""
    from seqtool.formats.parquet import int96

    leaves = [leaf.number for leaf in footer.columns[column] if leaf.form.physical == tables.INT96]
    groups = [number for number, rows in enumerate(footer.rows.tolist()) if rows]
    # Damage is reported by the run that reads the column.
    with contextlib.suppress(pa.ArrowException, OSError), source.open() as file:
        decoders = [_decoder(file, unit=unit) for unit in ("us", "ns")]
        micro, nano = (decoder.iter_batches(int96.BATCH_ROWS, groups, leaves, False) for decoder in decoders)
        for coarse, fine in itertools.islice(zip(micro, nano, strict=True), int96.SAMPLE_BATCHES):
            if int96.has_nanoseconds(coarse.column(0), fine.column(0)):
                return "ns"
    return "us"


class ArrowReader:
    def __init__(self, source: Source, footer: Footer, schema: pa.Schema, names: Iterable[str]) -> None:
        """Prepare to read the columns in `names`. `schema` is that of `schema_of`."""
        self._source = source
        self._footer = footer
        self._schema = schema
        self._fields = [schema.field(name) for name in names]

    @functools.cached_property
    def _metadata(self) -> "pa.FileMetaData":
        data = self._footer.data
        kinds = (field.type for field in self._fields)
        spelled = " ".join(str(kind.storage_type if _is_tensor(kind) else kind) for kind in kinds)
        # A tensor column gets its type back afterwards. Other extensions cannot do without the stored schema.
        if not READS_NULL_FIXED_LISTS and "fixed_size_list<" in spelled and "extension<" not in spelled:
            data = without_arrow_schema(data)
        return _footer_decoder(data).metadata

    def batches(self, groups: Sequence[int], leaves: list[int], rows: int, nbytes: int) -> Iterator[pa.RecordBatch]:
        """Yield batches of at most `rows`, and of about `nbytes` from the second on."""
        found, declared = 0, sum(self._footer.rows[list(groups)].tolist())
        with self._source.open() as file:
            decoder = _decoder(file, self._metadata)
            with_int96 = (self._footer.columns[column] for column in self._footer.int96_columns())
            times = sorted({leaf.number for own in with_int96 for leaf in own}.intersection(leaves))
            # INT96 is decoded in both units, which shows whether the schema's holds each value.
            twin = _decoder(file, self._metadata, "ns") if times else None
            twins = twin.iter_batches(rows, groups, times, use_threads=False) if twin else None
            for batch in decoder.iter_batches(rows, groups, leaves, use_threads=False):
                found += batch.num_rows
                if found > declared:
                    break
                if twins is not None:
                    from seqtool.formats.parquet import int96

                    batch = int96.exact(self._schema, batch, next(twins))
                # In a file sorted by length the rows here may be far above the mean.
                for each in filter(None, (decoder, twin)):
                    each.set_batch_size(min(rows, batch.num_rows * nbytes // max(1, batch.nbytes) + 1))
                yield batch if READS_NULL_FIXED_LISTS else self._with_tensors(batch)
        if found != declared:
            raise pa.ArrowInvalid(f"{declared} rows are declared from row group {groups[0]}, {found} stored")

    def first_rows(self, leaves: list[int]) -> Iterator[pa.RecordBatch]:
        """Yield the first row of each row group, which comes with that group's dictionaries."""
        with self._source.open() as file:
            decoder = _decoder(file, _footer_decoder(self._footer.data).metadata)
            for group in self._footer.rows.nonzero()[0].tolist():
                yield from itertools.islice(decoder.iter_batches(1, [group], leaves, use_threads=False), 1)

    def _with_tensors(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for field in (field for field in self._fields if _is_tensor(field.type)):
            index, kind = batch.schema.get_field_index(field.name), field.type
            if index >= 0 and not _is_tensor(batch.column(index).type):
                batch = batch.set_column(index, field, kind.wrap_array(conform(batch.column(index), kind.storage_type)))
        return batch


def _is_tensor(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.FixedShapeTensorType)


def without_arrow_schema(footer: bytes) -> bytes:
    return footer.replace(b"ARROW:schema", b"ARROW:hidden")


def decodes(file: bytes, rows: int) -> bool:
    """Return whether a file of one row group decodes to that many rows."""
    try:
        decoder = Decoder()
        decoder.open(pa.BufferReader(file))
        batches = decoder.iter_batches(rows // TRIAL_BATCHES + 1, [0], use_threads=False)
        return bool(sum(batch.num_rows for batch in batches) == rows)
    except (OSError, pa.ArrowException):
        return False


def encoded(
    schema: pa.Schema, compression: str, table: pa.Table | None = None, dictionary_bytes: int = DICTIONARY_BYTES
) -> memoryview:
    """Encode a file of one row group. Without a table it has none, but has the Arrow schema."""
    sink = pa.BufferOutputStream()
    options = {"use_dictionary": True, "write_statistics": True, "write_page_checksum": True, "version": "2.6"}
    encoder = Encoder(
        sink,
        schema,
        compression=compression,
        writer_engine_version="V2",
        store_schema=table is None,
        dictionary_pagesize_limit=dictionary_bytes,
        **options,
    )
    if table is not None:
        encoder.write_table(table, row_group_size=len(table))
    encoder.close()
    return memoryview(sink.getvalue()).cast("B")


def _footer_decoder(footer: bytes, unit: str = "us") -> Decoder:
    return _decoder(pa.BufferReader(MAGIC + framed(footer)), unit=unit)


def _decoder(file: pa.NativeFile, metadata: "pa.FileMetaData | None" = None, unit: str = "us") -> Decoder:
    """Open pyarrow's decoder on a file. `unit` is that of INT96 timestamps."""
    decoder = Decoder()
    decoder.open(
        file,
        metadata=metadata,
        buffer_size=READ_BUFFER_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit=unit,
        page_checksum_verification=True,
        arrow_extensions_enabled=True,
    )
    return decoder
