"""Numbers the distinct values of an array, and looks other values up among them, on the host."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.column import AnyColumn, ArrowColumn, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.types import ColumnType
from seqtool.devices.cpu import HOST

# What a table needs for each key if all are distinct, at the moment when it grows: old and new slots, and two codes.
BYTES_PER_KEY = 72
_FEWEST_SLOTS = 256


class Keys(NamedTuple):
    """Flat values in which equal ones have equal bytes: all NaNs are one, and -0.0 is 0.0."""

    values: pa.Array
    nulls: HostArray | None = None

    @classmethod
    def of(cls, column: AnyColumn) -> "Keys":
        """Return the elements of a column on the host."""
        flat = as_column(column)
        kind, nulls = flat.type, flat.null_rows
        if kind.is_sequence:
            nulls = None if flat.nulls is None else flat.nulls.reshape(-1) != 0
        values = flat.values.reshape(-1)
        if kind.is_dictionary:
            known = pa.nulls(0, kind.element) if flat.dictionary is None else flat.dictionary
            return cls(known if isinstance(column, ArrowColumn) else buffers.take(known, values, nulls), nulls)
        if values.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                values = np.where(np.isnan(values), values.dtype.type("nan"), values + 0)
        return cls(buffers.flat_array(kind.element, values), nulls)

    @classmethod
    def joined(cls, parts: list["Keys"]) -> "Keys":
        if len(parts) == 1:
            return parts[0]
        values = pa.concat_arrays([part.values for part in parts])
        if all(part.nulls is None for part in parts):
            return cls(values)
        masks = [np.zeros(len(part.values), np.bool_) if part.nulls is None else part.nulls for part in parts]
        return cls(values, np.concatenate(masks))

    @property
    def are_words(self) -> bool:
        """Whether each has the same few bytes, so that a table tells them apart by their hashes alone."""
        kind = self.values.type
        return kind not in buffers.TEXTS and kind != pa.null() and kind.bit_width <= 64

    def take(self, places: HostArray) -> pa.Array:
        kind = ColumnType(self.values.type)
        if kind.is_dictionary:
            return buffers.take(self.values, places)
        return buffers.flat_array(kind.element, buffers.flat_values(self.values, kind.dtype).take(places))


def is_key_type(element: pa.DataType) -> bool:
    """Return whether values of this type can be `Keys`."""
    is_bytes = element in buffers.TEXTS or isinstance(element, pa.FixedSizeBinaryType)  # decimals too
    return is_bytes or element == pa.null() or ColumnType(element).is_computable


class KeyTable:
    """Gives each distinct key a code, from 1 in the order in which they first come. A null has the code 0."""

    def __init__(self, keys: Keys) -> None:
        self._slots = np.zeros((_FEWEST_SLOTS, 2), np.uint64)
        self.distinct = 0
        # `firsts` has where each distinct key first comes.
        self.codes, self.firsts = self.enter(keys)

    def enter(self, keys: Keys) -> tuple[HostArray, HostArray]:
        """Return the keys' codes, and where each new one first comes. Only keys that `are_words` may follow others."""
        count, known = len(keys.values), self.distinct
        self._known = _layout(keys.values)
        codes, firsts, progress = np.empty(count, np.int32), np.empty(count, np.int32), np.array([0, known], np.int64)
        while True:
            most = len(self._slots) * 3 // 4
            HOST.call("EnterKeys", *self._table, count, _mask(keys), most, known, codes, firsts, progress)
            if progress[0] == count:
                break
            old, self._slots = self._slots, np.zeros((2 * len(self._slots), 2), np.uint64)
            HOST.call("MoveSlots", len(old), old, self._slots, len(self._slots) - 1)
        self.distinct = int(progress[1])
        return codes, firsts[: self.distinct - known]

    def find(self, keys: Keys) -> HostArray:
        """Return the code of each of these keys of the same type, and 0 for an unknown one."""
        codes = np.empty(len(keys.values), np.int32)
        HOST.call("FindKeys", *self._table, *_layout(keys.values), len(codes), _mask(keys), codes)
        return codes

    @property
    def _table(self) -> tuple[HostArray | int | None, ...]:
        return *self._known, self._slots, len(self._slots) - 1


def _mask(keys: Keys) -> HostArray | None:
    return None if keys.nulls is None else np.ascontiguousarray(keys.nulls)


def _layout(values: pa.Array) -> tuple[HostArray, HostArray | None, int]:
    """Return the values' bytes, and either their offsets or their width."""
    kind = values.type
    if kind == pa.null():
        return np.empty(0, np.uint8), None, 0
    if kind == pa.bool_():
        return buffers.flat_values(values, np.bool_).view(np.uint8), None, 1
    data = np.frombuffer(values.buffers()[-1] or b"", np.uint8)
    if kind in buffers.TEXTS:
        return data, buffers.stored_offsets(values).astype(np.int64, copy=False), 0
    return data[values.offset * kind.byte_width :], None, kind.byte_width
