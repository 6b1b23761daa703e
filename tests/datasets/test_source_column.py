import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain


@pytest.fixture
def inputs(host_cli, tmp_path):
    (tmp_path / "web").mkdir()
    for name, rows in {"web/a": [[1], [2]], "web/b": [[3]], "007": [[4]]}.items():
        pq.write_table(pa.table({"x": rows}), f"{name}.parquet")


def sources(path):
    return pq.read_table(path)["src"].to_pylist()


def test_each_row_gets_its_input_as_written(host_cli, inputs):
    host_cli("convert", "web/", "./007.parquet", "web/b*", "--source-as", "src", "-o", "out.parquet")
    assert sources("out.parquet") == ["web/", "web/", "web/", "./007.parquet", "web/b*"]


def test_it_works_from_python_and_in_info(host_cli, inputs):
    batch = next(Chain.parse("convert").batches(["007.parquet", "web"], rows=2, source_as="src"))
    assert batch["src"].to_pylist() == ["007.parquet", "web"]
    assert list(json.loads(host_cli("info", "web", "--source-as", "src", "--json").stdout)["columns"]) == ["x", "src"]


def test_a_taken_name_is_refused(host_cli, inputs):
    assert "exists already" in host_cli("convert", "web", "--source-as", "x", "-o", "o.parquet", status=2).stderr


def test_shards_get_the_input_and_resume_follows_its_spelling(host_cli, inputs):
    def run(folder):
        host_cli("convert", folder, "--source-as", "src", "-o", "out/", "--resume", "--report", "report.json")
        with open("report.json") as report:
            return json.load(report)["shards"]["written"], sources("out/a.parquet")

    assert run("web") == (2, ["web", "web"])
    assert run("web") == (0, ["web", "web"])
    shutil.move("web", "books")
    assert run("books/") == (2, ["books/", "books/"])
