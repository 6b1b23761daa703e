"""--recipe reads a chain from a text file, however an editor saved it."""

from pathlib import Path

import pytest

from seqtool import Chain, UsageError
from tests.verbs.files import refusal, result

RECIPE = """\
# Keep the newest événements
-c x,y

slice --last 2   # of each row
pad --to 3 --side left --fill 0 \\
    --mask-as "is #real"
"""
TABLE = {"x": [[1, 2, 3]], "y": [[4, 5, 6]]}
EXPECTED = {"x": [[0, 2, 3]], "y": [[0, 5, 6]], "is #real": [[0, 1, 1]]}


def chain_of(text):
    Path("recipe.txt").write_bytes(text.encode() if isinstance(text, str) else text)
    return str(Chain.from_recipe("recipe.txt"))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \t\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_encodings_and_line_ends(host_cli, encoding, line_end):
    Path("recipe.txt").write_bytes(RECIPE.replace("\n", line_end).encode(encoding))
    assert result(host_cli, "--recipe recipe.txt", TABLE).to_pydict() == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "slice --last 2\nreverse",
        "slice --last 2 then reverse\n",
        "slice --last 2 then\nreverse\n",
        "slice --last 2\n  then reverse\n",
        "slice --last 2 \\\n  then reverse \\\n",
        "slice --last 2 # it's the newest \\\nreverse\n",
        "slice \\\n  # the newest\n  --last 2\nreverse\n",
    ],
)
def test_ways_to_write_two_steps(host_cli, text):
    assert chain_of(text) == "slice --last 2 then reverse"


def test_steps_on_the_command_line_follow_the_recipe(host_cli):
    Path("recipe.txt").write_text("slice --first 2\n")
    assert result(host_cli, "--recipe recipe.txt -c x reverse --keep x", TABLE).to_pydict() == {"x": [[2, 1]]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reverse\n\nslise --last 2\n", "recipe.txt, line 3: there is no verb 'slise'"),
        ("reverse\npad --to many\n", "recipe.txt, line 2: --to takes"),
        ("pad --mask-as 'open\n", "line 1: cannot split"),
        ("reverse in.parquet\n", "'in.parquet' is no option of a step"),
        ("reverse -o out.parquet\n", "-o belongs on the command line"),
        ("reverse\n--keep x\n", "line 2: --keep belongs on the command line"),
        ("seqtool reverse\n", "line 1: a recipe holds only steps"),
        ("pad \u2013to 4\n", "has U+2013 (en dash)"),
        ("pad --to\u00a04\n", "has U+00A0 (no-break space)"),
        ("pad --to 4 --mask-as \u201cmask\u201d\n", "has U+201C (left double quotation mark)"),
        ("# nothing\n", "has no step"),
        ("-c x\n", "has no step"),
        ("reverse # caf\xe9".encode("latin-1"), "byte 13 of the recipe is not UTF-8"),
        (b"PAR1\0\0", "is not text"),
    ],
)
def test_mistakes_name_their_line(host_cli, text, message):
    with pytest.raises(UsageError) as raised:
        chain_of(text)
    assert message in str(raised.value)


def test_quoted_text_stays_as_it_is(host_cli):
    assert chain_of("pad --bos '\u201c\u00a0' # \u2013 opens\n") == "pad --bos '\u201c\u00a0'"


def test_a_recipe_that_is_missing(host_cli):
    assert "missing.txt: the recipe does not exist" in refusal(host_cli, "--recipe missing.txt", TABLE, 2)
