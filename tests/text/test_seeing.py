"""`info --tokenizer`, and the preview on a terminal."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq

from tests.command_line import on_terminal
from tests.text.models import SAMPLE


def test_info_counts_tokens_and_decodes_the_first_rows(host_cli):
    ids = [[83, 258, 1000], None, [64, 5000, 64], [64]]
    labels = [[-100, 258, 1000], None, [-100] * 3, [64]]
    pq.write_table(pa.table({"labels": labels, "ids": ids}), "in.parquet")
    words = ["info", "in.parquet", "--tokenizer", SAMPLE, "--chunk-rows", 2]
    tokens = json.loads(host_cli(*words, "--json").stdout)["tokens"]
    assert [tokens[key] for key in ("column", "count", "distinct", "unknown", "masked")] == ["ids", 7, 4, 1, 4]
    assert tokens["commonest"][:2] == [{"id": 64, "text": "a", "count": 3}, {"id": 83, "text": "t", "count": 1}]
    assert [[(part["text"], part["masked"]) for part in row["parts"]] for row in tokens["rows"]] == [
        [("t", True), ("he<|endoftext|>", False)],
        [],
        [("a<unknown [5000]>a", True)],
    ]
    assert "1 id outside it; the labels mask 57.1%" in host_cli(*words).stdout
    assert "    'the<|endoftext|>'\n" in host_cli(*words, "-c", "ids").stdout


def test_a_preview_of_long_rows_shows_dozens_of_cells_of_each_column(tmp_path):
    rows = {name: [list(range(start, start + 500))] * 7 for name, start in (("a", 1000), ("b", 2000), ("c", 3000))}
    pq.write_table(pa.table(rows | {"text": ["word " * 500] * 7}), tmp_path / "in.parquet")
    status, shown = on_terminal("-q", "convert", str(tmp_path / "in.parquet"))
    assert status == 0 and "5 of 7 rows" in shown and max(map(len, shown.splitlines())) <= 100
    for first in "123":
        cells = set(re.findall(rf"\b{first}\d\d\d\b", shown))
        assert len(cells) >= 36 and {f"{first}000", f"{first}499"} <= cells
    assert shown.count("word") >= 5 * 36
