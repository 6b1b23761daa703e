"""The sample files are what their script makes and what their README says."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from samples import make

FILES = sorted(path for path in make.HERE.iterdir() if path.suffix in (".parquet", ".npy"))


def read(name):
    return pq.read_table(make.HERE / f"{name}.parquet")


def test_the_samples_stay_small():
    assert 0 < sum(path.stat().st_size for path in FILES) < 300_000


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_readme_gives_each_files_rows_and_columns(path):
    readme = (make.HERE / "README.md").read_text(encoding="utf-8")
    rows, columns = re.search(rf"\| `{path.name}` \| (\d+) \w+ \| (.*?) \|", readme).groups()
    data = np.load(path) if path.suffix == ".npy" else pq.read_table(path)
    assert int(rows) == len(data)
    assert re.findall(r"`(\w+)`", columns) == getattr(data, "column_names", [])


def test_the_log_is_what_the_script_makes():
    assert (make.HERE / "ratings.csv").read_text() == make.ratings_log()


def test_the_text_samples_follow_their_sources():
    docs, chat = read("docs"), read("chat")
    assert docs["text"].to_pylist() == make.paragraphs("docs.txt")
    assert len(chat) == len(make.paragraphs("chat.txt"))
    for column in (docs["input_ids"], chat["prompt"], chat["completion"]):
        assert column.type.value_type == pa.int32()
        assert all(row and max(row) < 50256 for row in column.to_pylist())


@pytest.mark.parametrize("name", make.synthetic_tables())
def test_the_synthetic_samples_have_their_scripts_columns(name):
    # NumPy may change a seed's numbers between versions, so the values are not compared.
    assert read(name).schema.equals(make.synthetic_tables()[name].schema)


@pytest.mark.parametrize("name", ["history", "sparse", "events"])
def test_lists_are_aligned_and_some_are_empty(name):
    lists = [column.to_pylist() for column in read(name).columns if pa.types.is_list(column.type)]
    first, *others = ([len(row) for row in column] for column in lists)
    assert others and all(lengths == first for lengths in others)
    assert 0 in first


def test_every_item_has_an_embedding_and_zero_is_free_for_padding():
    table = np.load(make.HERE / "item_embeddings.npy")
    items = read("history")["item"].combine_chunks().flatten().to_pylist()
    assert min(items) > 0 and max(items) < len(table)
    assert not table[0].any()
