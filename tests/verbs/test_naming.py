"""Giving a part of an expression a name never changes its value."""

import shlex
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

from tests.verbs.files import read, refusal, result, write

FRAMES = pa.list_(pa.list_(pa.float32(), 2))
TABLE = {
    "x": pa.array([[[1, 10], [3, 30]], [], None, [[None, 2], [None, 5], [None, 8]], [[7, -7]]], FRAMES),
    "g": pa.array([[[[1, 2], [3, row]]] * row for row in range(5)], pa.list_(pa.list_(pa.list_(pa.int16(), 2), 2))),
    "f": pa.array([0.1, 0.7, None, 3, 1e-3], pa.float32()),
    "h": np.array([0.1, 0.7, 2, 3, 1e-3], np.float16),
    "s": pa.array(range(5), pa.timestamp("s")),
    "clock": pa.array(range(5), pa.time32("s")),
    "day": pa.array([86_400_000] * 5, pa.date64()),
    "u": pa.array([1, 2, 3, 4, 5], pa.uint64()),
    "t": pa.array([[datetime(2020, 1, 1), datetime(2021, 1, 1)]] * 5, pa.list_(pa.timestamp("ms", "UTC"))),
}
SQUARE = {"x": pa.array([[[1, 10], [3, 30]]], FRAMES)}


@pytest.mark.parametrize(
    ("part", "whole"),
    [
        ("mean(x)", "x - {}"),
        ("max(x) - min(x)", "(x - min(x)) / {}"),
        ("mean(x)", "mean((x - {0}) * (x - {0}))"),
        ("sum(x)", "{} / len(x) - mean(x)"),
        ("min(x)", "where({0} is null, -1, {0})"),
        ("where(max(x) > 5, null, max(x))", "x + {}"),
        ("any(x > 5)", "where({}, x, 0)"),
        ("max(g)", "g - {}"),
        ("max(g)", "{} + sum(x)"),
        ("0.1", "f == {}"),
        ("0.1", "h * ({} * 3) + -{}"),
        ("3", "f / ({} / 7)"),
        ("1", "u - {}"),
        ("h * h", "{} + f"),
        ("f > 0.5", "{0} + {0}"),
        ("null", "where(f > 1, {}, t)"),
        ("min(t)", "t - {}"),
        ("t - min(t)", "max(t) + {}"),
        ("s + 1", "{} + 3600"),
        ("clock", "{} + 60"),
        ("day", "{} + 86400000"),
        ("1e3", "t + {}"),
    ],
)
@pytest.mark.parametrize("between", [None, "named.parquet", "named.arrows"])
def test_a_named_part_has_the_same_value(host_cli, part, whole, between):
    expected = result(host_cli, f"set 'y={whole.format(*[f'({part})'] * 2)}'", TABLE)["y"]
    first, second = ["set", f"m={part}", "then", "set", "n=m"], ["set", f"y={whole.format('n', 'n')}"]
    if between is None:
        host_cli(*first, "then", *second, "in.arrow", "-o", "out.arrow", "--chunk-rows", 2)
    else:
        host_cli(*first, "in.arrow", "-o", between)
        host_cli(*second, between, "-o", "out.arrow")
    got = read()["y"]
    assert (got.type, repr(got.to_pylist())) == (expected.type, repr(expected.to_pylist()))


def test_a_named_mean_spreads_over_the_frames(cli):
    got = result(cli, "set 'm=mean(x)' then set 'y=x-m'", {"x": TABLE["x"]})["y"].to_pylist()
    assert got == [[[-1, -10], [1, 10]], [], None, [[None, -3], [None, 0], [None, 3]], [[0, 0]]]


def test_a_null_in_some_elements_of_a_row_tensor_is_kept(host_cli):
    assert result(host_cli, "set 'y=where(max(x) > 5, null, max(x))'", SQUARE)["y"].to_pylist() == [[3, None]]


@pytest.mark.parametrize(
    ("steps", "name", "expected"),
    [
        ("cast -c m --to float64 then set 'x=x-m'", "x", [[-1, -10], [1, 10]]),
        ("mask --where 'x > m'", "x", [[1, 10], [0, 0]]),
        ("filter --where 'pos(x) > 0' then set 'x=x-m'", "x", [[1, 10]]),
        ("reverse then set 'x=x-m'", "x", [[1, 10], [-1, -10]]),
        ("set 'm=x' then set 'x=x-m'", "x", [[0, 0], [0, 0]]),
        ("set 'n=sum(m * m) + len(m)'", "n", 406),
        ("set 'm=where(pos(m) == 0, 0, m)' then set 'x=x-m'", "x", [[1, -10], [3, 10]]),
        ("mask -c m --where 'm > 5'", "m", [2, 0]),
        ("filter --where 'm > 5' --keep m", "m", [20]),
    ],
)
def test_steps_after_a_named_mean(host_cli, steps, name, expected):
    assert result(host_cli, f"set 'm=mean(x)' then {steps}", SQUARE)[name].to_pylist() == [expected]


def test_a_reduction_is_never_paired_with_the_wrong_axis(host_cli):
    assert "Name it first" in refusal(host_cli, "set 'm=max(x)' then set 'n=sum(m - mean(x))'", SQUARE, 2)


def test_empty_null_rows_leave_a_row_tensor_as_it_is(host_cli):
    host_cli("set", "m=mean(x)", write(SQUARE), "-o", "named.arrow")
    host_cli(*shlex.split("set y=x-m named.arrow --null-rows empty -o out.arrow"))
    assert read()["y"].to_pylist() == [[[-1, -10], [1, 10]]]


def test_a_named_number_is_read_from_its_column(host_cli):
    named = result(host_cli, "set k=1", {"x": [10]})
    changed = named.set_column(1, "k", pa.array([5]))
    assert result(host_cli, "set y=x+k", changed)["y"].to_pylist() == [15]
