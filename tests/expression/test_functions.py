"""Every entry of the function table is documented, and has a definition to be compared with."""

import random
import re
from pathlib import Path

import pyarrow as pa
import pytest

from seqtool import Chain
from seqtool.errors import UsageError
from seqtool.expression.functions import DRAWS, FUNCTIONS
from tests.expression.test_maths import ROUNDED
from tests.reference.expressions import random_expression
from tests.reference.table import Col

DOCS = Path(__file__).resolve().parents[2] / "docs" / "expressions.md"


def called_in(text):
    return set(re.findall(r"(\w+)\(", text))


def test_the_syntax_table_lists_exactly_the_functions():
    table = DOCS.read_text().split("| Syntax |")[1].split("\n\n")[0]
    assert called_in(" ".join(row.split(" | ")[0] for row in table.splitlines())) == {"col", *FUNCTIONS}


def test_the_reference_calls_every_function():
    """Random numbers have no definition of their values: tests/verbs/test_random.py checks their distributions.

    The functions whose results are rounded are compared with a wider type, in test_maths.py and test_along_rows.py.
    """
    table = {"x": Col([[1, 2], []], "int32", ()), "n": Col([3, 4], "int8")}
    chance = random.Random(0)
    texts = [random_expression(chance, table, wants_bool=count % 2).text for count in range(1500)]
    assert called_in(" ".join(texts)) == FUNCTIONS.keys() - {*DRAWS, *ROUNDED, "std", "var", "load"}


def refusal_of(expression):
    with pytest.raises(UsageError) as caught:
        Chain.parse(f"set 'y={expression}'")(pa.table({"x": [[1]]}))
    return caught.value


def test_an_unknown_function_is_answered_with_the_table():
    hint = refusal_of("maen(x)").hint
    assert "'mean'" in hint
    assert hint.endswith(f"There are: col, {', '.join(FUNCTIONS)}.")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_too_many_arguments_are_refused(name):
    wanted = len(FUNCTIONS[name].parameters)
    assert refusal_of(f"{name}({'x, ' * (wanted + 2)})").cause.startswith(f"{name}() takes {wanted} argument")
