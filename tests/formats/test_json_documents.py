import gzip

import pytest

from seqtool.formats.detect import Opening, open_reader

from .tables import rows

EMPTY = {"b.jsonl": b"", "b.json": b" \r\n", "b.ndjson": b"\n" * 5000, "b.jsonl.gz": gzip.compress(b"")}


@pytest.mark.parametrize("name", EMPTY)
def test_an_empty_shard_has_no_rows(tmp_path, name):
    (tmp_path / name).write_bytes(EMPTY[name])
    (tmp_path / "a.jsonl").write_text('{"x": [1]}')
    reader = open_reader(str(tmp_path / name), Opening(None, False, None))
    assert (reader.rows, reader.schema.names, reader.is_inferred) == (0, [], True)
    assert rows(tmp_path / name, tmp_path / "a.jsonl", tmp_path / name) == [[1]]
