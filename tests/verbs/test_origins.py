"""After any reordering, an error names the file and the row that the bad value was read from."""

import shlex

import numpy as np
import pyarrow as pa
import pytest

from tests.reference.rows import shuffled_rows
from tests.verbs.files import ragged, write

PAD = "pad -c x --to 300"


def three_files():
    """Row 17 of b.arrow is too long."""
    for name in "abc":
        lengths = np.full(1000, 200)
        if name == "b":
            lengths[17] = 301
        write({"x": ragged(lengths), "id": np.arange(1000)}, f"{name}.arrow")
    return ["a.arrow", "b.arrow", "c.arrow"]


@pytest.mark.parametrize("options", ["", "--memory 1M --chunk-rows 300"])
@pytest.mark.parametrize(
    "line",
    [
        f"shuffle then {PAD}",
        f"filter --where 'id % 2 == 1' then shuffle then filter --where 'id > 3' then shuffle then {PAD}",
        f"roll --axis 0 --by 1234 -c x,id then {PAD}",
        f"roll --axis 0 --by -5 -c x then {PAD}",
        f"roll --axis 0 --by 7 -c id then {PAD}",
        f"roll --axis flat --by 999 -c x then {PAD}",
        "roll --axis 0 --by 7 -c x --as y then set 'z=y+1' then pad -c z --to 300",
        f"roll --axis 0 --by 7 -c x then shuffle then roll --axis 0 --by 1500 -c x then {PAD}",
        "roll --axis 0 --by 7 -c x then pack -c x --to 300 --strategy best-fit --keep x",
    ],
)
def test_from_a_step(host_cli, line, options):
    done = host_cli(*shlex.split(f"{line} {options}"), *three_files(), "-o", "out.arrow", status=3)
    assert "b.arrow, row 17," in done.stderr


@pytest.mark.parametrize("line", ["shuffle", "roll --axis 0 --by 99 -c x"])
def test_from_an_array_writer(host_cli, line):
    for name, last in (("a", 1), ("b", None), ("c", 1)):
        write({"x": pa.array([1] * 40 + [last]), "id": np.arange(41)}, f"{name}.arrow")
    done = host_cli(*line.split(), "a.arrow", "b.arrow", "c.arrow", "-o", "out.npz", status=3)
    assert "b.arrow, row 40, column 'x'" in done.stderr


def test_from_the_json_writer(host_cli):
    """No row has a text in this time zone, so the first to be written is refused."""
    for name in "ab":
        write({"x": pa.array(range(41), pa.timestamp("s", "No/Where"))}, f"{name}.arrow")
    done = host_cli("shuffle", "a.arrow", "b.arrow", "-o", "out.jsonl", status=3)
    file, row = divmod(shuffled_rows(82)[0], 41)
    assert f"{'ab'[file]}.arrow, row {row}, column 'x'" in done.stderr
