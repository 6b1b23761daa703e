"""Every list layout, with null rows and cells, gives through every verb what the plain list of its values gives."""

import base64
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, SeqtoolError
from seqtool.verbs import VERBS
from tests.conftest import ROOT
from tests.formats.tables import read

ROWS = [[3, 1, 2], None, [0, None, 2], [1, 1, 0], None, [2, 0, 3]]
NULL_ROWS = pa.array([row is None for row in ROWS])
# The null rows own the nines.
OWNED = pa.array([cell for row in ROWS for cell in row or [9] * 3], pa.int32())
STARTS = np.arange(0, 19, 3, dtype=np.int32)
BACKWARDS = pa.array([cell for row in ROWS[::-1] for cell in row or [9] * 3], pa.int32())
FIXED = pa.FixedSizeListArray.from_arrays(OWNED, 3, mask=NULL_ROWS)


def lists_of(items):
    return pa.ListArray.from_arrays(STARTS, items, mask=NULL_ROWS)


LAYOUTS = {
    "large": pa.array(ROWS, pa.large_list(pa.int32())),
    "null rows own values": lists_of(OWNED),
    "fixed": FIXED,
    "view": pa.ListViewArray.from_arrays(STARTS[-2::-1].copy(), [3] * 6, BACKWARDS, mask=NULL_ROWS),
    "large view": pa.array(ROWS, pa.large_list_view(pa.int32())),
    "slice": pa.array([[7], None, *ROWS, [8]], pa.list_(pa.int32()))[2:-1],
    "slice of fixed": pa.concat_arrays([FIXED[3:], FIXED])[3:],
    "tensor": pa.fixed_shape_tensor(pa.int32(), [3]).wrap_array(FIXED),
    "other extension": pa.opaque(pa.list_(pa.int32()), "rows", "somebody").wrap_array(lists_of(OWNED)),
    "dictionary cells": lists_of(OWNED.dictionary_encode()),
    "dictionary of rows": pa.DictionaryArray.from_arrays(pa.array(range(6), pa.int8()), lists_of(OWNED)),
    "runs": pa.RunEndEncodedArray.from_arrays(pa.array(range(1, 7), pa.int32()), lists_of(OWNED)),
}
# Cells that are only moved, each standing for its number.
CELLS = {
    "strings": lambda number: f"text {number}",
    "structs": lambda number: {"a": number, "b": [str(number)]},
    "timestamps": lambda number: np.datetime64(number, "us").item(),
    "lists": lambda number: [number] * number,
}
MOVING = [
    "shuffle --seed 3",
    "convert",
    "head -n 4",
    "reverse -c x",
    "pad -c x --before 1 --multiple-of 3 --fill null",
    "unpad -c x --after 1",
    "slice -c x --last 2",
    "roll -c x --by 1",
    "roll -c x --by 1 --axis 0",
    "mask -c x --mode sequence --lengths 1 --fill null",
    "gather -c x --at 2,0,1",
    "filter -c x --where pos(x)!=1",
    "filter --where row()!=2",
    "sort -c x --by i",
    "concat -c x,y --as z",
    "window --size 2",
    "pack --to 4",
    "pack --to 7 --strategy best-fit",
]
COMPUTING = [
    "set z=x+1",
    "set z=sum(x)",
    "stack -c x,y --as z",
    "sample --range 0,6 --count 2 --not-in x --as z",
    "explode -c x",
    "categorify -c x",
    "set s=row()%2 then mix --by s --weights 0=1,1=2 -c y --total 20",
    "set s=row()%2 then group --by s",
    "cast -c x --to int8",
    "sort -c x --by x",
    "sparsify -c x --indices-as at",
    "densify --indices i --values x --width 3",
    "gather-pad -c x --before 1 --after 1",
    "mask -c x --where x>1",
    "unpad -c x --value 0",
    "dedup -c x --cluster-as first",
    "split --by x --into a=1,b=1",
    "dedup -c x --near 0.5 --ngram 1",
    f"decontaminate -c x --ngram 1 --against {ROOT}/samples/docs.parquet --matched-as found",
]
INDICES = pa.array([row and [2, 0, 1] for row in ROWS], pa.list_(pa.int8()))


