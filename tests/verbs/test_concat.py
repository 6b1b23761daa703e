import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from tests.verbs.files import counts, ragged, refusal, result


def test_a_column_may_come_twice(cli):
    table = {"a": [["x", None], []], "sep": [["|"], ["/"]], "b": [["y"], ["z"]]}
    joined = result(cli, "concat -c a,sep,b,sep --as all --keep all", table)
    assert joined.to_pydict() == {"all": [["x", None, "|", "y", "|"], ["/", "z", "/"]]}


def test_fixed_lengths_add_up(host_cli):
    table = {"a": pa.array([[1, 2]], pa.list_(pa.int8(), 2)), "b": pa.array([[3]], pa.list_(pa.int8(), 1))}
    assert result(host_cli, "concat -c a,b --as ab", table)["ab"].type == pa.list_(pa.int8(), 3)


def test_cells_beside_a_null_row_count_as_dropped(host_cli):
    assert result(host_cli, "concat -c a,b --as c", {"a": [[1], None], "b": [[2], [3, 4]]})["c"].to_pylist() == [
        [1, 2],
        None,
    ]
    assert counts("c") == (4, 2, 2)


def test_types_are_never_widened(host_cli):
    table = {"a": pa.array([[1]], pa.list_(pa.int32())), "b": [[2]]}
    assert "cast -c a --to int64" in refusal(host_cli, "concat -c a,b --as ab", table, 2)
    assert "--as is required" in refusal(host_cli, "concat -c a,a", table, 2)


@pytest.mark.parametrize("width", [1, 3, 20, 160])
@pytest.mark.parametrize("most_grains", [None, 100], ids=["in place", "stacked"])
def test_cells_of_any_size(cli, monkeypatch, width, most_grains):
    """The columns do not lie a whole number of cells apart."""
    if most_grains:
        monkeypatch.setattr("seqtool.compute.join.MAX_ROW_CELLS", most_grains)
    random, table = np.random.default_rng(0), {}
    for name, longest in {"a": 5, "none": 1, "b": 40}.items():
        lengths = random.integers(0, longest, 70)
        numbers = random.random(lengths.sum() * width, np.float32)
        cells = pa.FixedSizeListArray.from_arrays(pa.array(numbers, mask=numbers < 0.1 * (name == "a")), width)
        table[name] = ragged(lengths, cells)
    joined = result(cli, "concat -c a,none,b,a --as all", table)["all"].to_pylist()
    assert joined == [a + b + a for a, b in zip(table["a"].to_pylist(), table["b"].to_pylist(), strict=True)]


def test_nothing_is_read_between_the_columns():
    """Each column ends at a page that cannot be read. The process would die, so it is one of its own."""
    code = """
import ctypes, mmap
import numpy as np
from seqtool import Chain, Ragged
page = mmap.PAGESIZE
memory = np.frombuffer(mmap.mmap(-1, 4 * page), np.uint8)
for fence in (1, 3):
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence * page), page, 0) == 0
a, b = (Ragged(memory[at * page :][:page], np.full(page // 4, 4)) for at in (0, 2))
a.values[:], b.values[:] = 1, 2
assert Chain.parse("concat -c a,b,b --as c")({"a": a, "b": b})["c"].values.tolist() == ([1] * 4 + [2] * 8) * (page // 4)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
