"""Parquet files that were joined end to end."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.formats.tables import piped


def file_of(rows, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"x": pa.array(rows, pa.list_(pa.int64()))}), sink, **options)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("page_index", [False, True])
@pytest.mark.parametrize("last", [[[1]], [[2]], [], [[row] for row in range(1000)]], ids=len)
def test_joined_files_are_refused(host_cli, last, page_index):
    data = file_of([[1]], write_page_index=page_index) + file_of(last, write_page_index=page_index)
    Path("in.parquet").write_bytes(data)
    with piped(data) as pipe:
        for source in (pipe, "in.parquet"):
            assert "several Parquet files" in host_cli("convert", source, "-o", "out.parquet", status=3).stderr


def test_a_value_may_look_like_a_seam(host_cli):
    table = pa.table({"text": ["PAR1PAR1"]})
    pq.write_table(table, "in.parquet", compression="none", write_page_index=True)
    host_cli("convert", "in.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet") == table
