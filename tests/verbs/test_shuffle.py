import collections
import decimal
import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, Shuffle
from tests.reference.rows import shuffled_rows
from tests.verbs.files import ragged, read, result, write

# After a filter the number of rows is not known beforehand.
COUNTED_OR_NOT = pytest.mark.parametrize("before", ["", "filter --where 'id >= 0' then"])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Let tables of a few MiB take several partitions and passes."""
    monkeypatch.setattr("seqtool.stages.partitioning.MIN_BATCH_BYTES", 1 << 20)


def of_every_type(rows):
    random, ids = np.random.default_rng(0), np.arange(rows)
    lengths = random.integers(0, 40, rows)
    numbers = np.arange(lengths.sum())
    texts = pa.array([f"row {row} " * (row % 9) for row in ids], mask=ids % 11 == 0)
    tensors = pa.FixedSizeListArray.from_arrays(pa.array(np.arange(6 * rows, dtype="f4")), 3)
    return pa.table(
        {
            "id": ids,
            "tokens": ragged(lengths),
            "late_nulls": ragged(lengths, pa.array(numbers % 3 == 0, mask=numbers > 0.9 * len(numbers))),
            "frames": ragged(lengths, pa.FixedSizeListArray.from_arrays(np.arange(3 * len(numbers), dtype="i2"), 3)),
            "words": ragged(lengths, pa.array(numbers).cast(pa.string())),
            "text": texts,
            "flag": pa.array(ids % 2 == 0, mask=ids < 5),
            "time": pa.array(ids, pa.timestamp("ms")),
            "price": pa.array([decimal.Decimal(int(row)) / 100 for row in ids], pa.decimal128(12, 2)),
            "record": pa.StructArray.from_arrays([texts, ragged(lengths)], ["a", "b"], mask=pa.array(ids % 7 == 0)),
            "category": pa.DictionaryArray.from_arrays((ids % 3).astype("i1"), ["low", "mid", "high"], ordered=True),
            "tensor": pa.FixedSizeListArray.from_arrays(tensors, 2, mask=pa.array(ids % 13 == 0)),
            "nothing": pa.nulls(rows),
        }
    )


@COUNTED_OR_NOT
@pytest.mark.parametrize("options", ["", "--chunk-rows 700 --threads 1", "--memory 7M --threads 3", "--memory 24M"])
def test_every_type_comes_in_one_order_at_any_budget(host_cli, before, options):
    table = of_every_type(9000)
    found = result(host_cli, f"{before} shuffle --seed 5 {options}", table)
    assert found.equals(table.take(shuffled_rows(9000, 5)))


@pytest.mark.parametrize("memory", ["1G", "2M"])
def test_cells_that_a_step_left_on_the_device(cli, memory):
    table = of_every_type(5000).select(["id", "tokens", "late_nulls", "frames", "text"])
    line = f"reverse --all-columns then shuffle then reverse --all-columns --chunk-rows 2000 --memory {memory}"
    assert result(cli, line, table).equals(table.take(shuffled_rows(5000)))


@COUNTED_OR_NOT
def test_a_few_rows_hold_most_of_the_cells(host_cli, before):
    lengths = np.ones(6000, int)
    lengths[3000:3020] = 100_000
    table = pa.table({"id": np.arange(6000), "x": ragged(lengths)})
    assert result(host_cli, f"{before} shuffle --memory 2M", table).equals(table.take(shuffled_rows(6000)))


def test_from_a_pipe(host_cli):
    table = pa.table({"x": ragged(np.arange(5000) % 500)})
    os.mkfifo("pipe")

    def send():
        with open("pipe", "wb") as pipe, pa.ipc.new_stream(pipe, table.schema) as writer:
            writer.write_table(table, 100)

    threading.Thread(target=send, daemon=True).start()
    host_cli("shuffle", "pipe", "-o", "out.arrow", "--memory", "500K")
    assert read().equals(table.take(shuffled_rows(5000)))


def test_parquet_columns_that_no_step_touches_move_too(host_cli):
    table = of_every_type(300).select(["id", "text", "record"])
    pq.write_table(table, "in.parquet", row_group_size=70)
    host_cli("shuffle", "in.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == table.take(shuffled_rows(300)).to_pylist()


@COUNTED_OR_NOT
@pytest.mark.parametrize("rows", [0, 1])
def test_too_few_rows_to_shuffle(host_cli, before, rows):
    assert result(host_cli, f"{before} shuffle", {"id": np.arange(rows)})["id"].to_pylist() == list(range(rows))


def test_two_shuffles_with_one_seed_are_independent():
    orders = collections.Counter(
        tuple(Chain(Shuffle(seed=seed), Shuffle(seed=seed))(np.arange(3), seed=0).tolist()) for seed in range(600)
    )
    assert len(orders) == 6 and min(orders.values()) > 70


def test_two_shuffles_that_both_spill(host_cli):
    table = pa.table({"x": ragged(np.arange(5000) % 400)})
    found = result(host_cli, "shuffle then shuffle --memory 1M", table)
    assert found.equals(table.take(shuffled_rows(5000)).take(shuffled_rows(5000, repeat=1)))


def test_a_call_shuffles_anew_unless_it_has_a_seed():
    chain, rows = Chain(Shuffle()), np.arange(200).reshape(50, 4)
    assert not np.array_equal(chain(rows), chain(rows))
    assert np.array_equal(chain(rows, seed=0), rows[shuffled_rows(50)])
    assert chain(pa.table({"id": np.arange(50)}), seed=0)["id"].to_pylist() == shuffled_rows(50)


def test_each_file_has_its_own_order(host_cli):
    os.mkdir("in")
    for name in "ab":
        write({"id": np.arange(50)}, f"in/{name}.arrow")
    assert "--per-file" in host_cli("shuffle", "in", "-o", "out/", status=2).stderr
    host_cli("shuffle", "in", "-o", "out/", "--per-file")
    first, second = (read(f"out/{name}.arrow")["id"].to_pylist() for name in "ab")
    assert first != second and sorted(first) == sorted(second) == list(range(50))


@pytest.mark.gpu
def test_arrays_on_a_gpu_stay_there():
    import cupy

    rows = np.arange(40_000).reshape(5000, 8)
    found = Chain(Shuffle())(cupy.asarray(rows), seed=0)
    assert isinstance(found, cupy.ndarray) and np.array_equal(found.get(), rows[shuffled_rows(5000)])
