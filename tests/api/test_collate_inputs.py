"""Raggeds made of rows and offsets, their indexing, and what a collate function is given."""

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain, DataError, Ragged, UsageError
from tests.api.test_api import ON_GPU, Library, address, library  # noqa: F401

ROWS = [[1, 2, 3], [], [4], [5, 6]]
PAD = Chain.parse("pad --to longest")
PADDED = [[1, 2, 3], [0, 0, 0], [4, 0, 0], [5, 6, 0]]
on_torch = pytest.mark.parametrize("name", [pytest.param("torch:cpu", marks=pytest.mark.slow), ON_GPU[1]])


def test_rows_and_offsets_make_a_ragged(library):  # noqa: F811
    values = library.array([1, 2, 3, 4, 5, 6])
    by_offsets = Ragged.from_offsets(values, library.array([0, 3, 3, 4, 6]))
    assert address(by_offsets.values) == address(values)
    for ragged in (by_offsets, Ragged.from_rows(library.array(row) for row in ROWS)):
        assert len(ragged) == 4 and library.owns(ragged.values) and library.owns(ragged[0])
        assert [ragged[row].tolist() for row in range(-4, 4)] == ROWS * 2
        assert [row.tolist() for row in ragged] == ragged.tolist() == ROWS
        for rows in (slice(1, 3), slice(3, 1), slice(None, None, -2), slice(-1, 9), slice(9, None)):
            assert ragged[rows].tolist() == ROWS[rows]
        assert ragged[library.array([3, 0, -1], "int64")].tolist() == [[5, 6], [1, 2, 3], [5, 6]]
        assert ragged[[True, False, True, False]].tolist() == [[1, 2, 3], [4]]
        assert ragged[[]].tolist() == []
        for rows in (4, -5, [4]):
            with pytest.raises(IndexError):
                ragged[rows]


def test_lists_keep_their_numbers():
    assert Ragged.from_rows(ROWS).values.dtype == Ragged.from_rows([]).values.dtype == np.int64
    assert Ragged.from_rows([[], [[0.5, 1]], [[2, 3]]]).tolist() == [[], [[0.5, 1]], [[2, 3]]]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Ragged.from_offsets([1, 2, 3], [1, 3]), "from 1 to 3"),
        (lambda: Ragged.from_offsets([1, 2, 3], [0, 2]), "from 0 to 2"),
        (lambda: Ragged.from_offsets([1, 2, 3], np.array([0, 3, 2, 3], "u8")), "row 1: the offsets fall"),
        (lambda: Ragged.from_offsets([1, 2, 3], [0.0, 3.0]), "integers"),
        (lambda: Ragged.from_rows([np.ones(1, "i8"), np.ones(1, "f4")]), "row 1.*float32.*row 0.*int64"),
        (lambda: Ragged.from_rows([[[1, 2]], [[3]]]), "row 1.*shape"),
        (lambda: Ragged.from_rows([[1], None]), "row 1.*None"),
        (lambda: Ragged.from_rows([[1], [None]]), "row 1.*numbers"),
        (lambda: PAD([{"x": [1]}, {"y": [1]}]), "row 1.*keys"),
        (lambda: PAD([{"x": [1]}, {"x": 2}]), "row 1, column 'x'"),
        (lambda: PAD([{"x": [1], "n": 1}, {"x": [2], "n": None}]), "row 1, column 'n'"),
    ],
)
def test_rows_that_do_not_go_together_are_refused(make, cause):
    with pytest.raises((DataError, UsageError), match=cause):
        make()


def test_lists_of_arrays_and_of_dicts(library):  # noqa: F811
    arrays = [library.array(row) for row in ROWS]
    assert library.owns(PAD(arrays)) and PAD(arrays).tolist() == PAD(ROWS).tolist() == PADDED
    # The kind of the result never depends on a batch's lengths.
    assert isinstance(Chain.parse("reverse")(arrays[:1]), Ragged)
    dicts = [
        {"x": row, "n": at, "w": library.array(at / 2, "float32"), "t": "ab"[at % 2]} for at, row in enumerate(arrays)
    ]
    batch = Chain.parse("filter --where 't == \"a\"' then pad --to 3 --mask-as m")(dicts)
    assert batch.pop("t") == pa.array(["a", "a"])
    assert all(map(library.owns, batch.values()))
    want = {"x": [[1, 2, 3], [4, 0, 0]], "n": [0, 2], "w": [0, 1], "m": [[1, 1, 1], [1, 0, 0]]}
    assert {name: array.tolist() for name, array in batch.items()} == want
    assert PAD({"x": arrays})["x"].tolist() == PAD({"x": ROWS})["x"].tolist() == PADDED


@on_torch
def test_nested_tensors_go_in_and_out(name):
    own, torch = Library(name), pytest.importorskip("torch")
    rows = [own.array(row, "float32").requires_grad_() for row in ROWS]
    nested = torch.nested.as_nested_tensor(rows, layout=torch.jagged)
    result = Chain.parse("reverse")(nested)
    assert result.is_nested and [row.tolist() for row in (result + nested).unbind()] == [[4] * 3, [], [8], [11] * 2]
    assert PAD(nested).tolist() == PADDED
    cut = Chain.parse("slice --last 1")({"x": nested})["x"]
    cut.values().sum().backward()
    assert [row.grad.tolist() for row in rows] == [[0, 0, 1], [], [1], [0, 1]]
    with_gaps = torch.nested.nested_tensor_from_jagged(
        nested.values(), nested.offsets(), own.array([1, 0, 0, 2], "int64")
    )
    assert PAD(with_gaps).tolist() == [[1, 0], [0, 0], [0, 0], [5, 6]]


@pytest.mark.slow
def test_a_chain_is_a_collate_function():
    torch = pytest.importorskip("torch")
    rows = [{"x": torch.tensor(row), "label": 7} for row in ROWS]
    batches = list(torch.utils.data.DataLoader(rows, 2, collate_fn=PAD))
    assert [batch["x"].tolist() for batch in batches] == [PADDED[:2], [[4, 0], [5, 6]]]
    assert (batches[0]["x"].dtype, batches[0]["label"].tolist()) == (torch.int64, [7, 7])
    with pytest.raises(UsageError, match="tuple of tensors"):
        PAD([(torch.ones(2), 1)])


def test_a_copied_column_can_be_written_to():
    batch = Chain.parse("pad --to longest then set labels=values")(ROWS)
    batch["labels"][:] = -100
    assert batch["values"].tolist() == PADDED


def test_integers_past_int64_are_not_rounded():
    large, same = 2**63 + 1, Chain.parse("convert")
    for rows in ([[large], [1]], [[large, 1]]):
        assert Ragged.from_rows(rows).tolist() == same({"x": rows})["x"].tolist() == rows
    assert same([{"hash": large}, {"hash": 1}])["hash"].tolist() == [large, 1]
    assert Ragged.from_rows([[1e30, 1], [2]]).tolist() == [[1e30, 1], [2]]
    with pytest.raises(UsageError, match="no integer type holds both -1 and"):
        Ragged.from_rows([[large], [-1]])
