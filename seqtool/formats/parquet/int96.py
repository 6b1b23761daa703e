"""INT96 timestamps, which have both nanoseconds and any year. An Arrow timestamp has one or the other."""

import base64
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_nesting import inner_fields, leaf_arrays, leaf_types, with_inner_fields
from seqtool.data.column import HostArray
from seqtool.errors import DataError
from seqtool.formats.parquet.footer import Footer

# Where the file does not tell the unit, it is judged from the first rows.
SAMPLE_BATCHES, BATCH_ROWS = 64, 4096
MOST_MICROSECONDS = (2**63 - 1) // 1000
SPARK_KEY = b"org.apache.spark."


def stated_unit(metadata: dict[bytes, bytes], column: int) -> str | None:
    """Return the unit that holds all of a column's values, if the file's key-value metadata tells."""
    if b"ARROW:schema" in metadata:
        stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
        if column < len(stored):
            units = [leaf.unit for _, leaf in leaf_types(stored.field(column).type) if pa.types.is_timestamp(leaf)]
            return "ns" if "ns" in units else "us"
    return "us" if _is_from_spark(metadata) else None


def are_instants(footer: Footer, metadata: dict[bytes, bytes]) -> bool:
    """Return whether the writer means UTC, as those on parquet-java do. Impala and pyarrow mean no zone."""
    return _is_from_spark(metadata) or b"parquet-mr" in footer.part("writer")


def in_utc(kind: pa.DataType, other: pa.DataType) -> pa.DataType:
    """Return the type with UTC on each INT96 leaf. `other`, the column in the other unit, differs just there."""
    if kind == other:
        return kind
    if isinstance(kind, pa.TimestampType):
        return pa.timestamp(kind.unit, kind.tz or "UTC")
    pairs = zip(inner_fields(kind), inner_fields(other), strict=True)
    fields = [field.with_type(in_utc(field.type, twin.type)) for field, twin in pairs]
    return with_inner_fields(kind, fields) if fields else kind


def has_nanoseconds(micro: pa.Array, nano: pa.Array) -> bool:
    """Return whether a column, read in both units, has nanoseconds. For far years both sides wrap around alike."""
    return any((coarse * 1000 != fine).any() for coarse, fine in _times(micro, nano))


def exact(schema: pa.Schema, batch: pa.RecordBatch, in_nanoseconds: pa.RecordBatch) -> pa.RecordBatch:
    """Return a batch that was read in microseconds with the schema's units. Raise DataError if that changes a value."""
    for name, nano in zip(in_nanoseconds.schema.names, in_nanoseconds.columns, strict=True):
        micro = batch[name]
        pairs = zip(leaf_types(schema.field(name).type), leaf_types(micro.type), strict=True)
        is_finer = any(pa.types.is_timestamp(leaf) and leaf.unit != twin.unit for (_, leaf), (_, twin) in pairs)
        _check_unit(micro, nano, "ns" if is_finer else "us", name)
        batch = batch.set_column(batch.schema.get_field_index(name), name, nano if is_finer else micro)
    return batch


def _check_unit(micro: pa.Array, nano: pa.Array, unit: str, name: str) -> None:
    if unit == "us" and has_nanoseconds(micro, nano):
        cause = "an INT96 timestamp has nanoseconds, where the start of the file promised microseconds"
        hint = "Save the file again with pyarrow, which then stores nanoseconds, or leave the column out with --drop."
        raise DataError(cause, hint=hint, column=name)
    if unit == "ns" and any((np.abs(coarse) > MOST_MICROSECONDS).any() for coarse, _ in _times(micro, nano)):
        cause = "its INT96 timestamps have both nanoseconds and years outside 1677 to 2262, which no Arrow type holds"
        hint = "Save it again after reading it with pyarrow's coerce_int96_timestamp_unit='us', or --drop the column."
        raise DataError(cause, hint=hint, column=name)


def _times(micro: pa.Array, nano: pa.Array) -> Iterator[tuple[HostArray, HostArray]]:
    for coarse, fine in zip(leaf_arrays(micro), leaf_arrays(nano), strict=True):
        if coarse.type != fine.type and pa.types.is_timestamp(coarse.type):
            nulls = buffers.null_mask(coarse)
            present = slice(None) if nulls is None else ~nulls
            yield buffers.flat_values(coarse, np.int64)[present], buffers.flat_values(fine, np.int64)[present]


def _is_from_spark(metadata: dict[bytes, bytes]) -> bool:
    return any(key.startswith(SPARK_KEY) for key in metadata)
