"""Random numbers: which calls share them, and what they may depend on."""

import shlex

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain
from tests.verbs.files import ragged, read, refusal, result, write

TABLE = {"id": np.arange(1000), "x": ragged([3] * 1000)}


def ids(cli, line):
    return set(result(cli, line, TABLE)["id"].to_pylist())


def cells(table, name):
    return np.array(table[name].to_pylist())


@pytest.mark.parametrize(
    "line",
    [
        "filter --where 'randint(0,100)>=90'",
        "filter --where 'not (randint(0, 100) < 90)'",
        "filter --where '90 <= randint(0, 50 + 50)' --keep id",
        "filter --where 'random() < 2 and randint(0, 100) >= 90'",
        "reverse then set 'r=randint(0, 100)' then filter --where 'randint(0, 100) >= 90'",
        "set n=100 then filter --where 'randint(0, n) >= 90'",
    ],
)
def test_complementary_filters_cut_the_input_in_two(host_cli, line):
    train, test = ids(host_cli, "filter --where 'randint(0, 100) < 90'"), ids(host_cli, line)
    assert test == set(range(1000)) - train
    assert 60 < len(test) < 140


def test_no_two_calls_share_numbers(host_cli):
    chain = "set 'a=random()' then set b=a then set 'a=random()' then set 'c=random()' then set 'd=random()-random()'"
    got = result(host_cli, chain, TABLE)
    alone = result(host_cli, "set 'e=random()'", TABLE)
    columns = [*(cells(got, name) for name in "abcd"), cells(alone, "e")]
    assert len(np.unique(columns)) == 5000
    assert np.abs(np.corrcoef(columns) - np.eye(5)).max() < 0.12


@pytest.mark.parametrize("between", ["between.parquet", "between.arrow", "between.arrows"])
@pytest.mark.parametrize(
    "step", ["mask --where 'random(x) < 0.5' --fill -1", "filter --where 'random() < 0.5'", "set 'id=id+randint(0, 9)'"]
)
def test_two_commands_draw_what_one_chain_does(host_cli, between, step):
    once, chained = result(host_cli, step, TABLE), result(host_cli, f"{step} then {step}", TABLE)
    host_cli(*shlex.split(step), write(TABLE), "-o", between)
    host_cli("convert", between, "-o", "converted.parquet")
    host_cli(*shlex.split(step), "converted.parquet", "-o", "second.arrow")
    assert read("second.arrow").to_pydict() == chained.to_pydict() != once.to_pydict()


def test_a_chain_without_draws_adds_no_metadata(host_cli):
    host_cli("set", "y=x+1", write(TABLE), "-o", "out.parquet")
    assert not pq.read_table("out.parquet").schema.metadata


def test_draws_for_cells_are_uniform_and_independent(host_cli):
    got = result(host_cli, "set 'u=random(x)' then set 'k=randint(-2, 3, x)'", {"x": ragged([200] * 200)})
    uniform, integers = cells(got, "u"), cells(got, "k")
    assert len(np.unique(uniform)) == uniform.size
    assert np.histogram(uniform, 10, (0, 1))[0].tolist() == pytest.approx([4000] * 10, abs=250)
    assert np.bincount(integers.ravel() + 2).tolist() == pytest.approx([8000] * 5, abs=350)
    for first, second in ((uniform[1:], uniform[:-1]), (uniform[:, 1:], uniform[:, :-1]), (uniform, integers)):
        assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.02


def test_draws_depend_on_no_chunk_thread_or_device(cli):
    table = {"x": pa.array([[1] * (row % 7) if row % 11 else None for row in range(60)])}
    line = "set 'u=random(x) + random()' then set 'k=randint(pos(x), 9, x)' then filter --where 'random(x) < 0.7'"
    expected = Chain.parse(line)(pa.table(table), device="cpu", seed=0).to_pydict()
    assert result(cli, f"{line} --chunk-rows 7 --threads 3", table).to_pydict() == expected


def test_the_numbers_stay_the_same_between_releases(host_cli):
    got = result(host_cli, "set 'k=randint(0, 1000, x)' then set 'n=randint(0, 1000)'", {"x": ragged([2, 1])})
    assert (got["k"].to_pylist(), got["n"].to_pylist()) == ([[107, 825], [368]], [592, 887])


def test_a_mask_draws_once_for_each_frame_and_for_all_its_columns(host_cli):
    frames = ragged([100] * 4, pa.FixedSizeListArray.from_arrays(np.ones(1200), 3))
    table = {"f": frames, "y": ragged([100] * 4, np.ones(400))}
    got = result(host_cli, "mask -c f,y --where 'random(f) < 0.5' --fill 0", table)
    assert (cells(got, "f") == cells(got, "y")[:, :, None]).all()
    assert 0.4 < cells(got, "y").mean() < 0.6


@pytest.mark.parametrize("where", ["randint(0, 100) < 15", "not random() > 0.5", "random() < 0.5 and id > 3"])
def test_a_mask_of_whole_rows_needs_a_named_draw(host_cli, where):
    assert "random(x)" in refusal(host_cli, f"mask --where '{where}'", TABLE, 2)
    got = result(host_cli, "set 'r=random()' then mask --where 'r < 0.15' --fill -1", TABLE)
    assert ((cells(got, "x") == -1) == (cells(got, "r") < 0.15)[:, None]).all()


def test_a_mask_may_place_a_span_by_a_draw_for_the_row(host_cli):
    got = result(host_cli, "mask --where 'pos(x) == randint(0, 3)' --fill -1", TABLE)
    assert ((cells(got, "x") == -1).sum(axis=1) == 1).all()


def test_steps_that_draw_have_a_new_results_version():
    line = "set 'a=randint (0, 2)' then set a=randints then filter --where 'random() < 1' then mask --where 'a > 0'"
    assert [verb.results_version for verb in Chain.parse(line).verbs] == [2, 0, 1, 0]
