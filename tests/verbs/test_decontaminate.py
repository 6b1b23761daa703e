import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain
from tests.reference.hashing import contaminated
from tests.verbs.files import counts, ragged, read, refusal, report, result, write


def matches(cli, rows, options):
    return result(cli, f"decontaminate --matched-as found {options}", {"x": rows})["found"].to_pylist()


def test_thirteen_cells_count_and_twelve_do_not(cli):
    write({"x": [list(range(20))], "other": [[99]]}, "evals.arrow")
    rows = [[50, *range(7, 20)], list(range(8, 21)), list(range(6)), list(range(6, 13)), None, [], [99]]
    assert result(cli, "decontaminate --against evals.arrow", {"x": rows})["x"].to_pylist() == rows[1:]
    assert (counts("x")[2], report()["steps"][0]["rows_removed"]) == (14, 1)


def test_a_short_row_counts_whole_and_an_empty_one_not_at_all(cli):
    write({"question": [[], None, [7, 8], [1, 2, 3, 4], [0, 0, 0]], "id": range(5)}, "evals.arrow")
    rows = [[7, 8], [5, 7, 8], [7], [8], [1, 2, 3], [9] * 30 + [1, 2, 3, 4], [0, 0], [], [1, 2, 7, 8, 5]]
    assert matches(cli, rows, "--against evals.arrow") == [True, True, False, False, False, True, False, False, True]


@pytest.mark.parametrize("ngram", [1, 13, 1024])
def test_runs_at_the_edges_of_tiles(cli, ngram):
    write({"x": [list(range(1, ngram + 1))]}, "evals.arrow")
    rows = [[0] * before + list(range(1, ngram + 1)) for before in (2048 - ngram, 2047, 2048, 5000)]
    rows += [row[:-1] for row in rows]
    assert matches(cli, rows, f"--against evals.arrow --ngram {ngram}") == [True] * 4 + [False] * 4


def test_values_match_whatever_their_type(host_cli):
    write({"x": pa.array([[5, 6], [2**64 - 1]], pa.list_(pa.uint64()))}, "evals.arrow")
    for kind in (pa.int8(), pa.int64(), pa.float32()):
        assert matches(host_cli, pa.array([[5, 6], [-1]], pa.list_(kind)), "--against evals.arrow") == [True, False]


def test_folders_globs_and_several_tables(host_cli):
    os.mkdir("evals")
    pq.write_table(pa.table({"ids": [[1, 2]]}), "evals/a.parquet")
    pq.write_table(pa.table({"ids": [[3, 4]]}), "evals/b.parquet")
    Path("more.jsonl").write_text('{"tokens": [5, 6], "name": "a"}\n')
    np.save("last.npy", np.array([[7, 8]], np.uint16))
    rows = [[1, 2], [3, 4], [5, 6], [7, 8], [2, 3]]
    assert matches(host_cli, rows, "--against evals --against more.jsonl --against last.npy") == [True] * 4 + [False]
    assert matches(host_cli, rows, "--against evals/b*") == [False, True, False, False, False]


@pytest.mark.parametrize("memory", ["200K", "1G"])
def test_a_table_larger_than_memory(cli, memory):
    random = np.random.default_rng(0)
    lengths = [*random.integers(8, 200, size=400), 20_000]
    against = ragged(lengths, random.integers(4, size=sum(lengths), dtype=np.int32))
    rows = random.integers(4, size=(500, 25)).tolist()
    wanted = contaminated(rows, against.to_pylist(), 11)
    assert 50 < sum(wanted) < 450
    assert (
        matches(cli, rows, f"--against {write({'x': against}, 'evals.arrow')} --ngram 11 --memory {memory}") == wanted
    )


def test_arrays_in_python(tmp_path):
    chain = Chain.parse(f"decontaminate --against {write({'x': [[1, 2]]}, tmp_path / 'evals.arrow')}")
    assert chain(np.array([[0, 1, 2], [2, 1, 0]])).tolist() == [[2, 1, 0]]


@pytest.mark.parametrize("against", ["evals/a.arrow", "evals", "evals/*.arrow"])
def test_resume_sees_a_changed_table(host_cli, against):
    os.mkdir("evals")
    line = ["decontaminate", "--against", against, write({"x": [[1], [2]]}), "-o", "out/", "--resume"]
    for banned, left in ((1, 2), (2, 1)):
        write({"x": [[banned]]}, "evals/a.arrow")
        host_cli(*line)
        assert read("out/in.arrow")["x"].to_pylist() == [[left]]


@pytest.mark.parametrize(
    ("against", "message"),
    [
        ({"text": ["a b"]}, "Run tokenize on it first"),
        ({"x": ["a b"], "y": [[1]]}, "needs a sequence column"),
        ({"a": [[1]], "b": [[2]]}, "several sequence columns"),
        ({"x": [["a"]]}, "can never equal"),
    ],
)
def test_a_table_that_could_never_match_is_refused(host_cli, against, message):
    found = refusal(host_cli, f"decontaminate --against {write(against, 'evals.arrow')}", {"x": [[1]]}, 2)
    assert message in found
    assert "evals.arrow" in found
