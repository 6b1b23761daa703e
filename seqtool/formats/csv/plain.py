"""The short way for columns of plain numbers, in a block without quotes: kernels/cpu/csv.cpp."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from seqtool import _native
from seqtool.data.column import HostArray
from seqtool.data.types import DTYPES
from seqtool.devices.cpu import HOST
from seqtool.formats.csv.numbers import ANY_MARK, REAL, WHOLE

NO_NUMBER, FRACTION = _native.CSV_NO_NUMBER, _native.CSV_FRACTION
CLEAR_FRACTION, LONG = _native.CSV_CLEAR_FRACTION, _native.CSV_LONG
# The readings of a column, by its facts. With any other facts it takes the long way.
READINGS = {
    0: ANY_MARK,
    LONG: frozenset(WHOLE.values()),
    FRACTION | CLEAR_FRACTION: frozenset([REAL["."]]),
}
NUMBER_BYTES = b"0123456789.-"


def survey(text: bytes | memoryview, separator: bytes, columns: int) -> tuple[int, bytes] | None:
    """Return the count of rows and each column's facts, or None if a line is empty, or too short or long."""
    if text[-1:] != b"\n" or separator in NUMBER_BYTES:
        return None
    facts, rows = np.zeros(columns, np.int64), np.zeros(1, np.int64)
    HOST.call("CsvSurvey", np.frombuffer(text, np.uint8), len(text), ord(separator), columns, facts, rows)
    return None if rows[0] < 0 else (int(rows[0]), facts.astype(np.uint8).tobytes())


def plain_type(facts: int, kind: pa.DataType) -> pa.DataType | None:
    """Return the type in which `read_plain` can give a column that is to become `kind`, if there is one."""
    if pa.types.is_integer(kind) and facts in (0, LONG):
        return pa.int64()
    return pa.float64() if pa.types.is_floating(kind) and not facts & (NO_NUMBER | LONG) else None


def read_plain(
    text: bytes, separator: bytes, columns: int, rows: int, types: Mapping[int, pa.DataType]
) -> dict[int, HostArray]:
    """Convert these columns of a surveyed text, each to its `plain_type`."""
    if not types:
        return {}
    values = {column: np.empty(rows, DTYPES[kind]) for column, kind in types.items()}
    outputs, are_floats = np.zeros(columns, np.int64), np.zeros(columns, np.int64)
    for column, kind in types.items():
        outputs[column], are_floats[column] = HOST.address(values[column]), kind == pa.float64()
    data = np.frombuffer(text, np.uint8)
    HOST.call("CsvNumbers", data, len(text), ord(separator), columns, rows, outputs, are_floats)
    return values