def table_of(array):
    return pa.table({"x": array, "y": array, "i": INDICES})


def result(step, array, **options):
    return Chain.parse(step)(table_of(array), seed=0, **options).to_pydict()


def test_every_verb_is_tried():
    # tests/text has the layouts of text.
    assert {verb.name for step in MOVING + COMPUTING for verb in Chain.parse(step).verbs} == set(VERBS) - {
        "tokenize",
        "detokenize",
    }


@pytest.mark.parametrize("step", MOVING + COMPUTING)
def test_layouts(step):
    want = result(step, pa.array(ROWS, pa.list_(pa.int32())))
    for name, array in LAYOUTS.items():
        assert result(step, array) == want, name
        with pa.ipc.new_file("in", table_of(array).schema) as writer:
            writer.write(table_of(array))
        Chain.parse(step).run("in", "out.parquet", chunk_rows=2)
        assert read("out.parquet").to_pydict() == want, name


@pytest.mark.parametrize("step", MOVING)
@pytest.mark.parametrize("cells", CELLS)
def test_cells_that_are_no_numbers(cells, step):
    def spelled(rows):
        return [row and [None if cell is None else CELLS[cells](cell) for cell in row] for row in rows]

    numbers = result(step, lists_of(OWNED))
    want = {name: rows if name == "i" else spelled(rows) for name, rows in numbers.items()}
    array = lists_of(pa.array(spelled([OWNED.to_pylist()])[0]))
    assert result(step, array) == result(step, array, chunk_rows=1) == want


@pytest.mark.parametrize("step", [step for step in MOVING + COMPUTING if "-c x " in f"{step} " and "by x" not in step])
def test_a_list_inside_a_struct(step):
    want = result(step, lists_of(OWNED))
    step = step.replace("pos(x)", "pos(s.x)").replace("x>1", "s.x>1")
    table = pa.table({"s": pa.StructArray.from_arrays([pa.array(range(6)), LAYOUTS["view"]], "nx"), "i": INDICES})
    got = Chain.parse(step.replace("-c x", "-c s.x"))(table).to_pydict()
    if "x" in want:
        assert [row["x"] for row in got["s"]] == want["x"]
    else:
        assert list(got.values()) == list(want.values())


@pytest.mark.parametrize("permutation", [None, [1, 0]])
def test_null_rows_of_a_tensor_in_parquet(permutation):
    stored = np.arange(18, dtype=np.float32).reshape(3, 2, 3)
    storage = pa.FixedSizeListArray.from_arrays(pa.array(stored.ravel()), 6, mask=pa.array([False, True, False]))
    kind = pa.fixed_shape_tensor(pa.float32(), [2, 3], permutation=permutation)
    # Older pyarrow cannot write it either, so the rows are stored as plain lists under the tensor's schema.
    table = pa.table({"x": pa.array(storage.to_pylist(), pa.list_(pa.float32()))})
    with pq.ParquetWriter("in", table.schema, store_schema=False) as writer:
        writer.write(table)
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(pa.schema({"x": kind}).serialize())})
    first, _, last = (stored.transpose(0, 2, 1) if permutation else stored).tolist()
    assert read("in")["x"].to_pylist() == [first, None, last]


@pytest.mark.parametrize("steps", ["head -n 2", "filter --where len(x)>0 then head -n 2"])
def test_a_damaged_shard_past_a_head_raises_nothing(host_cli, steps):
    os.mkdir("shards")
    for name in "abc":
        pq.write_table(pa.table({"x": [[1], [2]]}), f"shards/{name}.parquet")
    os.truncate("shards/b.parquet", 50)
    host_cli(*steps.split(), "shards", "-o", "out.arrow")
    assert read("out.arrow").to_pydict() == {"x": [[1], [2]]}
    with pytest.raises(SeqtoolError, match=r"b\.parquet.*cut short"):
        Chain.parse(steps.replace("-n 2", "-n 3")).run("shards", "out.arrow")
