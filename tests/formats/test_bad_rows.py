"""--bad-rows skip, for JSON Lines."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from seqtool import Chain
from seqtool.errors import DataError

BAD = [b'{"x": [1', b"[1]", b'{"x": "\xff"}', b"oops"]


def write_log(path, rows, every):
    """Write rows [0], [1] and so on, with a bad line before each row whose number is a multiple of `every`."""
    lines = []
    for row in range(rows):
        lines += [BAD[(row // every - 1) % len(BAD)]] * (row % every == 0)
        lines.append(json.dumps({"x": [row], "note": "." * 40}).encode())
    Path(path).write_bytes(b"\n".join(lines))


@pytest.mark.parametrize("memory", ["1M", "1G"])
def test_bad_lines_are_passed_over_and_counted(tmp_path, memory):
    write_log(path := tmp_path / "in.jsonl", 3000, 100)
    report = Chain.parse("convert").run(path, tmp_path / "out.parquet", bad_rows="skip", memory=memory)
    assert pq.read_table(tmp_path / "out.parquet")["x"].to_pylist() == [[row] for row in range(3000)]
    assert (report.rows_in, report.bad_rows, report.first_bad_row) == (3000, 30, f"{path}, line 1")
    assert report.dropped["x"] == pytest.approx(30 / 3030)


def test_they_count_for_max_dropped_and_show_in_the_summary(host_cli):
    write_log("in.jsonl", 9, 100)
    words = ["convert", "in.jsonl", "--bad-rows", "skip", "-o", "out.parquet", "--max-dropped"]
    assert "drops 10%" in host_cli(*words, "9", status=3).stderr
    assert not Path("out.parquet").exists()
    assert "skipped 1 bad row, the first in in.jsonl, line 1" in host_cli(*words, "10", "--progress").stderr
    assert "9 rows, 1 bad row skipped" in host_cli("info", "in.jsonl", "--bad-rows", "skip").stdout


def test_a_folder_adds_up_its_shards(tmp_path):
    (folder := tmp_path / "in").mkdir()
    write_log(folder / "a.jsonl", 10, 5)
    write_log(folder / "b.jsonl", 30, 30)
    report = Chain.parse("convert").run(folder, f"{tmp_path}/out/", bad_rows="skip")
    assert (report.rows_out, report.bad_rows) == (40, 3)
    assert report.dropped["x"] == pytest.approx(3 / 43)


def test_a_file_without_one_good_line_is_still_refused(tmp_path):
    (path := tmp_path / "in.jsonl").write_text("{'x': 1}\n{'x': 2}\n")
    with pytest.raises(DataError, match="line 1 is not JSON"):
        Chain.parse("convert").run(path, tmp_path / "out.parquet", bad_rows="skip")
