"""A verb that counts nothing and declares nothing cannot hide the cells that it loses."""

import shlex

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, DataError, Head, Reverse
from seqtool.data.column import Column
from seqtool.stages.base import ChunkStage, StreamStage
from seqtool.stages.program import Op
from seqtool.verbs.base import Verb


class FirstRows(ChunkStage):
    changes_rows = True

    def describe(self):
        return "keeps the first row"

    def run(self, context):
        context.take_rows(np.arange(1), self.needed_after)


class FirstCells(ChunkStage):
    def describe(self):
        return "writes each row's first cell"

    def run(self, context):
        column = context.on_host("x")
        for name, kind in self.writes.items():
            context[name] = Column(kind, column.values[column.offsets[:-1]], np.arange(context.rows + 1))


class Skip(StreamStage):
    def describe(self):
        return "leaves a row out"

    def stream(self, chunks, run):
        for chunk in chunks:
            yield chunk.slice(1, chunk.rows)


def forgetful(add_stages):
    class Forgetful(Verb):
        name = "forgetful"

        def plan(self, planner):
            add_stages(planner)

    return Forgetful()


@pytest.fixture(autouse=True)
def beside_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"id": [1, 2], "x": [[1, 2, 3], [4]]}), "in.parquet")


@pytest.mark.parametrize(
    ("add_stages", "column", "share"),
    [
        (lambda planner: planner.move({"x": "x"}, {"x": [Op("First", 1)]}), "x", 0.5),
        (lambda planner: planner.add(FirstRows(planner.step)), "x", 0.25),
        (lambda planner: planner.add(FirstRows(planner.step)), "id", 0.5),
        (lambda planner: planner.add(FirstCells(planner.step, ["x"], {"x": planner.types["x"]})), "x", 0.5),
        (lambda planner: planner.add(FirstCells(planner.step, ["x"], {"y": planner.types["x"]})), "y", 0.5),
        (lambda planner: planner.add(Skip(planner.step)), "x", 0.75),
    ],
    ids=["operator", "rows", "rows of scalars", "cells", "cells of a new column", "stream"],
)
def test_a_forgetful_verb_fails_max_dropped(add_stages, column, share):
    chain = Chain(forgetful(add_stages))
    assert chain.run("in.parquet", "out.parquet", keep=column).dropped == {column: share}
    with pytest.raises(DataError, match="more than --max-dropped 0"):
        chain.run("in.parquet", "out.parquet", keep=column, max_dropped=0)


@pytest.mark.parametrize("between", [(), (Reverse(),)])
def test_a_head_hides_no_loss_of_a_forgetful_stream(between):
    chain = Chain(forgetful(lambda planner: planner.add(Skip(planner.step))), *between, Head(rows=1))
    assert chain.run("in.parquet", "out.parquet").dropped == {"x": 0.75}
    with pytest.raises(DataError, match="more than --max-dropped 0"):
        chain.run("in.parquet", "out.parquet", max_dropped=0)


def test_a_head_hides_no_loss_of_window():
    assert Chain.parse("window --size 1 --step 2 then head -n 1").run("in.parquet", "o.parquet").dropped == {"x": 0.25}


@pytest.mark.parametrize(
    "steps",
    [
        "unpad --before 1",
        "unpad --lengths 1",
        "unpad --value 3",
        "set 'm=x > 2' then unpad -c x --mask m",
        "sparsify --fill 1 --indices-as i",
        "gather --at 0",
        "gather-pad --before 1",
        "pack --to 4 --keep x",
        "head -n 1",
        "roll --axis 0 --by 1 then head -n 1 --chunk-rows 1",
        "window --size 1 then head -n 1 --keep id --chunk-rows 1",
        "pack --to 1 then head -n 1 --keep x --chunk-rows 1",
    ],
)
def test_some_verbs_remove_no_data(host_cli, steps):
    host_cli(*shlex.split(steps), "in.parquet", "-o", "out.parquet", "--max-dropped", "0")
