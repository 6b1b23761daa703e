"""Each hint for another language's syntax works when it is followed."""

import re

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain
from seqtool.errors import UsageError

X = np.array([1, 2, 4])
TABLE = pa.table({"x": [X], "n": [2]})
MEANINGS = {
    "(x > 1) & (x < 4)": (X > 1) & (X < 4),
    "x > 1 & x < 4": (X > 1) & (X < 4),
    "(x > 2) | ~(x > 1) & (n == 2)": (X > 2) | ~(X > 1),
    "~(x > 1)": X <= 1,
    "x > 1 && x != 4 || !(n > 1)": (X > 1) & (X != 4),
    "x > 1 AND NOT x > 2": X == 2,
    "x ^ 2": X**2,
    "1 + 3 * x ^ 2 - 1": 3 * X**2,
    "x & 1": X & 1,
    "x << 2": X << 2,
    "x >> n": X >> 2,
    "np.log(x)": np.log(X),
    "np.sqrt(np.abs(x - x.mean()))": np.sqrt(np.abs(X - X.mean())),
    "math.atan2(x, n)": np.arctan2(X, 2),
    "torch.clamp(x, 2, 3)": X.clip(2, 3),
    "x.clip(min=2)": X.clip(min=2),
    "np.clip(x, a_min=None, a_max=3)": X.clip(max=3),
    "round(x / 3, decimals=1)": np.round(X / 3, 1),
    "x.mean()": X.mean(),
    "(x + 1).std()": X.std(),
    "np.mean(x, axis=1)": X.mean(),
    "sum(x, axis=-1)": X.sum(),
    "x.astype(np.float32)": X,
    "np.pi": np.pi,
    "x if x > 1 else 0": np.where(X > 1, X, 0),
    "pow(x + 1, 2)": (X + 1) ** 2,
    "np.square(x)": X**2,
    "sigmoid(x)": 1 / (1 + np.exp(-X)),
    "relu(x - 2)": np.maximum(X - 2, 0),
    "isinf(x / 2)": np.isinf(X),
    "x.fillna(0)": X,
    "x.isna()": X < 0,
    "ln(x)": np.log(X),
}


def value_of(expression):
    return Chain.parse(["set", f"y={expression}"])(TABLE)["y"][0].as_py()


def hint_for(expression):
    with pytest.raises(UsageError) as caught:
        value_of(expression)
    return caught.value.hint


@pytest.mark.parametrize("expression", MEANINGS)
def test_the_suggested_expression_gives_what_was_meant(expression):
    suggested = re.search(r"[Ww]rite `(.*?)`", hint_for(expression))[1]
    np.testing.assert_allclose(value_of(suggested), MEANINGS[expression], rtol=1e-15)


def test_the_xor_of_bools():
    assert value_of(re.search(r"bools, write `(.*?)`", hint_for("(x > 1) ^ (x > 2)"))[1]) == [False, True, False]


@pytest.mark.parametrize(
    ("expression", "expected"), [("x[1:]", [2, 4]), ("x[:-1]", [1, 2]), ("x[::-1]", [4, 2, 1]), ("x[x > 1]", [2, 4])]
)
def test_the_suggested_step_gives_what_was_meant(expression, expected):
    step = re.search(r"step `(.*?)`", hint_for(expression))[1]
    assert Chain.parse(step)(TABLE)["x"][0].as_py() == expected


@pytest.mark.parametrize("expression", ["std(x, ddof=1)", "np.fft(x)", "x.median()", "pow(x)", "x[::2]", "x[:, 0]"])
def test_nothing_is_suggested_that_would_mean_something_else(expression):
    assert not re.search(r"[Ww]rite `", hint_for(expression))
