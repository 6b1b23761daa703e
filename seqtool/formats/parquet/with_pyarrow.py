"""pyarrow's decoder and encoder, for schemas and for the columns that are not handled directly."""

import functools
from collections.abc import Iterator, Sequence

import pyarrow as pa

# `pyarrow.parquet` wraps the same classes, but also loads every remote file system: a fifth of a small job's time.
from pyarrow._parquet import ParquetReader as Decoder
from pyarrow._parquet import ParquetWriter as Encoder

from seqtool.data.arrow_layouts import conform
from seqtool.formats.parquet.footer import MAGIC, Footer, framed
from seqtool.formats.source import Source

READ_BUFFER_BYTES = 1 << 20
# Older pyarrow fails on a fixed-size list that has a null row, but reads the same column as a plain list.
READS_NULL_FIXED_LISTS = int(pa.__version__.partition(".")[0]) >= 27
TRIAL_BATCHES = 4
# pyarrow would begin another row group.
MAX_GROUP_ROWS = 64 << 20


def schema_of(footer: Footer) -> pa.Schema:
    """Thousands of row groups take pyarrow long to parse, so it does not get to see them."""
    return _footer_decoder(footer.without_groups()).schema_arrow


class ArrowReader:
    def __init__(self, source: Source, footer: Footer, types: list[pa.DataType]) -> None:
        """`types` are those of the columns that may be read."""
        self._source = source
        self._footer = footer
        self._types = types

    @functools.cached_property
    def _metadata(self) -> "pa.FileMetaData":
        data, spelled = (
            self._footer.data,
            " ".join(str(it.storage_type if _is_tensor(it) else it) for it in self._types),
        )
        # A tensor column gets its type back afterwards. Other extensions cannot do without the stored schema.
        if not READS_NULL_FIXED_LISTS and "fixed_size_list<" in spelled and "extension<" not in spelled:
            data = without_arrow_schema(data)
        return _footer_decoder(data).metadata

    def batches(self, groups: Sequence[int], leaves: list[int], rows: int, nbytes: int) -> Iterator[pa.RecordBatch]:
        """Batches of at most `rows`, and of about `nbytes` from the second on."""
        found, declared = 0, sum(self._footer.rows[list(groups)].tolist())
        with self._source.open() as file:
            decoder = _decoder(file, self._metadata)
            for batch in decoder.iter_batches(rows, groups, leaves, use_threads=False):
                if (found := found + batch.num_rows) > declared:
                    break
                # In a file sorted by length the rows here may be far above the mean.
                decoder.set_batch_size(min(rows, batch.num_rows * nbytes // max(1, batch.nbytes) + 1))
                yield batch if READS_NULL_FIXED_LISTS else self._with_tensors(batch)
        if found != declared:
            raise pa.ArrowInvalid(f"{declared} rows are declared from row group {groups[0]}, {found} stored")

    def _with_tensors(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for field in schema_of(self._footer) if any(map(_is_tensor, self._types)) else ():
            index, kind = batch.schema.get_field_index(field.name), field.type
            if _is_tensor(kind) and index >= 0 and not _is_tensor((column := batch.column(index)).type):
                batch = batch.set_column(index, field, kind.wrap_array(conform(column, kind.storage_type)))
        return batch


def _is_tensor(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.FixedShapeTensorType)


def without_arrow_schema(footer: bytes) -> bytes:
    return footer.replace(b"ARROW:schema", b"ARROW:hidden")


def decodes(file: bytes, rows: int) -> bool:
    """Whether a file of one row group gives its rows."""
    try:
        decoder = Decoder()
        decoder.open(pa.BufferReader(file))
        batches = decoder.iter_batches(rows // TRIAL_BATCHES + 1, [0], use_threads=False)
        return bool(sum(batch.num_rows for batch in batches) == rows)
    except (OSError, pa.ArrowException):
        return False


def encoded(schema: pa.Schema, compression: str, table: pa.Table | None = None) -> memoryview:
    """A file of one row group. Without a table it has none, but the Arrow schema."""
    sink = pa.BufferOutputStream()
    options = {"use_dictionary": True, "write_statistics": True, "write_page_checksum": True, "version": "2.6"}
    encoder = Encoder(
        sink, schema, compression=compression, writer_engine_version="V2", store_schema=table is None, **options
    )
    if table is not None:
        encoder.write_table(table, row_group_size=len(table))
    encoder.close()
    return memoryview(sink.getvalue()).cast("B")


def _footer_decoder(footer: bytes) -> Decoder:
    return _decoder(pa.BufferReader(MAGIC + framed(footer)))


def _decoder(file: pa.NativeFile, metadata: "pa.FileMetaData | None" = None) -> Decoder:
    decoder = Decoder()
    decoder.open(
        file, metadata=metadata, buffer_size=READ_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )
    return decoder
