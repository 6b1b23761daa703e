import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float16_rounds_to_even_at_every_step(device, dtype):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(dtype)
    ties = (halves[:-1] + halves[1:]) / 2
    sizes = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [65519, np.inf, 1e-40]])
    values = np.concatenate([sizes, -sizes]).astype(dtype)
    table = pa.table({"x": pa.ListArray.from_arrays([0, len(values)], values)})
    got = Chain.parse("cast --to float16")(table, device=device)["x"][0].values.to_numpy()
    assert np.array_equal(got.view(np.uint16), values.astype(np.float16).view(np.uint16))
