"""A fill for cells that are lists, structs or maps fits at every depth, or is refused."""

import pyarrow as pa
import pytest

from tests.verbs.files import refusal, result

POINT = pa.struct([("a", pa.int64())])


@pytest.mark.parametrize(
    ("kind", "fill", "cause"),
    [
        (pa.list_(pa.int32()), "[1.5]", "1.5 does not fit int32"),
        (pa.list_(pa.float32()), "[1e40]", "does not fit float32"),
        (pa.list_(pa.timestamp("s")), "[1.5]", "1.5 does not fit"),
        (pa.list_(pa.string()), '"xy"', "'xy' is text"),
        (POINT, '{"a": 1.5}', "1.5 does not fit int64"),
        (pa.list_(POINT), '[{"a": 1, "b": 2}]', "no field 'b'"),
        (pa.map_(pa.string(), pa.int8()), '{"k": 0.5}', "0.5 does not fit int8"),
    ],
)
def test_nothing_is_bent(host_cli, kind, fill, cause):
    assert cause in refusal(host_cli, f"pad --to 1 --fill '{fill}'", {"x": pa.array([[]], pa.list_(kind))}, 2)


def test_what_fits_is_kept(host_cli):
    kind = pa.struct([("n", pa.list_(pa.int8())), ("ok", pa.bool_()), ("tags", pa.map_(pa.string(), pa.float32()))])
    line = """pad --to 1 --fill '{"n": [1, null], "ok": true, "tags": {"k": 0.5}}'"""
    padded = result(host_cli, line, {"x": pa.array([[]], pa.list_(kind))})
    assert padded["x"].to_pylist() == [[{"n": [1, None], "ok": True, "tags": [("k", 0.5)]}]]
