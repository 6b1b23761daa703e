"""Files as common writers save them, against their manifest. SEQTOOL_TEST_CORPUS may name one more such folder."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from seqtool.errors import DataError
from tests.formats.tables import comparable, read

FOLDERS = [Path(__file__).parent / "corpus", *map(Path, filter(None, [os.environ.get("SEQTOOL_TEST_CORPUS")]))]
CASES = [
    pytest.param(folder, entry, id=f"{entry['path']}:{entry['column']}")
    for folder in FOLDERS
    for entry in json.loads((folder / "manifest.json").read_text())
]
CAUSES = {
    "truncated.parquet": "cut short",
    "truncated.npy": "cut short",
    "zero_bytes.parquet": "empty",
    "lfs_pointer.parquet": "Git LFS pointer",
    "object_array.npy": "pickled",
    "lengths_do_not_sum.npz": "sum to 12.* has 10",
}


def read_column(folder, entry, **options):
    if cuts := entry.get("lengths"):
        options[f"{entry['lengths_kind']}_from"] = str(folder / cuts) if cuts.endswith(".npy") else cuts
    name, *fields = entry.get("field_path") or [entry["column"] or "values"]
    column = read(folder / entry["path"], names=[name], **options).column(0)
    return pc.struct_field(column, fields) if fields else column


@pytest.mark.parametrize("options", [{}, {"chunk_rows": 5, "memory": 1 << 16}], ids=["whole", "small"])
@pytest.mark.parametrize(("folder", "entry"), CASES)
def test_input(folder, entry, options):
    if entry["expect"] == "refusal":
        with pytest.raises(DataError, match=CAUSES[entry["path"]]):
            read_column(folder, entry, **options)
        return
    if entry["row_count"] > 1000 and options:
        options = {"memory": 1 << 20}
    column = read_column(folder, entry, **options)
    element = column.type
    while hasattr(element, "value_type"):
        element = element.value_type
    if pa.types.is_timestamp(element):
        column = column.cast(pa.list_(pa.int64()))
    elif entry["kind"] != "other":
        assert element == pa.from_numpy_dtype(np.dtype(entry["dtype"]))
    first, last = column[:50].to_pylist(), column[-5:].to_pylist()
    if entry.get("tensor_shape"):
        first = [np.ravel(row).tolist() for row in first]
    assert len(column) == entry["row_count"]
    assert comparable(first) == comparable(entry["rows"])
    assert "last_rows" not in entry or comparable(last) == comparable(entry["last_rows"])
