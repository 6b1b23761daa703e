"""The typing rules for timestamps, dates, times of day and durations. Plain numbers go on to those of typing.py.

A time is held as a count of its unit. Two times are brought to the finer unit before they meet, and a number that meets
a time counts in that time's unit.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from seqtool.data.types import ColumnType
from seqtool.errors import UsageError
from seqtool.expression import typing as rules
from seqtool.expression.tree import FLOAT64, INT64, Node

_DAY = 86_400 * 10**9
_NANOSECONDS = {"D": _DAY, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_AS_NUMBER = "int64(t) gives a time as a number of its unit."


def arithmetic(op: str, left: Node, right: Node) -> Node:
    if left.time is not None and right.time is not None:
        return _of_two_times(op, left, right)
    time, number = (right, left) if left.time is None else (left, right)
    if time.time is None:
        return rules.arithmetic(op, left, right)
    scales_duration = _is_duration(time.time) and number.dtype.kind != "f" and (op == "*" or time is left)
    if op == "/" or not (op in ("+", "-") or scales_duration):
        return rules.arithmetic(op, left, right)
    counts = rules.arithmetic(op, _whole(left, time.time), _whole(right, time.time))
    return as_difference(counts, time.time) if op == "-" and time is right else _as_time(counts, time.time)


def sign_operation(op: str, node: Node) -> Node:
    result = rules.sign_operation(op, node)
    return _as_time(result, node.time) if node.time is not None and _is_duration(node.time) else result


def comparison(op: str, left: Node, right: Node) -> Node:
    if left.time is not None and right.time is not None:
        _, left, right = _aligned(left, right)
    return rules.comparison(op, left, right)


def where(test: Node, chosen: Node, other: Node) -> Node:
    return either(partial(rules.where, test), chosen, other)


def either(rule: Callable[[Node, Node], Node], left: Node, right: Node) -> Node:
    """Type an operation whose result is one of its two operands."""
    kind, left, right = _aligned(left, right)
    return _as_time(rule(left, right), kind)


def random_integer(draw: str, low: Node, high: Node, *position: Node) -> Node:
    kind, low, high = _aligned(low, high)
    return _as_time(rules.random_integer(draw, low, high, *position), kind)


def total(node: Node) -> Node:
    result = rules.reduction("sum", node, INT64)
    return _as_time(result, node.time) if node.time is not None and _is_duration(node.time) else result


def running_total(node: Node) -> Node:
    result = rules.scan("cumsum", node, INT64)
    return _as_time(result, node.time) if node.time is not None and _is_duration(node.time) else result


def forward_fill(node: Node) -> Node:
    result = rules.scan("ffill", node)
    result.time = node.time
    return result


def extreme(name: str, node: Node) -> Node:
    return _as_time(rules.reduction(name, node), node.time)


def mean(node: Node) -> Node:
    result = rules.reduction("mean", node, FLOAT64)
    if node.time is None:
        return result
    # Counted from the earliest, since float64 cannot hold a date in nanoseconds.
    counts = rules.cast(node, INT64)
    earliest = rules.reduction("min", counts)
    offset = mean(rules.arithmetic("-", counts, earliest))
    step = rules.literal(_DAY // 10**6 if node.time == pa.date64() else 1)
    steps = rules.cast(rules.arithmetic("//", offset, step), INT64)
    return _as_time(rules.arithmetic("+", earliest, rules.arithmetic("*", steps, step)), node.time)


def as_before_parquet(node: Node) -> Node:
    """Return a column in the seconds, or as the date64, that it was computed in. Parquet has neither."""
    kind = node.time
    if kind == pa.date32():
        return _as_time(_in_unit(node, "ms"), pa.date64())
    if kind is None or not (pa.types.is_timestamp(kind) or pa.types.is_time(kind)) or kind.unit != "ms":
        return node
    counts, second = rules.cast(node, INT64), rules.literal(1000)
    is_whole = rules.comparison("==", rules.arithmetic("%", counts, second), rules.literal(0))
    cause = "the file's metadata says that this time counts whole seconds, but it is {} ms"
    hint = "Another program has changed the column. Save the file without the metadata key seqtool.expressions."
    return _as_time(rules.arithmetic("//", _checked(counts, is_whole, cause, hint), second), _with_unit(kind, "s"))


def _of_two_times(op: str, left: Node, right: Node) -> Node:
    first, second = left.time, right.time
    if _is_duration(first) == _is_duration(second):
        kind, left, right = _aligned(left, right)
        if op == "-":
            return as_difference(rules.arithmetic(op, left, right), kind)
        if _is_duration(kind) and op != "*":
            counts = rules.arithmetic(op, left, right)
            return _as_time(counts, kind) if op in ("+", "%") else counts
    elif op == "+" or (op != "*" and _is_duration(second)):
        unit = _finer_unit(first, second)
        counts = rules.arithmetic(op, _in_unit(left, unit), _in_unit(right, unit))
        if op in ("+", "-"):
            return _as_time(counts, _with_unit(second if _is_duration(first) else first, unit))
        return _as_time(counts, pa.duration(unit)) if op == "%" else counts
    raise UsageError(f"{first} {op} {second} has no meaning", hint=_AS_NUMBER)


def _aligned(left: Node, right: Node) -> tuple[pa.DataType | None, Node, Node]:
    """Return the type that holds both, and each as a count of its unit. Plain numbers stay as they are."""
    first, second = left.time, right.time
    if first is None and second is None:
        return None, left, right
    if first is None or second is None or first == second:
        kind = second if first is None else first
        return kind, _whole(left, kind), _whole(right, kind)
    if _family(first) != _family(second):
        raise UsageError(
            f"{_family(first)} ({first}) and {_family(second)} ({second}) do not go together", hint=_AS_NUMBER
        )
    unit = _finer_unit(first, second)
    are_dates = pa.types.is_date(first) and pa.types.is_date(second)
    return pa.date64() if are_dates else _with_unit(first, unit), _in_unit(left, unit), _in_unit(right, unit)


def _whole(node: Node, time: pa.DataType) -> Node:
    """Return a time's count, or a number that meets that time, as int64."""
    if node.dtype.kind == "f" and not (node.number is not None and float(node.number).is_integer()):
        hint = f"Round it down, as in int64(floor(x)). Or compute with numbers: {_AS_NUMBER}"
        raise UsageError(f"{time} counts in whole units, and meets a {node.dtype} here", hint=hint)
    return rules.cast(node, INT64)


