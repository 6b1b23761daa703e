"""--report, --max-dropped and the summary."""

import re
from pathlib import Path

import numpy as np
import pytest

from seqtool import Chain
from seqtool.engine.runner import Observer
from seqtool.stages import partitioning
from tests.verbs.files import ragged, refusal, report, result, write

TABLE = {"x": ragged([6, 1, 3]), "y": ragged([6, 1, 3]), "id": [1, 2, 3]}


@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_the_report_counts_each_step(cli, chunk_rows):
    result(cli, f"-c x slice --first 4 then window --size 3 then pad --to 3 --keep x --chunk-rows {chunk_rows}", TABLE)
    told = report()
    assert (told["rows_in"], told["rows_out"], told["bytes_out"]) == (3, 4, Path("out.arrow").stat().st_size)
    assert told["seconds"] > 0
    assert told["dropped"] == {"x": pytest.approx(0.2)}
    assert [(it["verb"], it["rows_in"], it["rows_out"], it["columns"]) for it in told["steps"]] == [
        ("slice", 3, 3, {"x": {"cells_in": 10, "cells_out": 8, "cells_dropped": 2, "cells_padded": 0}}),
        ("window", 3, 4, {"x": {"cells_in": 8, "cells_out": 8, "cells_dropped": 0, "cells_padded": 0}}),
        ("pad", 4, 4, {"x": {"cells_in": 8, "cells_out": 12, "cells_dropped": 0, "cells_padded": 4}}),
    ]


def test_the_report_names_the_device(cli, device):
    result(cli, "reverse -c x", TABLE)
    assert (report()["device"] == "cpu") == (device == "cpu")


def test_a_report_of_no_rows_lists_the_columns(host_cli):
    result(host_cli, "pack --to 4 --keep x", {"x": ragged([1])[:0]})
    assert report()["steps"][0]["columns"]["x"]["cells_in"] == 0


@pytest.mark.parametrize(
    ("line", "percent"),
    [
        ("slice -c x --first 4", 20),
        ("pad -c x --to 3 --overflow truncate", 30),
        ("-c x slice --first 4 then slice --last 1", 70),
        ("slice -c x --first 3 --as z then reverse -c z --keep z", 30),
        ("-c x window --size 4 --remainder drop", 60),
        ("slice -c x --first 0 then concat -c x,y --as z --keep z", 50),
        ("slice -c x --first 3 then concat -c x,y --as z --keep z", 15),
        ("slice -c x --first 3 then concat -c x,y --as x --replace --keep x", 15),
        ("slice -c x --first 3 then concat -c x,x,y --as z --keep z", 20),
        ("filter -c x --where 'pos(x) > 0'", 30),
        ("filter --where 'id > 1'", 60),
    ],
)
def test_max_dropped_is_a_bound(host_cli, line, percent):
    message = refusal(host_cli, f"{line} --max-dropped {percent - 0.01}", TABLE, 3)
    assert f"the chain drops {percent}% of its cells" in message
    assert result(host_cli, f"{line} --max-dropped {percent}%", TABLE).num_rows


@pytest.mark.parametrize(
    "line",
    [
        "slice -c x --first 1 --keep y",
        "-c x pad --to 8 --lengths-as n then unpad --lengths n",
        "head -n 1",
        "window --size 2 --step 1",
    ],
)
def test_what_is_not_dropped(host_cli, line):
    result(host_cli, f"{line} --max-dropped 0", TABLE)
    assert report()["dropped"] == {}


def test_too_much_dropped_leaves_the_old_output(host_cli):
    Path("out.parquet").write_text("old")
    host_cli("slice", "-c", "x", "--first", 1, "--max-dropped", 5, write(TABLE), "-o", "out.parquet", status=3)
    assert Path("out.parquet").read_text() == "old"


def test_the_summary(host_cli):
    line = "-c x,y slice --first 4 then window --size 3 then pad --to 3 --fill 0 -o out.arrow"
    first, *steps = host_cli(*line.split(), write(TABLE), "--progress").stderr.splitlines()[-4:]
    assert re.fullmatch(r"4 rows from 3, [\d.]+ (Ki)?B to out.arrow, in [\d.]+ s on the CPU", first)
    assert steps == [
        "  step 1 (slice), 'x', 'y': dropped 2 cells (20.0%)",
        "  step 2 (window): 4 rows from 3",
        "  step 3 (pad), 'x', 'y': 33.3% of the result is padding",
    ]
    assert host_cli(*line.split(), "in.arrow").stderr == ""
    assert "step" not in host_cli(*line.split(), "in.arrow", "--progress", "-q").stderr


@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_the_report_counts_removed_rows(host_cli, chunk_rows):
    result(
        host_cli, f"filter --where 'id != 2' then shuffle then pack --to 4 --keep x --chunk-rows {chunk_rows}", TABLE
    )
    fates = [(step.get("rows_removed"), step.get("rows_repeated")) for step in report()["steps"]]
    assert fates == [(1, 0), (0, 0), (None, None)]


def test_the_summary_counts_removed_rows(host_cli):
    stderr = host_cli("filter", "--where", "id != 2", write(TABLE), "-o", "out.arrow", "--progress").stderr
    assert "  step 1 (filter): 2 rows from 3, 1 removed\n" in stderr


def test_progress_shows_each_pass_of_a_step_over_all_rows(host_cli):
    stderr = host_cli("reverse", "-c", "x", "then", "shuffle", write(TABLE), "-o", "out.arrow", "--progress").stderr
    assert stderr.splitlines()[:2] == ["step 2 (shuffle): deciding", "step 2 (shuffle): output"]
    assert re.match(r"step 2 \(shuffle\): output .* 3 of 3 rows", stderr.splitlines()[2])


@pytest.mark.parametrize("step", ["shuffle", "sort --by id"])
def test_a_step_that_spills_has_a_pass_that_divides_its_rows(host_cli, monkeypatch, step):
    monkeypatch.setattr(partitioning, "MIN_BATCH_BYTES", 1 << 20)
    passes = {}

    class Listener(Observer):
        def begin_step_pass(self, label, rows):
            passes[label.partition(": ")[2]] = rows, (done := [])
            return lambda rows, _: done.append(rows)

    Chain.parse(step).run(write({"id": np.arange(10**6)}), "out.arrow", memory="16M", observer=Listener())
    assert {label: (rows, sum(done)) for label, (rows, done) in passes.items()} == {
        "dividing": (10**6, 10**6),
        "deciding": (None, 0),
        "output": (10**6, 10**6),
    }
