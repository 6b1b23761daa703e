"""Files of a folder that are not more rows, and JSON shards that must not cost more than they hold."""

import json
import os
import shlex
from pathlib import Path

import numpy as np
import pytest

import seqtool
from seqtool.datasets import merging
from seqtool.errors import DataError, UsageError
from seqtool.formats.jsonl import reader


@pytest.fixture(autouse=True)
def folder(host_cli):
    os.mkdir("d")


def shards(*rows):
    for number, row in enumerate(rows):
        Path(f"d/{number}.jsonl").write_text(json.dumps(row) + "\n")


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def refusal(kind, output="out.jsonl"):
    with pytest.raises(kind) as caught:
        seqtool.Chain().run("d", output, device="cpu")
    return caught.value


@pytest.mark.parametrize(("link", "target"), [("d/latest.jsonl", "v1/a.jsonl"), ("d/latest", "v1")])
def test_a_link_to_another_file_is_refused(host_cli, link, target):
    os.mkdir("d/v1")
    Path("d/v1/a.jsonl").write_text('{"x": 1}\n')
    os.symlink(target, link)
    error = refusal(UsageError)
    assert "read twice" in error.cause and error.path.startswith(link)
    host_cli("convert", "d", "-o", "out.jsonl", *shlex.split(error.hint.splitlines()[0])[-2:])
    assert lines("out.jsonl") == [{"x": 1}]


def test_equal_shards_of_a_download_cache_are_both_read(host_cli):
    Path("blob").write_text('{"x": 1}\n')
    for number in range(2):
        os.symlink("../blob", f"d/{number}.jsonl")
    host_cli("convert", "d", "-o", "out.jsonl")
    assert lines("out.jsonl") == [{"x": 1}] * 2


@pytest.mark.parametrize("name", ["run1.json", "run1", "run1.jsonl"])
def test_a_report_is_passed_over(host_cli, name):
    shards({"x": 1}, {"x": 2})
    host_cli("convert", "d", "-o", "o/", "--report", f"o/{name}")
    host_cli("convert", "o", "-o", "out.jsonl")
    assert lines("out.jsonl") == [{"x": 1}, {"x": 2}]


def test_numbered_files_of_two_columns_are_refused(host_cli):
    for name, values in {"x_0": [1, 2], "x_1": [3], "y_0": [4, 5], "y_1": [6]}.items():
        np.save(f"d/{name}.npy", values)
    one, everything = (shlex.split(line)[-1] for line in refusal(UsageError).hint.splitlines())
    for pattern, expected in ((one, [1, 2, 3]), (everything, [1, 2, 3, 4, 5, 6])):
        host_cli("convert", pattern, "-o", "out.npy")
        assert np.load("out.npy").tolist() == expected


@pytest.mark.parametrize("output", ["out.jsonl", "o/"])
def test_free_form_keys_over_many_files_are_bounded(host_cli, monkeypatch, output):
    monkeypatch.setattr(merging, "MAX_ADDED_COLUMNS", 3)
    shards(*({f"key{number}": 0, "id": number} for number in range(8)))
    assert "free-form keys" in refusal(DataError, output).cause
    host_cli("convert", "d", "--keep", "id", "-o", output)
    written = sorted(Path("o").glob("*.jsonl")) or [output]
    assert [row for path in written for row in lines(path)] == [{"id": number} for number in range(8)]


def test_each_shard_is_scanned_once(host_cli, monkeypatch):
    shards({"x": [1]}, {"x": [2.5, 3]}, {"x": []})
    scanned, infer = [], reader.infer_block
    monkeypatch.setattr(reader, "infer_block", lambda block: scanned.append(block) or infer(block))
    host_cli("pad", "--to", "longest", "d", "-o", "o/")
    assert lines("o/0.jsonl") == [{"x": [1.0, 0.0]}]
    assert len(scanned) == 3
