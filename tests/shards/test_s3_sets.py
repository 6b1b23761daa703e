"""{n} and {split} in a bucket."""

import pytest
from pyarrow import fs

from seqtool.errors import RunError
from seqtool.storage.s3 import upload
from tests.formats.tables import read, write

pytestmark = pytest.mark.slow


def test_a_set_in_a_bucket_replaces_the_old_one_or_is_marked(host_cli, s3, monkeypatch):
    out = f"s3://{s3.base_path}out"
    options = ("-o", out + "/{split}-{n}.parquet", "--rows-per-file", 1)
    write({"x": [1, 2, 3, 4], "split": list("aaab")}, "old.parquet")
    write({"x": [5, 6], "split": list("aa")}, "new.parquet")
    host_cli("convert", "old.parquet", *options)
    assert read(out + "/a-*")["x"].to_pylist() == [1, 2, 3]

    delete, deleted = upload.delete, []

    def delete_two(address):
        if len(deleted) == 2:
            raise RunError("the store is down")
        deleted.append(delete(address))

    with monkeypatch.context() as patch:
        patch.setattr(upload, "delete", delete_two)
        host_cli("convert", "new.parquet", *options, status=1)
    assert "was killed" in host_cli("convert", out + "/", "-o", "back.parquet", status=3).stderr

    host_cli("convert", "new.parquet", *options)
    names = sorted(file.base_name for file in s3.get_file_info(fs.FileSelector("out", recursive=True)))
    assert names[1:] == ["a-00000.parquet", "a-00001.parquet"] and names[0].startswith(".seqtool-set-")
    assert read(out + "/")["x"].to_pylist() == [5, 6]


@pytest.mark.parametrize("output", ["local.parquet", "BUCKET/out/{n}.parquet --rows-per-file 2"])
def test_a_vocabulary_in_a_bucket(host_cli, s3, output):
    bucket = f"s3://{s3.base_path}".rstrip("/")
    write({"x": [7, 9, 9]}, "in.parquet")
    host_cli(*f"categorify --vocab-out BUCKET/vocab.parquet in.parquet -o {output}".replace("BUCKET", bucket).split())
    host_cli("categorify", "--vocab", f"{bucket}/vocab.parquet", "in.parquet", "-o", "again.parquet")
    assert read("again.parquet")["x"].to_pylist() == [3, 2, 2]
