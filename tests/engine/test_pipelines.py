"""Pre-passes, blocking stages, and what a stage may ask of the executor."""

import contextlib
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, Ragged
from seqtool.api.tables import MemoryInput, TableOutput
from seqtool.data.chunk import Chunk
from seqtool.engine.context import WHOLE_INPUT
from seqtool.engine.runner import Runner
from seqtool.errors import DataError
from seqtool.options.run import RunOptions
from seqtool.plan.plan import make_plan
from seqtool.stages.base import BlockingStage, ChunkStage
from seqtool.stages.counters import Step

TABLE = pa.table({"x": [[1], [2, 3, 4], [5, 6]], "y": [[1], None, [2]]})


class Backwards(BlockingStage):
    changes_rows = only_reorders = True

    def __init__(self):
        super().__init__(Step(1, "backwards"))
        self.told_rows = []

    def describe(self):
        return "last row first"

    @contextlib.contextmanager
    def collect(self, chunks, run):
        self.told_rows.append(run.rows)
        yield [chunk.slice(row, row + 1) for chunk in chunks for row in range(chunk.rows)][::-1]


class OnHost(ChunkStage):
    works_on_device = False
    chunk_bytes = 1000

    def __init__(self):
        super().__init__(Step(1, "on-host"), ["x"])
        self.seen = []

    def describe(self):
        return "look"

    def open(self):
        self.seen.append("open")

    def run(self, context):
        assert context.device.name == "cpu"
        assert not Chunk(context.columns, context.rows).is_on_device
        self.seen.append(context.rows)


class Adding:
    """A step that adds one given stage."""

    name = "adding"

    def __init__(self, stage):
        self.stage = stage

    def plan(self, planner):
        self.stage.step = planner.step
        planner.add(self.stage)


def chain_of(*steps):
    return [verb for step in steps for verb in (Chain.parse(step).verbs if isinstance(step, str) else [Adding(step)])]


def run(verbs, table, device="cpu"):
    output = TableOutput()
    with Runner(RunOptions(device=device)) as runner:
        runner.run(verbs, MemoryInput.of_stream(table), output.for_schema)
    return output.table.to_pydict()


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_a_prepass_drops_the_null_rows_that_the_main_pass_drops(host_cli, output):
    pq.write_table(TABLE[:2], "a.parquet")
    pq.write_table(TABLE[2:], "b.parquet")
    steps = ["pad", "-c", "x", "--to", "longest", "then", "set", "n=row()"]
    host_cli(*steps, "--null-rows", "drop", "a.parquet", "b.parquet", "-o", output)
    assert pq.read_table(output).to_pydict() == {"x": [[1, 0], [5, 6]], "y": [[1], [2]], "n": [0, 1]}


def test_a_prepass_drops_rows_for_a_field_that_a_later_step_uses():
    table = pa.table({"x": TABLE["x"], "s": [{"y": row} for row in TABLE["y"].to_pylist()]})
    result = Chain.parse("pad -c x --to longest then reverse -c s.y")(table, null_rows="drop")
    assert result["x"].to_pylist() == [[1, 0], [5, 6]]


def test_prepasses_build_on_each_other(cli):
    line = "pad -c x --to longest --lengths-as n then filter --where n<3 then unpad -c x --lengths n"
    line += " then pad -c x --to longest --fill 9"
    pq.write_table(TABLE.select(["x"]), "in.parquet")
    cli(*line.split(), "in.parquet", "-o", "out.parquet", "--chunk-rows", 1)
    assert pq.read_table("out.parquet")["x"].to_pylist() == [[1, 9], [5, 6]]
    assert Chain.parse(line)({"x": Ragged(np.arange(1, 7), [1, 3, 2])})["x"].tolist() == [[1, 9], [5, 6]]


def test_states_of_files_merge_through_json():
    whole = MemoryInput.of_stream(TABLE)
    (prepass,) = make_plan(chain_of("pad -c x --to longest"), whole.schema, RunOptions()).prepasses
    assert prepass.reads == ["x"]
    with Runner(RunOptions(device="cpu")) as runner:
        parts = [MemoryInput.of_stream(TABLE[start:stop]) for start, stop in [(0, 1), (1, 1), (1, 3)]]
        states = json.loads(json.dumps([runner.aggregate(prepass, part, WHOLE_INPUT) for part in parts]))
    assert [list(state.values()) for state in states] == [[1], [0], [3]]
    assert list(prepass.aggregate.finish(prepass.aggregate.merge(states)).values()) == [3]


def test_a_prepass_reorders_rows_only_where_that_matters():
    stage = Backwards()
    assert run(chain_of(stage, "pad -c x --to longest"), TABLE)["x"] == [[5, 6, 0], [2, 3, 4], [1, 0, 0]]
    assert stage.told_rows == [3]
    assert run(chain_of(Backwards(), "head -n 1 then pad -c x --to longest"), TABLE)["x"] == [[5, 6]]


def test_a_blocking_stage_is_not_told_a_count_that_a_filter_has_changed():
    stage = Backwards()
    assert run(chain_of("filter --where len(x)>1", stage), TABLE)["x"] == [[5, 6], [2, 3, 4]]
    assert stage.told_rows == [None]


@pytest.mark.parametrize("before", ["reverse", "window --size 10"])
def test_a_host_stage_is_opened_once_and_gets_small_chunks_on_the_host(device, before):
    stage, row = OnHost(), list(range(10))
    result = run(chain_of(before, stage, "slice --first 1"), pa.table({"x": [row] * 100}), device)
    assert result["x"] == [[9 if before == "reverse" else 0]] * 100
    assert stage.seen[0] == "open"
    assert sum(stage.seen[1:]) == 100
    assert max(stage.seen[1:]) <= 15


def test_explain_shows_the_pipelines():
    verbs = chain_of("reverse -c y", Backwards(), "pad -c x --to longest")
    with Runner(RunOptions(device="cpu")) as runner:
        text = runner.explain(verbs, MemoryInput.of_stream(TABLE), TableOutput().for_schema)
    assert [line.partition(":")[0] for line in text.splitlines() if line.startswith(("pipeline", "stage"))] == [
        "pipeline 1, a pre-pass over 'x'",
        "stage 1 (pad)",
        "stage 2 (pad)",
        "pipeline 2, from the input",
        "stage 3 (reverse)",
        "stage 4 (adding, in order)",
        "pipeline 3, from the rows that adding has collected",
        "stage 5 (pad)",
    ]


def test_a_call_on_arrays_names_the_lowest_bad_row():
    with pytest.raises(DataError, match=r"row 0.*step 3"):
        Chain.parse("pad --to 2 then set values=values+1 then unpad --after 3")(Ragged(np.arange(4), [1, 3]))


def test_a_step_over_all_files_is_refused_in_a_folder_with_both_ways_out(host_cli):
    for name in "ab":
        pq.write_table(TABLE.select(["x"]), f"{name}.parquet")
    words = ("roll", "--axis", 0, "--by", 1, "a.parquet", "b.parquet", "-o")
    message = host_cli(*words, "out/", status=2).stderr
    assert "{n}" in message
    assert "--per-file" in message
    host_cli(*words, "each/", "--per-file")
    assert pq.read_table("each/a.parquet")["x"].to_pylist() == [[5, 6], [1], [2, 3, 4]]
