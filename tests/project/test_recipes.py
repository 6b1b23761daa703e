"""Each command of docs/recipes.md, on each device, against the same job in plain Python."""

import csv
import json
import shlex
import struct
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.recipes.jobs import JOBS
from tests.conftest import ROOT
from tests.recipes_page import SECTIONS, blocks, commands, run_in_shell, run_section

EOS = 50256


def sample(name):
    return pq.read_table(ROOT / "samples" / f"{name}.parquet").to_pylist()


def assert_files(folder, **expected):
    """Each column is its rows and its type."""
    assert sorted(path.stem for path in Path(folder).iterdir()) == sorted(expected)
    for name, (rows, dtype) in expected.items():
        np.testing.assert_array_equal(np.load(f"{folder}/{name}.npy"), np.array(rows, dtype), strict=True, err_msg=name)


def test_every_section_with_commands_is_tested():
    source = Path(__file__).read_text()
    assert [title for title in SECTIONS if blocks(title) and f'"{title}"' not in source] == []


def test_info(tmp_path):
    assert [run_in_shell("Choosing a length", tmp_path)] == blocks("Choosing a length", "text")


def test_pretraining(cli):
    run_section("Pretraining", cli)
    documents = [[*row["input_ids"], EOS] for row in sample("docs")]
    lengths = [len(document) for document in documents]

    # They all fit in one row.
    longest_first, room = sorted(documents, key=len, reverse=True), 2048 - sum(lengths)
    assert_files(
        "out/packed",
        input_ids=([[token for it in longest_first for token in it] + [EOS] * room], "int32"),
        position_ids=([[at for it in longest_first for at in range(len(it))] + list(range(room))], "int32"),
        length=([sum(lengths)], "int32"),
    )

    tokens = [token for document in documents for token in document]
    positions = [min(at, cell % 512) for cell, at in enumerate(at for n in lengths for at in range(n))]
    rows = [np.reshape(cells[: len(cells) // 512 * 512], (-1, 512)) for cells in (tokens, positions)]
    assert_files("out/joined", input_ids=(rows[0], "int32"), position_ids=(rows[1], "int32"))

    count = len(documents)
    index = (*lengths, *(2 * sum(lengths[:row]) for row in range(count)), *range(count + 1))
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, count, count + 1)
    assert Path("out/docs.idx").read_bytes() == header + struct.pack(f"<{count}i{2 * count + 1}q", *index)
    assert np.fromfile("out/docs.bin", "<u2").tolist() == tokens


def test_fine_tuning(cli):
    run_section("Fine-tuning", cli)
    expected = []
    for row in sample("chat"):
        answer = [*row["completion"], EOS]
        ids, labels = (row["prompt"] + answer)[:32], ([-100] * len(row["prompt"]) + answer)[:32]
        room = 32 - len(ids)
        mask = [0] * room + [1] * len(ids)
        expected.append({"input_ids": [EOS] * room + ids, "attention_mask": mask, "labels": [-100] * room + labels})
    assert {row["attention_mask"][0] for row in expected} == {0, 1}, "some rows are padded, and some cut"
    (shard,) = Path("out/chat").glob("*.arrow")
    assert pa.ipc.open_stream(shard.read_bytes()).read_all().to_pylist() == expected
    shifted = [row | {"shift_labels": [*row["labels"][1:], -100]} for row in expected]
    assert pq.read_table("out/shifted.parquet").to_pylist() == shifted


def test_recommenders(cli):
    run_section("Recommenders", cli)
    users, embeddings = sample("history"), np.load(ROOT / "samples" / "item_embeddings.npy")
    liked = [[at for at, rating in enumerate(user["rating"]) if rating >= 3][-50:] for user in users]
    items, times = (
        [[it[name][at] for at in own] for it, own in zip(users, liked, strict=True)] for name in ("item", "time")
    )
    padded_items, padded_times = ([[0] * (50 - len(row)) + row for row in rows] for rows in (items, times))
    assert_files(
        "out/history",
        user=([user["user"] for user in users], "int64"),
        item=(padded_items, "int32"),
        time=(padded_times, "int64"),
        seen=([[item in row for item in range(200)] for row in items], "uint8"),
        vectors=(embeddings[padded_items], "float32"),
    )


def test_histories_from_a_log(cli):
    run_section("Recommenders", cli)
    with open(ROOT / "samples" / "ratings.csv") as file:
        liked = [
            {name: int(text) for name, text in row.items()} for row in csv.DictReader(file) if row["rating"] >= "3"
        ]
    counts = Counter(row["item"] for row in liked)
    ids = {item: number for number, item in enumerate(sorted(counts, key=lambda item: (-counts[item], item)), 2)}
    histories = {}
    for row in sorted(liked, key=lambda row: (row["user"], row["time"])):
        histories.setdefault(row["user"], [0] * 50).append(ids[row["item"]])
    assert_files("out/log", user=(list(histories), "int64"), item=([row[-50:] for row in histories.values()], "int32"))


def test_audio(cli):
    run_section("Audio frames", cli)
    clips, shifts, starts = (np.load(f"out/audio/{name}.npy").tolist() for name in ("clip", "shift", "start"))
    drawn = dict(zip(clips, zip(shifts, starts, strict=True), strict=True))
    assert len(set(shifts)) == len(drawn) > 5
    windows = []
    for row in sample("audio"):
        if len(row["frames"]) >= 32:
            shift, start = drawn[row["clip"]]
            assert 0 <= shift < 1000
            assert 0 <= start < len(row["frames"])
            frames = np.roll(row["frames"], shift, axis=0)
            frames[start : start + 10] = 0
            windows += [(row["clip"], shift, start, frames[at : at + 32]) for at in range(0, len(frames) - 31, 16)]
    names, types = ("clip", "shift", "start", "frames"), ("int64", "int64", "int64", "float32")
    assert_files("out/audio", **dict(zip(names, zip(zip(*windows, strict=True), types, strict=True), strict=True)))


def test_sparse_to_dense_and_back(cli):
    run_section("Sparse to dense and back", cli)
    rows = sample("sparse")
    dense = np.zeros((len(rows), 64), np.float32)
    for number, row in enumerate(rows):
        dense[number, row["index"]] = row["value"]
    np.testing.assert_array_equal(np.load("out/dense.npy"), dense, strict=True)
    assert pq.read_table("out/sparse.parquet").to_pylist() == [
        {"values": it["value"], "index": it["index"]} for it in rows
    ]


def test_events(cli):
    run_section("Particle events", cli)
    types = {"pt": "float32", "eta": "float32", "phi": "float32", "charge": "int8"}
    events, sums, hardest = [], [], []
    for row in sample("events"):
        particles = [it for it in zip(*(row[name] for name in types), strict=True) if it[0] > 20 and abs(it[1]) < 2.4]
        if len(particles) >= 2:
            events.append(row["event"])
            sums.append(sum(it[0] for it in particles))
            hardest.append([*sorted(particles, reverse=True), *[(0, 0, 0, 0)] * 2][:4])
    columns = {name: (np.array(hardest)[:, :, at], dtype) for at, (name, dtype) in enumerate(types.items())}
    assert_files("out/events", event=(events, "int64"), ht=(sums, "float32"), **columns)


def test_a_job_in_a_file(tmp_path):
    run_in_shell("Keeping a job in a file", tmp_path)
    expected = [{name: ([0] * 20 + row[name])[-20:] for name in ("item", "time")} for row in sample("history")]
    assert pq.read_table(tmp_path / "out" / "last.parquet").to_pylist() == expected
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    keys = {*report, *report["steps"][0], *report["steps"][0]["columns"]["item"]}
    assert [key for key in keys if f"`{key}`" not in SECTIONS["Knowing what was lost"]] == []


@pytest.mark.parametrize("job", JOBS)
def test_the_benchmark_times_the_commands_on_the_page(job):
    """But for the width of a chat, which suits its own input, and the random numbers, which its peers need too."""
    steps = JOBS[job].steps.replace("EMBEDDINGS", "samples/item_embeddings.npy").replace("--to 512", "--to 32")
    assert any(
        shlex.join(shlex.split(steps)).rstrip("'") in shlex.join(it) for title in SECTIONS for it in commands(title)
    )
