"""From a value as the user gives it to a cell of a column's type. What does not fit is refused, never bent."""

import math
import os
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.data.arrow_buffers import is_any_list, item_type
from seqtool.data.cell import Cell
from seqtool.data.column import HostArray
from seqtool.data.types import BFLOAT16, ColumnType, limits
from seqtool.errors import RunError, UsageError

_WORDS = {"null": None, "true": True, "false": False}

# A larger array is not held in memory, where --memory would not count it.
LOADED_BYTES = 32 << 20


def default_fill(kind: ColumnType) -> Cell:
    return Cell.full(kind, 0) if kind.is_numeric or kind.element is BFLOAT16 else Cell.null(kind)


def cell_of(value: Any, kind: ColumnType) -> Cell:
    """Make a cell of text from the command line, a Python value, or an array. One element fills a whole cell."""
    if isinstance(value, str) and value.startswith("@") and (value.endswith(".npy") or not kind.is_dictionary):
        value = load_array(value[1:])
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype == kind.dtype and value.shape == kind.cell_shape and kind.is_computable:
            return Cell(np.array(value, order="C"))
        value = value.tolist()
    elif isinstance(value, str):
        value = _parsed(value, kind)

    elements: list[Any] = []
    depths: list[int] = []
    _flatten(value, kind, 0, elements, depths)
    nulls = np.array(depths, np.uint8).reshape(kind.cell_shape)
    if kind.is_dictionary:
        indices = np.arange(len(elements), dtype=np.int64).reshape(kind.cell_shape)
        return Cell(indices, nulls, None if all(depths) else _dictionary(elements, kind.element))
    numbers = [0 if element is None else _number(element, kind) for element in elements]
    return Cell(np.array(numbers, kind.dtype).reshape(kind.cell_shape), nulls)


def load_array(given: str | HostArray) -> HostArray:
    """Return the array, or the .npy file, that an option gives: C-contiguous and in native byte order."""
    path = given if isinstance(given, str) else None
    try:
        array = np.asarray(given) if path is None else _one_version(path)
    except FileNotFoundError as error:
        raise UsageError(f"the file {path!r} does not exist") from error
    except OSError as error:
        raise RunError(f"cannot read it: {error.strerror or error}", path=path) from error
    except (ValueError, EOFError, MemoryError) as error:
        raise UsageError("it is not a whole .npy file of numbers", path=path) from error
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise UsageError("it is not an array of numbers or bools", path=path)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _one_version(path: str) -> Any:
    """Load a .npy file so that a later change to it has no effect. A large one is mapped from a private copy."""
    with open(path, "rb") as file:
        before = os.fstat(file.fileno())
        if before.st_size <= LOADED_BYTES:
            array = np.load(file, allow_pickle=False)
        else:
            import shutil
            import tempfile

            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(file, copy)
                copy.flush()
                array = np.load(f"/dev/fd/{copy.fileno()}", mmap_mode="r", allow_pickle=False)
        after = os.fstat(file.fileno())
    if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        raise RunError("it was changed while it was being read", hint="Run again once nothing writes to it.", path=path)
    return array


def _parsed(text: str, kind: ColumnType) -> Any:
    if text == "null":
        return None
    is_nested = pa.types.is_nested(kind.element)
    if not is_nested and not (text.lstrip().startswith("[") and (kind.cell_shape or not kind.is_dictionary)):
        return text
    import json

    try:
        # A fraction stays text, so that an integer type can judge it exactly.
        return json.loads(text, parse_float=float if kind.is_dictionary else str)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{text!r} is not valid JSON: {error}") from error


def _flatten(value: Any, kind: ColumnType, depth: int, elements: list[Any], depths: list[int]) -> None:
    shape = kind.cell_shape[depth:]
    is_list = isinstance(value, list | tuple)
    if value is None or (not is_list and (depth == 0 or not shape)) or (not shape and pa.types.is_nested(kind.element)):
        elements += [value] * math.prod(shape)
        depths += [depth + 1 if value is None else 0] * math.prod(shape)
    elif is_list and shape and len(value) == shape[0]:
        for entry in value:
            _flatten(entry, kind, depth + 1, elements, depths)
    else:
        wanted = f"the shape {list(kind.cell_shape)}" if kind.cell_shape else "one element"
        raise UsageError(f"the value does not match a cell, which has {wanted}")


def _number(value: Any, kind: ColumnType) -> int | float:
    from decimal import Decimal, InvalidOperation

    dtype = kind.dtype
    given: Any = _WORDS.get(value.lower(), value) if isinstance(value, str) else value
    try:
        exact = Decimal(given.item() if isinstance(given, np.generic) else given)
        rounded = float(exact)
    except (InvalidOperation, TypeError, ValueError) as error:
        raise UsageError(f"{value!r} is not a number") from error
    if kind.element is BFLOAT16:
        return _bfloat16_bits(rounded, value)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            if exact.is_finite() and np.isinf(dtype.type(rounded)):
                raise UsageError(f"{value} does not fit {dtype}, whose largest value is {np.finfo(dtype).max}")
        return rounded
    low, high = limits(dtype)
    if not exact.is_finite() or not low <= exact <= high or exact != int(exact):
        raise UsageError(f"{value} does not fit {dtype}, which holds whole numbers from {low} to {high}")
    return int(exact)


def _bfloat16_bits(number: float, given: Any) -> int:
    if math.isfinite(number):
        # Eight significant bits, and the exponents of float32.
        step = 2.0 ** (max(math.frexp(number)[1], -125) - 8)
        number = math.copysign(round(number / step) * step, number)
        if abs(number) >= 2.0**128:
            raise UsageError(f"{given} does not fit bfloat16")
    return int(np.float32(number).view(np.uint32)) >> 16


def _dictionary(elements: list[Any], element: pa.DataType) -> pa.Array:
    for entry in elements:
        _check_nested(entry, element)
    try:
        if pa.types.is_decimal(element):
            return pa.array([None if entry is None else str(entry) for entry in elements], pa.string()).cast(element)
        return pa.array(elements, element)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"the value does not fit {element}: {error}") from error


def _check_nested(value: Any, kind: pa.DataType) -> None:
    """Refuse what pyarrow would bend: it cuts off fractions, ignores unknown fields, and takes text for a list."""
    inner: list[tuple[Any, pa.DataType]] = []
    if isinstance(value, int | float | np.number) and ColumnType(kind).is_computable:
        _number(value, ColumnType(kind))
    elif isinstance(value, str | bytes) and pa.types.is_nested(kind):
        raise UsageError(f"the value does not fit {kind}: {value!r} is text")
    elif isinstance(value, dict) and pa.types.is_struct(kind):
        extra = value.keys() - set(kind.names)
        if extra:
            raise UsageError(f"{kind} has no field {min(extra)!r}")
        inner = [(value.get(field.name), field.type) for field in kind]
    elif isinstance(value, tuple) and pa.types.is_struct(kind):
        inner = [(entry, field.type) for entry, field in zip(value, kind, strict=False)]
    elif isinstance(value, dict) and pa.types.is_map(kind):
        inner = [(entry, item_type(kind)) for entry in value.items()]
    elif isinstance(value, list | tuple | np.ndarray) and (is_any_list(kind) or pa.types.is_map(kind)):
        inner = [(entry, item_type(kind)) for entry in value]
    for entry, entry_kind in inner:
        _check_nested(entry, entry_kind)
