"""What an expression means after a format that carries no metadata."""

import shlex

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain
from seqtool.errors import UsageError
from tests.verbs.files import read, result, write

FRAMES = np.arange(18, dtype="f").reshape(2, 3, 3)
MEANS = FRAMES.mean(axis=1)
MEANINGS = {"m[None]": FRAMES - MEANS[:, None, :], "m[:, None]": FRAMES - MEANS[:, :, None]}


@pytest.fixture
def arrays():
    return Chain.parse("set 'm=mean(values)'")({"values": FRAMES})


@pytest.mark.parametrize(
    "steps",
    [
        "set 'y=values-m'",
        "set 'y=sum(values*m)'",
        "set 'y=m-mean(values)'",
        "cast -c m --to float64 then set 'n=m*2' then set 'y=values-n'",
        "mask -c values --where 'm > 4'",
    ],
)
def test_a_column_with_two_meanings_is_refused(arrays, steps):
    with pytest.raises(UsageError, match="which axes go together"):
        Chain.parse(steps)(arrays)


@pytest.mark.parametrize("spelling", MEANINGS)
def test_each_meaning_has_a_spelling(host_cli, arrays, spelling):
    with pytest.raises(UsageError) as caught:
        Chain.parse("set 'y=values-m'")(arrays)
    assert spelling in caught.value.hint
    step = f"set 'y=values-{spelling}'"
    np.savez("in.npz", **arrays)
    host_cli(*shlex.split(step), "in.npz", "-o", "out.npz")
    in_one_chain = Chain.parse(f"set 'm=mean(values)' then {step}")({"values": FRAMES})
    for got in (Chain.parse(step)(arrays), np.load("out.npz"), in_one_chain):
        np.testing.assert_array_equal(got["y"], MEANINGS[spelling])


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("set 'y=values-mean(values)'", MEANINGS["m[None]"]),
        ("set 'y=values+values'", 2 * FRAMES),
        ("set 'y=sum(m*m)'", (MEANS * MEANS).sum(axis=1)),
        ("set 'y=where(pos(m) >= 0, values-m, 0)'", MEANINGS["m[:, None]"]),
        ("set 'p=pos(values)' then set 'y=values*p'", FRAMES * np.arange(3)[:, None]),
        ("mask -c values --where 'm[None] > 4' --as y", np.where(MEANS[:, None, :] > 4, 0, FRAMES)),
    ],
)
def test_what_has_one_meaning_is_computed(arrays, steps, expected):
    np.testing.assert_array_equal(Chain.parse(steps)(arrays)["y"], expected)


@pytest.mark.parametrize(
    "steps",
    [
        "set 'y=values-m'",
        "set 'y=sum(values*m)'",
        "set 'values=values*2' then set 'n=m*2' then set 'y=values-n'",
        "mask -c values --where 'm > 4'",
    ],
)
@pytest.mark.parametrize("output", ["out.arrow", "out/"])
def test_json_lines_do_not_say_that_a_length_is_fixed(arrays, tmp_path, steps, output):
    table = {name: [*array.tolist(), None] for name, array in arrays.items()}
    Chain.parse("convert").run(write(table, tmp_path / "in.arrow"), tmp_path / "in.jsonl")
    with pytest.raises(UsageError, match="which axes go together"):
        Chain.parse(steps).run(tmp_path / "in.jsonl", f"{tmp_path}/{output}", chunk_rows=1)


def test_each_meaning_has_a_spelling_after_json_lines(host_cli, arrays):
    np.savez("in.npz", **arrays)
    host_cli("convert", "in.npz", "-o", "in.jsonl")
    with pytest.raises(UsageError) as caught:
        Chain.parse("set 'y=values-m'").run("in.jsonl", "out.arrow")
    assert "m[None], after `pad -c m --to 3`" in caught.value.hint
    for before, spelling in (("pad -c m --to 3 then", "m[None]"), ("", "m[:, None]")):
        host_cli(*shlex.split(f"{before} set 'y=values-{spelling}' in.jsonl -o out.arrow"))
        assert read()["y"].to_pylist() == MEANINGS[spelling].tolist()


def test_one_row_of_another_length_shows_a_sequence(host_cli):
    table = {"x": [[[1, 2], [3, 4]]] * 5 + [[[1, 2]]], "w": [[10, 100]] * 5 + [[10]]}
    found = result(host_cli, "set 'y=x*w' --chunk-rows 2", table)
    assert found["y"].to_pylist() == [[[10, 20], [300, 400]]] * 5 + [[[10, 20]]]


def test_a_padded_sequence_stays_one_down_a_pipe(host_cli):
    table = {"x": pa.array([[[1, 2]]], pa.list_(pa.list_(pa.int64(), 2))), "w": [[10]]}
    host_cli(*shlex.split("pad -c x,w --to 2 --fill 1"), write(table), "-o", "padded.arrows")
    host_cli("set", "y=x*w", "padded.arrows", "-o", "out.arrow")
    assert read()["y"].to_pylist() == [[[10, 20], [1, 1]]]


def test_only_rows_of_a_fixed_length_are_tensors():
    with pytest.raises(UsageError, match="fixed length"):
        Chain.parse("set 'y=x[None]'")(pa.table({"x": [[1]]}))


def test_a_column_that_is_drawn_again_after_json_lines_gets_new_numbers(host_cli):
    host_cli("set", "a=random()", write({"id": np.arange(100)}), "-o", "drawn.jsonl")
    host_cli(*shlex.split("set b=a then set 'a=random()' then filter --where 'a==b' drawn.jsonl -o out.arrow"))
    assert read().num_rows == 0


def test_a_column_that_is_redrawn_gets_the_same_numbers_in_a_chain_and_down_a_pipe(host_cli):
    table = {"a": np.zeros(100)}
    chained = result(host_cli, "set 'a=random()' then set b=a then set 'a=random()'", table)
    host_cli("set", "a=random()", write(table), "-o", "drawn.arrows")
    host_cli(*shlex.split("set b=a then set 'a=random()' drawn.arrows -o out.arrow"))
    assert read().to_pydict() == chained.to_pydict()
    assert len(np.unique([chained["a"], chained["b"]])) == 200
