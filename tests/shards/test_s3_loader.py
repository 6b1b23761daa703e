"""A loader whose source is in a bucket."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Loader, UsageError
from tests.api.loader.sources import numbers
from tests.shards.test_s3 import url

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["parquet/", "npy/*.npy"])
def test_the_cache_and_the_state_follow_the_objects(s3, tmp_path, source):
    def put(name, values):
        pq.write_table(pa.table({"values": values}), f"parquet/{name}.parquet", filesystem=s3)
        with s3.open_output_stream(f"npy/{name}.npy") as stream:
            np.save(stream, values)

    def made():
        return Loader(url(s3, source), 9, cache=tmp_path)

    put("a", [1, 2])
    state = made().state_dict()
    (manifest,) = tmp_path.rglob("manifest.json")
    made().load_state_dict(state)
    assert list(tmp_path.rglob("manifest.json")) == [manifest]
    put("a", [2, 1])
    with pytest.raises(UsageError, match="other data"):
        made().load_state_dict(state)
    put("b", [3])
    assert numbers(made(), "values") == [[2, 1, 3]]
