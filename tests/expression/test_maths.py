"""The elementwise functions against long double, over each type's whole range, and alike on both devices."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain
from seqtool.errors import DataError, UsageError
from tests.conftest import on_gpus

ROUNDED = ("exp", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "tanh", "arctan2", "hypot")
OF_TWO = ("arctan2", "hypot", "power")
FLOATS = ("float16", "float32", "float64")
# The float64 that lies closest to a multiple of pi / 2, and such a float32.
NEAR_A_QUARTER_TURN = (6381956970095103 * 2.0**797, 16367173 * 2.0**72)
needs_long_double = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is no wider here")


def call(name):
    return "x ** y" if name == "power" else f"{name}(x, y)" if name in OF_TWO else f"{name}(x)"


def computed(expression, device="cpu", **columns):
    return Chain.parse(f"set 'out={expression}'")(pa.table(columns), device=device)["out"].to_numpy()


@np.errstate(all="ignore")
def operands(dtype, count):
    """Return x and y: every pair of special values, any bits, and the ranges where results are neither 0 nor inf."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2, 3, 2**40, info.max, np.inf, np.nan]
    special = np.array([sign * float(size) for size in (*sizes, *NEAR_A_QUARTER_TURN) for sign in (1, -1)])
    any_bits = lambda: np.frombuffer(random.bytes(count * info.bits // 8), dtype)  # noqa: E731
    within = lambda size: random.uniform(-size, size, count)  # noqa: E731
    log_range = -np.log(float(info.smallest_subnormal)) + 2
    base, near_one = np.exp(within(1)).astype(dtype), (1 + within(1) * 2 ** -np.abs(within(info.nmant))).astype(dtype)
    pairs = [
        np.array(list(itertools.product(special, special))).T,
        (any_bits(), any_bits()),
        (any_bits(), within(1)),
        (within(1), within(1)),
        (within(10), np.round(within(20))),
        (within(log_range), within(log_range)),
        (within(1) * 2 ** within(60), within(1) * 2 ** within(60)),
        (np.round(2 ** np.abs(within(45))) * (np.pi / 2), within(3)),
        (within(9) * info.tiny, within(9) * info.tiny),
        (within(1) * info.max, within(1) * info.max),
        *((x, within(log_range) / np.log(x.astype(float))) for x in (base, near_one)),
    ]
    return {name: np.concatenate([pair[side].astype(dtype) for pair in pairs]) for side, name in enumerate("xy")}


@np.errstate(all="ignore")
def errors_in_ulp(name, dtype, count):
    columns = operands(dtype, count)
    result = computed(call(name), **columns)
    true = getattr(np, name)(*(columns[side].astype(np.longdouble) + -0.0 for side in "xy"[: 1 + (name in OF_TWO)]))
    nearest, info = true.astype(dtype), np.finfo(dtype)
    assert result.dtype == dtype
    np.testing.assert_array_equal(np.isnan(result), np.isnan(true))
    np.testing.assert_array_equal(np.signbit(result), np.signbit(nearest) & ~np.isnan(true))
    ulp = np.ldexp(np.longdouble(1), np.frexp(np.clip(np.abs(true), info.tiny, info.max))[1] - 1 - info.nmant)
    return np.where(np.isnan(true) | (np.isinf(result) & (result == nearest)), 0, np.abs(result - true) / ulp)


@needs_long_double
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", [*ROUNDED, "sqrt", "power"])
def test_within_two_ulp(name, dtype):
    assert errors_in_ulp(name, dtype, 5000).max() <= 2


@on_gpus
@pytest.mark.parametrize("dtype", FLOATS)
def test_the_devices_give_the_same_bits(device, dtype):
    columns = operands(dtype, 300)
    calls = [*map(call, (*ROUNDED, "sqrt", "power")), "round(x, 1)", "minimum(floor(x), ceil(y))", "sign(round(x))"]
    # float16 goes through the functions of float32.
    for text in calls[-5:] if dtype == "float16" else calls:
        assert computed(text, device, **columns).tobytes() == computed(text, **columns).tobytes(), text


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["floor", "ceil", "round", "sign", "isnan", "isfinite", "minimum", "maximum"])
@np.errstate(all="ignore")
def test_exact_functions_equal_numpy(name, dtype):
    columns = operands(dtype, 300)
    names = "xy" if name.endswith("imum") else "x"
    expected = getattr(np, name)(*map(columns.get, names))
    np.testing.assert_array_equal(computed(f"{name}({', '.join(names)})", **columns), expected, strict=True)


@np.errstate(all="ignore")
def test_every_float16_and_each_tie_between_two_is_rounded_as_by_numpy():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves[1:] + halves[:-1]) / 2
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf), [65519.9, np.inf, np.nan]])
    assert computed("float16(x)", x=x).tobytes() == x.astype(np.float16).tobytes()


