"""`seqtool info`."""

import json
import math
import os
import subprocess

import numpy as np
import pyarrow as pa
import pytest

from tests.command_line import SEQTOOL
from tests.conftest import ROOT
from tests.verbs.files import counts, ragged, report, result, write

RANDOM = np.random.default_rng(0)
SHAPES = {
    "skewed": RANDOM.lognormal(4, 1.5, 500).astype(int),
    "even": RANDOM.integers(300, 520, 500),
    "short": RANDOM.poisson(3, 500),
    "a giant": np.array([0, 5, 200_000]),
    "one row": np.array([7]),
}


def facts(host_cli, columns, *options):
    return json.loads(host_cli("info", write(columns), "--json", *options).stdout, parse_constant=pytest.fail)


@pytest.mark.parametrize("shape", SHAPES)
def test_lengths_are_exact(host_cli, shape):
    lengths = SHAPES[shape]
    column = facts(host_cli, {"x": ragged(lengths)}, "--chunk-rows", 37)["columns"]["x"]
    percentiles = {f"p{p}": np.percentile(lengths, p, method="inverted_cdf") for p in (1, 10, 25, 50, 75, 90, 95, 99)}
    assert column["lengths"] == {"min": lengths.min(), "max": lengths.max(), "mean": lengths.mean(), **percentiles}
    assert (column["cells"], column["empty_rows"]) == (lengths.sum(), np.sum(lengths == 0))
    bins = column["histogram"]
    assert [it["rows"] for it in bins] == [np.sum((it["min"] <= lengths) & (lengths <= it["max"])) for it in bins]
    assert sum(it["rows"] for it in bins) == len(lengths)
    assert len(bins) <= 17


def test_the_forecast_is_what_pad_then_does(host_cli):
    table = {"x": ragged(SHAPES["skewed"])}
    forecasts = facts(host_cli, table, "--to", "200,50")["columns"]["x"]["padding"]
    assert [it["to"] for it in forecasts] == [50, 200]
    for it in forecasts:
        result(host_cli, f"pad --to {it['to']} --overflow truncate", table)
        assert counts("x")[1:] == (it["cells_out"], it["cells_dropped"])
        assert report()["steps"][0]["columns"]["x"]["cells_padded"] == it["cells_padded"]
        assert it["rows_cut"] == np.sum(SHAPES["skewed"] > it["to"])


def test_nulls_and_numbers(host_cli):
    table = {
        "x": [[math.nan, None, -math.inf], None, [2.5]],
        "big": pa.array([2**64 - 1, None, 5], pa.uint64()),
        "words": [None, None, ["a", None]],
        "nothing": pa.nulls(3, pa.list_(pa.int8())),
    }
    columns = facts(host_cli, table, "--chunk-rows", 1)["columns"]
    assert [columns["x"][key] for key in ("null_rows", "null_cells", "nans", "min", "max")] == [1, 1, 1, "-inf", 2.5]
    assert [columns["big"][key] for key in ("type", "null_rows", "min", "max")] == ["uint64", 1, 5, 2**64 - 1]
    assert [columns["words"][key] for key in ("null_rows", "null_cells", "cells", "empty_rows")] == [2, 1, 2, 0]
    assert columns["nothing"]["lengths"] is None
    assert "-inf to 2.5, 1 NaN" in host_cli("info", "in.arrow").stdout


def test_columns_are_aligned_only_if_every_row_is(host_cli):
    table = {"a": ragged([1, 2, 3]), "b": ragged([1, 2, 4]), "c": ragged([1, 2, 3]), "d": ragged([1, 2, 4])}
    assert facts(host_cli, table, "--chunk-rows", 1)["aligned"] == [["a", "c"], ["b", "d"]]
    assert facts(host_cli, table, "-c", "a,b")["aligned"] == []


def test_a_field_and_flat_values(host_cli):
    assert (
        facts(host_cli, {"visit": [{"clicks": [1, 2]}]}, "-c", "visit.clicks")["columns"]["visit.clicks"]["cells"] == 2
    )
    np.savez("flat.npz", values=np.arange(5), lengths=[2, 3])
    assert "2 rows" in host_cli("info", "flat.npz", "--lengths-from", "lengths").stdout


def test_no_rows(host_cli):
    assert "0 rows" in host_cli("info", write({"x": ragged([1])[:0]})).stdout


@pytest.mark.parametrize(("encoding", "block"), [("utf-8", "█"), ("ascii", "#")])
def test_the_histogram_fits_the_terminal(encoding, block):
    with open(ROOT / "samples" / "docs.parquet", "rb") as source:
        env = os.environ | {"COLUMNS": "50", "PYTHONIOENCODING": encoding}
        done = subprocess.run([*SEQTOOL, "info"], stdin=source, env=env, capture_output=True)
    lines = done.stdout.decode(encoding).splitlines()
    assert max(map(len, lines)) <= 50
    assert f"    21-40    14  38.9% {block * 26}" in lines


def test_a_name_cannot_steer_the_terminal(host_cli):
    text = host_cli("info", write({"a\x1b[2J\nb": ragged([1, 2])})).stdout
    assert "\x1b" not in text
    assert r"a\x1b[2J\nb: 3 cells" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--jsno"], "Did you mean '--json'"), (["-c", "z"], "The columns are: 'x'"), (["then", "pad"], "Pipe the chain")],
)
def test_wrong_commands(host_cli, words, message):
    assert message in host_cli("info", write({"x": ragged([1])}), *words, status=2).stderr


def test_help(host_cli):
    assert "--json" in host_cli("info", "--help").stdout
    assert "\n  info " in host_cli("--help").stdout
