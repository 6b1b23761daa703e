"""A prefix in a bucket follows the rules of a local folder."""

import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def prefix(s3):
    def fill(*names):
        for value, name in enumerate(names):
            with s3.open_output_stream(f"in/{name}", compression=None) as stream:
                stream.write(b'{"x": [%d]}\n' % value)
        return f"s3://{s3.base_path}in"

    return fill


def test_side_files_and_order(host_cli, prefix):
    address = prefix("d=2/p.2.jsonl", "d=2/p.10.jsonl", "d=10/p.jsonl", "d=2_$folder$", "meta.json", "x.jsonl")
    for path in (address, f"{address}/**/*.jsonl"):
        host_cli("convert", path, "--exclude", "x.jsonl", "-o", "out.parquet")
        assert pq.read_table("out.parquet").to_pydict() == {"x": [[0], [1], [2]], "d": [2, 2, 10]}


@pytest.mark.parametrize(
    ("names", "below", "status", "word"),
    [
        (["d=1/a.jsonl", "_delta_log/0.json"], "/d=1", 3, "Delta"),
        (["data/a.jsonl", "metadata/v1.metadata.json"], "/data/*", 3, "Iceberg"),
        (["train/a.jsonl", "test/a.jsonl"], "", 2, "/in/train/"),
        (["a-0-of-2.jsonl"], "/", 3, "a-1-of-2"),
        (["a.jsonl", "_shards/0.json"], "", 3, "--resume"),
    ],
)
def test_refusals(host_cli, prefix, names, below, status, word):
    assert word in host_cli("convert", prefix(*names) + below, "-o", "out.parquet", status=status).stderr