@pytest.mark.parametrize(("dtype", "digits"), [("float32", 10), ("float64", 22)])
def test_results_that_the_type_holds_are_exact(dtype, digits):
    tens, twos = np.arange(digits + 1), np.arange(-149, 128)
    powers = np.array([10**k for k in tens.tolist()], float).astype(dtype)
    assert computed("log10(x)", x=powers).tolist() == tens.tolist()
    assert computed("10 ** x", x=tens.astype(dtype)).tolist() == powers.tolist()
    assert computed("log2(2 ** x)", x=twos.astype(dtype)).tolist() == twos.tolist()
    whole = np.arange(-250, 250)
    assert computed("x ** 3", x=whole.astype(dtype)).tolist() == (whole**3).tolist()
    assert computed("(x * x) ** 0.5", x=whole.astype(dtype)).tolist() == abs(whole).tolist()
    assert computed("hypot(3 * x, 4 * x)", x=whole.astype(dtype)).tolist() == abs(5 * whole).tolist()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_integer_powers_are_exact_or_refused(dtype):
    info = np.iinfo(dtype)
    for base, exponent in itertools.product(
        [info.min, -3, -2, -1, 0, 1, 2, 3, 11, info.max], [0, 1, 2, 7, 8, 63, 64, 127]
    ):
        if base < info.min:
            continue
        columns = {"x": np.array([base], dtype), "y": np.array([exponent], dtype)}
        if info.min <= base**exponent <= info.max:
            assert computed("x ** y", **columns).tolist() == [base**exponent]
        else:
            with pytest.raises(DataError, match=rf"{base} \*\* {exponent} does not fit {dtype}"):
                computed("x ** y", **columns)


def test_an_integer_to_a_negative_power(device):
    x = np.array([2, -4], np.int32)
    assert computed("x ** -1", device, x=x).tolist() == [0.5, -0.25]
    with pytest.raises(DataError, match=r"2 \*\* -4 is an integer to a negative power"):
        computed("2 ** x", device, x=x)
    with pytest.raises(UsageError, match="does not fit 64 bits"):
        computed("9 ** 9 ** 9", x=x)


@pytest.mark.parametrize(
    "part",
    ["sqrt(2)", "2 ** 3", "10 ** -3", "round(2.345, 2)", "floor(2.5)", "sign(-3)", "clip(7, 0, 2)", "2", "log(x)"],
)
@pytest.mark.parametrize("whole", ["x * {}", "x ** {}", "maximum(x, {})"])
def test_naming_a_part_changes_no_bit(part, whole):
    x = np.random.default_rng(0).uniform(0, 9, 2000).astype(np.float32)
    inline = computed(whole.format(f"({part})"), x=x)
    named = Chain.parse(f"set 'k={part}' then set 'out={whole.format('k')}'")({"x": x})["out"]
    assert inline.dtype == np.float32
    assert named.tobytes() == inline.tobytes()


def test_nulls_empty_rows_and_integers(device):
    table = pa.table({"x": pa.array([[4, None, 9], [], None], pa.list_(pa.int8()))})
    assert computed_list("clip(sqrt(x), 2.5, None)", table, device) == [[2.5, None, 3.0], [], None]
    assert computed_list("floor(x) ** 2 + sign(x)", table, device) == [[17, None, 82], [], None]


def test_powers_of_literals_are_literals():
    assert computed("x * (2**63 - 1) + -(2**63)", x=np.array([1])).tolist() == [-1]


def test_round_to_digits():
    x = np.array([2.345, -0.125, 1e300, 0.1 + 0.2, np.inf])
    assert computed("round(x, 2)", x=x).tolist() == [2.35, -0.12, 1e300, 0.3, np.inf]


def computed_list(expression, table, device="cpu"):
    return Chain.parse(f"set 'out={expression}'")(table, device=device)["out"].to_pylist()