def _in_unit(node: Node, unit: str) -> Node:
    factor = _NANOSECONDS[_unit(node.time)] // _NANOSECONDS[unit]
    counts = rules.cast(node, INT64)
    return counts if factor == 1 else rules.arithmetic("*", counts, rules.literal(factor))


def as_difference(counts: Node, kind: pa.DataType) -> Node:
    """Type a difference of times as a duration, or for dates as a plain number: Arrow has no duration in days."""
    return rules.cast(counts, np.dtype("i4")) if _unit(kind) == "D" else _as_time(counts, pa.duration(_unit(kind)))


def _as_time(counts: Node, kind: pa.DataType | None) -> Node:
    if kind is None:
        return counts
    if pa.types.is_time(kind):
        day = rules.literal(_DAY // _NANOSECONDS[kind.unit])
        is_valid = rules.logic(
            "and", rules.comparison(">=", counts, rules.literal(0)), rules.comparison("<", counts, day)
        )
        counts = _checked(counts, is_valid, f"{{}} {kind.unit} after midnight is no time of day")
    elif kind == pa.date64():
        is_valid = rules.comparison("==", rules.arithmetic("%", counts, rules.literal(_DAY // 10**6)), rules.literal(0))
        counts = _checked(counts, is_valid, "date64 counts whole days in ms, and {} is not one")
    dtype = ColumnType(kind).dtype
    return Node("cast", dtype, counts, time=kind)


def _checked(counts: Node, is_valid: Node, cause: str, hint: str = _AS_NUMBER) -> Node:
    return Node("checked", counts.dtype, counts, is_valid, value=(cause, hint))


def _is_duration(kind: pa.DataType) -> bool:
    return bool(pa.types.is_duration(kind))


def _family(kind: pa.DataType) -> str:
    """Name a time's family. Only times of one family can be compared."""
    if _is_duration(kind):
        return "a duration"
    if pa.types.is_time(kind):
        return "a time of day"
    return "a time with a zone" if pa.types.is_timestamp(kind) and kind.tz else "a time without a zone"


def _unit(kind: pa.DataType) -> str:
    if pa.types.is_date(kind):
        return "D" if kind == pa.date32() else "ms"
    return str(kind.unit)


def _finer_unit(first: pa.DataType, second: pa.DataType) -> str:
    return min(_unit(first), _unit(second), key=_NANOSECONDS.__getitem__)


def _with_unit(kind: pa.DataType, unit: str) -> pa.DataType:
    """Return the type in another unit. A date becomes the timestamp of its midnight."""
    if _is_duration(kind):
        return pa.duration(unit)
    if pa.types.is_time(kind):
        return pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit)
    return pa.timestamp(unit, None if pa.types.is_date(kind) else kind.tz)
