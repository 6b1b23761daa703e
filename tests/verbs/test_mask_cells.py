import pyarrow as pa
import pytest

from tests.verbs.files import refusal, result

PAIRS = pa.array([[[1, 2], None, [5, None], [7, 8]], None, [[9, 10]]], pa.list_(pa.list_(pa.int16(), 2)))


@pytest.mark.parametrize(("fill", "cell"), [("0", [0, 0]), ("'[3, null]'", [3, None]), ("null", None)])
def test_a_condition_on_cells_overwrites_tensors_whole(cli, fill, cell):
    table = {"x": PAIRS, "y": [[1, 1, None, 0], None, [1]]}
    masked = result(cli, f"mask -c x --where 'y == 1' --fill {fill}", table)
    assert masked["x"].to_pylist() == [[cell, cell, [5, None], [7, 8]], None, [cell]]


def test_the_condition_must_be_aligned(host_cli):
    assert "row 2" in refusal(host_cli, "mask -c x --where 'y == 1'", {"x": PAIRS, "y": [[1] * 4, [], []]}, 3)
