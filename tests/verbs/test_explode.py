"""explode, beyond the random chains of test_reference.py."""

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain, Ragged
from tests.verbs.files import counts, ragged, refusal, report, result, write

CELLS = {
    "text": pa.array(["a", None, "", "né"]),
    "struct": pa.array([{"a": 1, "b": "x"}, None, {"a": None, "b": "y"}, {"a": 4, "b": None}]),
    "list": pa.array([[1], None, [], [2, None]]),
    "tensor": pa.array([[1, 2], None, [3, None], [5, 6]], pa.list_(pa.int16(), 2)),
    "whole tensor": pa.array([[[1, 2]], [[3, 4]], [[5, 6]], [[7, 8]]], pa.list_(pa.list_(pa.float32(), 2), 1)),
    "tensor of text": pa.array([["a", "b"], ["c", None], None, ["d", ""]], pa.list_(pa.string(), 2)),
    "time": pa.array([1, None, 3, 4], pa.timestamp("us", "UTC")),
    "bool": pa.array([True, False, None, True]),
}


@pytest.mark.parametrize("chunk_rows", [1, 100])
@pytest.mark.parametrize("kind", CELLS)
def test_cells_of_any_type_become_rows(cli, kind, chunk_rows):
    table = {"x": ragged([3, 0, 1], CELLS[kind]), "n": ragged([3, 0, 1]), "id": ["p", "q", "r"]}
    got = result(cli, f"explode --chunk-rows {chunk_rows}", table)
    assert got["x"].combine_chunks().equals(CELLS[kind])
    assert got.drop_columns("x").to_pydict() == {"n": [0, 1, 2, 3], "id": ["p", "p", "p", "r"]}


def test_lists_of_lists_explode_twice(cli):
    assert result(cli, "explode then explode", {"x": [[[1, 2], []], None, [[3]]]})["x"].to_pylist() == [1, 2, 3]


def test_a_row_without_cells_is_counted_with_what_it_held(host_cli):
    result(host_cli, "explode -c x", {"x": [[1, 2, 3], [], None], "y": [[1], [2, 3], [4]]})
    assert (report()["steps"][0]["rows_removed"], report()["steps"][0]["rows_repeated"]) == (2, 2)
    assert (counts("x"), counts("y"), report()["dropped"]) == ((3, 3, 0), (4, 3, 3), {"y": 0.75})


def test_unequal_lengths_are_refused(cli):
    message = refusal(cli, "explode", {"x": [[1], [2, 3]], "y": [[1], [2]]}, 3)
    assert "in.arrow, row 1, column 'y', step 1 (explode): the row has 1 cells, but 2 in 'x'" in message


def test_a_later_error_names_the_source_row(cli):
    message = refusal(cli, "explode then cast -c x --to uint8 --chunk-rows 2", {"x": [[1, 2, 3], [], [4, 500]]}, 3)
    assert "in.arrow, row 2, column 'x'" in message


def test_a_giant_row_beside_a_wide_column_comes_in_small_chunks(host_cli):
    sizes = []

    class Sizes:
        description = "sizes"

        def write(self, chunks, resources):
            sizes.extend((chunk.rows, chunk.nbytes) for chunk in chunks)
            return 0

    table = {"x": ragged([5000]), "text": ["w" * 10_000], "wide": ragged([2500])}
    Chain.parse("explode -c x").run(write(table), lambda _: Sizes(), memory="16M")
    assert sum(rows for rows, _ in sizes) == 5000
    assert max(size for _, size in sizes) < 2 << 20


def test_arrays_in_memory():
    frames = Ragged(np.arange(6.0).reshape(3, 2), np.array([2, 0, 1]))
    got = Chain.parse("explode")({"frames": frames, "id": np.array([7, 8, 9])})
    assert (got["frames"].tolist(), got["id"].tolist()) == ([[0, 1], [2, 3], [4, 5]], [7, 7, 9])
    assert len(Chain.parse("explode")(Ragged(np.arange(0), np.array([0, 0])))) == 0


def test_it_undoes_group(cli):
    log = pa.table({"user": [1, 1, 2, 3], **CELLS})
    assert result(cli, "group --by user then explode", log).equals(log)
