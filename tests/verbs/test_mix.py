"""mix, beyond the random chains of test_reference.py."""

import datetime
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain, Mix, UsageError
from tests.reference.counting import mix
from tests.reference.table import Col
from tests.verbs.files import counts, ragged, read, refusal, report, result, write

RANDOM = np.random.default_rng(0)
LENGTHS = RANDOM.integers(0, 40, 3000)
SOURCES = RANDOM.choice(["web", "code", "books"], 3000, p=[0.7, 0.25, 0.05])
CORPUS = {"x": ragged(LENGTHS), "source": SOURCES, "row": np.arange(3000)}
SHARES = {"web": 0.5, "code": 0.3, "books": 0.2}
MIX = "mix --by source --weights web=5,code=3,books=2"


def uses(table):
    return np.bincount(table["row"].to_numpy(), minlength=3000)


@pytest.mark.parametrize("total", [None, 1000, 500_000])
@pytest.mark.parametrize("unit", ["cells", "rows"])
def test_shares_hold_to_within_a_row(host_cli, unit, total):
    used = uses(result(host_cli, f"{MIX} --unit {unit} {f'--total {total}' if total else ''} --drop x -c x", CORPUS))
    sizes = LENGTHS if unit == "cells" else np.ones(3000, int)
    whole = total or sizes[SOURCES == "books"].sum() / 0.2
    for name, share in SHARES.items():
        own = name == SOURCES
        assert abs(used[own] @ sizes[own] - share * whole) <= sizes.max()
        assert np.ptp(used[own]) <= 1
    assert total or (used.max() == 1 and used[SOURCES == "books"].all())
    assert not total or unit == "cells" or used.sum() == total


def test_the_seed_draws_the_rows_evenly():
    chains = [Chain(Mix(by="s", weights={0: 1}, unit="rows", total=5, seed=seed)) for seed in range(200)]
    drawn = Counter(
        row for chain in chains for row in chain(pa.table({"s": [0] * 10, "r": range(10)}), seed=0)["r"].to_pylist()
    )
    assert all(70 < drawn[row] < 130 for row in range(10))


def test_the_result_does_not_depend_on_the_run_or_the_order_of_weights(cli):
    first = result(cli, f"{MIX} --total 70k", CORPUS)
    line = "mix --by source --weights books=20% --weights 'code=.3, web=1/2' --total 70k --chunk-rows 97 --memory 2M"
    assert result(cli, line, CORPUS).equals(first)


def test_many_sources_take_several_passes_to_their_cut_offs():
    sources = [0] * 5000 + list(range(1, 600))
    lengths = np.random.default_rng(1).integers(1, 5, len(sources))
    verb = Mix(by="s", weights=dict.fromkeys(range(600), 1) | {0: 3000}, columns=["x"], total=9000)
    table = {"s": Col(sources, "int64"), "x": Col(ragged(lengths).to_pylist(), "int32", ())}
    got = Chain(verb)(pa.table({name: column.arrow() for name, column in table.items()}), seed=0)
    assert got["x"].to_pylist() == mix(table, verb)["x"].rows


def test_removed_and_repeated_rows_are_both_counted(host_cli):
    table = {"x": [[1], [2, 3], [4, 5, 6]], "s": ["a", "b", "b"]}
    stderr = host_cli(
        *shlex.split("mix --by s --weights a=1,b=0 --total 3 -o out.arrow --report report.json --progress"),
        write(table),
    ).stderr
    assert "step 1 (mix): 3 rows, 2 removed, 2 repeated" in stderr
    assert (report()["steps"][0]["rows_removed"], report()["steps"][0]["rows_repeated"]) == (2, 2)
    assert (counts("x"), report()["dropped"]) == ((6, 3, 5), {"x": pytest.approx(5 / 6)})


@pytest.mark.parametrize(
    ("values", "weights"),
    [
        (pa.array([7, -1, None], pa.int8()), "7=2,-1=0,null=1"),
        ([True, False, None], "true=2,False=0,null=1"),
        ([0.1, -0.0, float("nan")], "0.1=2,0=0,nan=1"),
        (["007", "", None], "007=2,=0,null=1"),
        (pa.array(["a=1", "b,c", "null"], pa.large_string()), "a=1=2,b,c=0,null=1"),
        (pa.array(["a", "b", "c"]).dictionary_encode(), "a=2k,b=0,c=1e3"),
        ([datetime.date(2024, 1, day) for day in (1, 2, 3)], "2024-01-01=2,2024-01-02=0,2024-01-03=1"),
    ],
)
def test_values_of_any_type(host_cli, values, weights):
    got = result(host_cli, f"mix --by s --weights {weights} --unit rows --total 3", {"s": values, "row": [0, 1, 2]})
    assert sorted(got["row"].to_pylist()) == [0, 0, 2]


def test_sources_are_inputs_whose_paths_hold_equals_signs(host_cli):
    for year in (2024, 2025):
        Path(f"set={year}").mkdir()
        write({"x": [[year]] * 4}, f"set={year}/in.arrow")
    line = "mix --by source --weights set=2024/in.arrow=1,set=2025/in.arrow=2 --source-as source -o out.arrow"
    host_cli(*line.split(), "set=2024/in.arrow", "set=2025/in.arrow")
    assert sorted(read()["x"].to_pylist()) == [[2024]] * 2 + [[2025]] * 4


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("--weights web=1,cod=1", 3, "in.arrow, row 1, column 's', step 1 (mix): 'code' has no weight"),
        ("--weights web=1,code=1", 3, "row 2, column 's', step 1 (mix): null has no weight\n  Add --weights null=W"),
        ("--weights web=1,code=1,null=0,wiki=1", 3, "a share to 'wiki', of which there are no cells"),
        ("--weights web=1,code=1,null=1", 3, "a share to 'null', of which there are no cells"),
        ("--weights web=0", 2, "not all 0"),
        ("--weights web=-1,code=2", 2, "0 or more"),
        ("--weights web=1,web=2", 2, "each value once"),
        ("--weights web", 2, "takes VALUE=W"),
    ],
)
def test_refusals(host_cli, line, status, message):
    assert message in refusal(host_cli, f"mix --by s {line}", {"x": [[1], [2], []], "s": ["web", "code", None]}, status)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "1=1,one=1", "unit": "rows"}, "'one', which is no value of the type int64"),
        ({"weights": "1=1,01=1", "unit": "rows"}, "twice"),
        ({"weights": "1=1"}, "--unit rows"),
    ],
)
def test_weights_and_unit_must_suit_the_columns(options, message):
    with pytest.raises(UsageError, match=message):
        Chain(Mix(by="s", **options))(pa.table({"s": [1]}))


def test_a_later_error_names_the_source_row(cli):
    table = {"x": [[1], [500], [2]], "s": [0, 0, 0]}
    assert "in.arrow, row 1, column 'x'" in refusal(cli, "mix --by s --weights 0=1 then cast --to uint8", table, 3)


def test_a_pre_pass_sees_the_same_draw(cli):
    got = result(cli, f"{MIX} --total 100 then pad --to longest", CORPUS)
    assert got["x"].type.list_size == LENGTHS[got["row"].to_numpy()].max()
