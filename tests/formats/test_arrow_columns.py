"""Arrow arrays in every layout become columns, and come back with the same values."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given

from seqtool.data.from_arrow import arrow_column, as_column, column_type, row_offsets
from seqtool.data.to_arrow import arrow_schema, as_arrow
from tests.formats.strategies import some_examples, tables
from tests.formats.tables import comparable, rows, schema_of

ITEMS = pa.array([10, 11, 12, 13, 14], pa.int16())
TENSORS = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
LAYOUTS = {
    "null row owns values": (
        pa.ListArray.from_arrays([0, 2, 4, 5], ITEMS, mask=pa.array([False, True, False])),
        [[10, 11], None, [14]],
    ),
    "view": (pa.ListViewArray.from_arrays([3, 0, 1], [2, 3, 0], ITEMS), [[13, 14], [10, 11, 12], []]),
    "dictionary cells": (
        pa.ListArray.from_arrays([0, 1, 3], pa.DictionaryArray.from_arrays([4, None, 0], ITEMS)),
        [[14], [None, 10]],
    ),
    "dictionary of lists": (pa.DictionaryArray.from_arrays([1, 0, None], [[1], [2, 3]]), [[2, 3], [1], None]),
    "runs": (pa.RunEndEncodedArray.from_arrays([2, 4], [[7], None]).slice(1), [[7], None, None]),
    "string views": (pa.array([["a" * 20, None], []], pa.list_(pa.string_view())), [["a" * 20, None], []]),
    "map": (pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())), [[("k", 1)], None]),
    "tensor": (pa.FixedShapeTensorArray.from_numpy_ndarray(TENSORS), TENSORS.tolist()),
    "permuted tensor": (
        pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(pa.float32(), [3, 4], permutation=[1, 0]),
            pa.FixedSizeListArray.from_arrays(TENSORS.ravel(), 12),
        ),
        TENSORS.transpose(0, 2, 1).tolist(),
    ),
    "bool8": (pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 5, None], pa.int8())), [False, True, None]),
    "nothing but nulls": (pa.array([[None], [], None]), [[None], [], None]),
    "required cells": (pa.array([[1], [2, 3]], pa.list_(pa.field("x", pa.int8(), False))), [[1], [2, 3]]),
}


@some_examples
@given(tables(max_columns=1))
def test_column_keeps_values(table):
    array = table.column(0).combine_chunks() if table.column(0).num_chunks != 1 else table.column(0).chunk(0)
    column = as_column(arrow_column(array))
    back = as_arrow(column)
    back.validate(full=True)
    assert back.type == column_type(array.type).arrow
    assert comparable(back.to_pylist()) == comparable(array.to_pylist())
    if column.type.is_sequence:
        lengths = [len(row or []) for row in array.to_pylist()]
        assert np.diff(row_offsets(column)).tolist() == np.diff(row_offsets(arrow_column(array))).tolist() == lengths


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_reads_as_its_values(layout, tmp_path):
    array, expected = LAYOUTS[layout]
    assert as_arrow(as_column(arrow_column(array))).to_pylist() == expected
    batch = pa.record_batch({"x": array})
    with pa.ipc.new_file(tmp_path / "x", batch.schema) as writer:
        writer.write(batch)
        writer.write(batch)
    assert rows(tmp_path / "x") == rows(tmp_path / "x", memory=64) == expected * 2


def described(key, entry, changed):
    """The metadata that is written after a step has changed one column."""
    schema = schema_of(pa.table({"ids": [[1]], "label": [0]}, metadata={key: json.dumps(entry)}))
    del schema.untouched[changed]
    return json.loads(arrow_schema(schema).metadata[key.encode()])


def test_huggingface_features_stay_only_for_untouched_columns():
    features = {"ids": {"_type": "List"}, "label": {"_type": "ClassLabel", "names": ["no", "yes"]}}
    entry = described("huggingface", {"info": {"features": features}, "fingerprint": "abc"}, changed="ids")
    assert entry == {"info": {"features": {"label": features["label"]}}}


def test_pandas_forgets_a_changed_index():
    entry = {"index_columns": ["label"], "columns": [{"name": "ids"}, {"name": "label"}]}
    assert described("pandas", entry, changed="label") == {"index_columns": [], "columns": [{"name": "ids"}]}
