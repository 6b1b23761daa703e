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


def load_all(folder):
    return {path.stem: np.load(path) for path in Path(folder).iterdir()}


def test_masked_language_model(cli):
    run_section("Masked language models", cli)
    tokens = np.array([token for row in sample("docs") for token in row["input_ids"]], np.int32)
    tokens = tokens[: len(tokens) // 128 * 128].reshape(-1, 128)
    ids, labels = (np.load(f"out/mlm/{name}.npy") for name in ("input_ids", "labels"))
    np.testing.assert_array_equal(np.where(labels == -100, ids, labels), tokens, strict=True)


def test_the_shares_of_masked_tokens(host_cli):
    (words,) = commands("Masked language models")
    pq.write_table(pa.table({"input_ids": [np.full(1_280_000, 7, np.int32)]}), "many.parquet")
    host_cli(*("many.parquet" if word.startswith("samples/") else word for word in words))
    chosen = np.load("out/mlm/input_ids.npy")[np.load("out/mlm/labels.npy") == 7]
    drawn = chosen[(chosen != 7) & (chosen != 50257)]
    shares = [len(chosen) / 1_280_000, np.mean(chosen == 50257), len(drawn) / len(chosen), np.mean(chosen == 7)]
    np.testing.assert_allclose(shares, [0.15, 0.8, 0.1, 0.1], atol=0.003)
    np.testing.assert_allclose(np.quantile(drawn, [0, 0.5, 1]), [0, 25128, 50256], atol=600)


def test_leave_one_out(cli):
    run_section("Leave-one-out", cli)
    users = [row for row in sample("history") if row["item"]]
    counts = Counter(item for row in users for item in row["item"])
    ids = {item: number for number, item in enumerate(sorted(counts, key=lambda item: (-counts[item], item)), 2)}
    histories = [[ids[item] for item in row["item"]] for row in users]
    negatives = np.load("out/held/negatives.npy").tolist()
    assert_files(
        "out/held",
        user=([row["user"] for row in users], np.int64),
        item=([([0] * 50 + items[:-1])[-50:] for items in histories], np.int32),
        target=([items[-1] for items in histories], np.int32),
        negatives=(negatives, np.int32),
    )
    assert [len(set(drawn) - set(items)) for drawn, items in zip(negatives, histories, strict=True)] == [100] * len(
        users
    )
    assert {item for drawn in negatives for item in drawn} <= set(ids.values())
    assert max(map(max, negatives)) == max(ids.values())


def test_spec_augment(cli):
    run_section("SpecAugment", cli)
    written, widths = load_all("out/speech"), []
    for row, frames, length in zip(sample("audio"), written["frames"], written["length"], strict=True):
        clip = np.array(row["frames"])
        want = ((clip - clip.mean(0)) / clip.std(0))[:100]
        assert length == len(want)
        assert not frames[length:].any()
        times, bands = (np.flatnonzero(~frames[:length].any(axis)) for axis in (1, 0))
        assert all((np.diff(run) == 1).all() for run in (times, bands))
        want[times], want[:, bands] = 0, 0
        np.testing.assert_allclose(frames[:length], want, atol=1e-5)
        widths.append((len(times), len(bands)))
    assert 5 < max(time for time, _ in widths) <= 10
    assert {band for _, band in widths} == {0, 1, 2}


def test_forecasting_windows(cli):
    run_section("Forecasting windows", cli)
    windows, meters = [], []
    for row in sample("series"):
        filled = []
        for value in row["load"]:
            filled += filled[-1:] if value is None else [value]
        own = [filled[start : start + 120] for start in range(0, len(filled) - 119, 24)]
        windows, meters = windows + own, meters + [row["meter"]] * len(own)
    past, future = np.split(np.array(windows), [96], axis=1)
    level, scale = past.mean(1), past.std(1)
    want = {name: ((own.T - level) / scale).T for name, own in (("past", past), ("future", future))}
    want |= {"meter": meters, "level": level, "scale": scale}
    written = load_all("out/series")
    assert written.keys() == want.keys()
    for name, array in written.items():
        np.testing.assert_allclose(array, want[name], rtol=1e-6, atol=1e-5, err_msg=name)


def test_jets(cli):
    run_section("Jets as a tensor", cli)
    events = sample("events")
    jets, mask = np.zeros((len(events), 6, 4), np.float32), np.zeros((len(events), 6), np.int8)
    for number, row in enumerate(events):
        passing = [jet for jet in zip(*list(row.values())[1:], strict=True) if jet[0] > 20 and abs(jet[1]) < 2.4]
        for place, (pt, *others) in enumerate(sorted(passing, reverse=True)[:6]):
            jets[number, place], mask[number, place] = (np.log(pt), *others), 1
    np.testing.assert_allclose(np.load("out/jets/jets.npy"), jets, rtol=3e-7, strict=True)
    np.testing.assert_array_equal(np.load("out/jets/mask.npy"), mask, strict=True)


def test_a_job_in_a_file(tmp_path):
    run_in_shell("Keeping a job in a file", tmp_path)
    expected = [{name: ([0] * 20 + row[name])[-20:] for name in ("item", "time")} for row in sample("history")]
    assert pq.read_table(tmp_path / "out" / "last.parquet").to_pylist() == expected
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    keys = {*report, *report["steps"][0], *report["steps"][0]["columns"]["item"]}
    described = (ROOT / "docs" / "command.md").read_text("utf-8").partition("## Reports")[2]
    assert [key for key in keys if f"`{key}`" not in described] == []


@pytest.mark.parametrize("job", JOBS)
def test_the_benchmark_times_the_commands_on_the_page(job):
    """But for the sizes that suit its own inputs, and the random numbers, which its peers need too."""
    steps = JOBS[job].steps.replace("EMBEDDINGS", "samples/item_embeddings.npy")
    for own, on_page in (("--to 512", "--to 32"), ("--to 1000", "--to 100"), ("2,20002", "2,186")):
        steps = steps.replace(own, on_page)
    steps = steps.replace("categorify -c item", "categorify -c item --vocab-out out/items.parquet")
    assert any(
        shlex.join(shlex.split(steps)).rstrip("'") in shlex.join(it) for title in SECTIONS for it in commands(title)
    )
