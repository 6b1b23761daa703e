"""An Arrow batch that is too large to hold goes by way of the disk, and what cannot do so is refused."""

import contextlib
import decimal
import random
import struct
import tempfile

import numpy as np
import pyarrow as pa
import pytest

from seqtool.data import limits
from seqtool.datasets.inputs import InputOptions
from seqtool.datasets.open_input import open_input
from seqtool.errors import DataError, RunError, SeqtoolError
from seqtool.formats.ipc import plain, spill
from seqtool.runtime.resources import Resources
from tests.formats.tables import piped, read, read_chunks

MEMORY = 600_000
ROWS = 3000
everywhere = pytest.mark.parametrize("way", ["file", "stream", "pipe"])


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(spill, "SMALL_BYTES", 0)
    monkeypatch.setattr(plain, "WHOLE_BYTES", 0)
    monkeypatch.setattr(spill, "COPY_BYTES", 10_000)
    monkeypatch.setattr(limits, "ALWAYS_HELD_BYTES", 0)


def serialized(table, way, rows=None, **options):
    sink, new = pa.BufferOutputStream(), pa.ipc.new_file if way == "file" else pa.ipc.new_stream
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return sink.getvalue().to_pybytes()


@pytest.fixture
def offered(tmp_path, way):
    with contextlib.ExitStack() as pipes:

        def offer(data):
            (tmp_path / "in").write_bytes(data)
            return pipes.enter_context(piped(data)) if way == "pipe" else tmp_path / "in"

        yield offer


def lists(lengths, values=None):
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, np.arange(offsets[-1]) % 1000 if values is None else values)


def mixed(rows=ROWS):
    words = [None if row % 7 == 0 else f"word {row % 50}" * (row % 3) for row in range(rows)]
    return pa.table(
        {
            "x": lists([row % 90 for row in range(rows)]),
            "text": words,
            "view": pa.array(words, pa.string_view()),
            "coded": pa.array(words).dictionary_encode(),
            "noise": np.random.default_rng(0).integers(0, 2**63, rows),
            "nothing": pa.nulls(rows),
        }
    )


@everywhere
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_large_and_small_batches_keep_their_values(offered, way, compression):
    data = serialized(table := mixed(), way, rows=ROWS // 2 - 10, compression=compression)
    assert read(offered(data), memory=MEMORY).to_pydict() == table.to_pydict()
    assert read(offered(data), memory=MEMORY, names=["x"], limit=2000)["x"] == table["x"][:2000]


@everywhere
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_the_batch_is_never_in_memory(offered, way, compression):
    path = offered(serialized(pa.table({"x": lists([100] * 10_000)}), way, compression=compression))
    before = pa.total_allocated_bytes()
    with Resources(2, MEMORY) as resources, open_input([str(path)], InputOptions()) as found:
        held = [pa.total_allocated_bytes() - before for _ in found.chunks(["x"], resources)]
    assert max(held) < MEMORY


@everywhere
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_uneven_rows_are_measured(offered, way, compression):
    data = serialized(pa.table({"x": lists([1] * 5000 + [20_000] * 5 + [100_000, 1])}), way, compression=compression)
    assert len(read(offered(data), memory=MEMORY, limit=5005)) == 5005
    with pytest.raises(RunError, match=r"row 5005: a row needs 800,00[04] bytes"):
        read(offered(data), memory=MEMORY)


@everywhere
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_a_dictionary_past_the_budget(offered, way, compression):
    coded = pa.DictionaryArray.from_arrays([0, 1], np.arange(100_000))
    data = serialized(pa.table({"x": coded}), way, compression=compression)
    with pytest.raises(RunError, match="a dictionary needs 800,0"):
        read(offered(data), memory=MEMORY)
    assert read(offered(data), memory=2 * MEMORY)["x"].to_pylist() == [0, 1]


def declared_big_endian(data, root, field):
    """Points the schema's first field at two bytes that read as 1, which stands for big-endian."""

    def follow(place):
        return place + struct.unpack_from("<I", data, place)[0]

    def slot(table, index):
        return table - struct.unpack_from("<i", data, table)[0] + 4 + 2 * index

    schema = follow(follow(root) + struct.unpack_from("<H", data, slot(follow(root), field))[0])
    struct.pack_into("<H", data, slot(schema, 0), data.index(b"\1\0\0\0", schema + 4) - schema)
    return bytes(data)


@everywhere
def test_big_endian_batches(offered, way):
    values = np.arange(100_000)
    data = bytearray(serialized(pa.table({"x": pa.FixedSizeListArray.from_arrays(values.byteswap(), 10)}), way))
    footer = len(data) - 10 - int.from_bytes(data[-10:-6], "little")
    data = declared_big_endian(data, *((footer, 1) if way == "file" else (8, 2)))
    assert read(offered(data), memory=2 * MEMORY)["x"].to_pylist() == values.reshape(-1, 10).tolist()
    with pytest.raises(RunError, match="a big-endian batch needs 800,000 bytes"):
        read(offered(data), memory=MEMORY)


@everywhere
@pytest.mark.parametrize(
    ("declared", "error", "cause"),
    [(2**60, RunError, "cannot keep a temporary copy: it needs"), (799_992, DataError, "does not unpack to")],
)
def test_a_wrong_declared_size(offered, way, declared, error, cause):
    data = serialized(pa.table({"x": np.zeros(100_000)}), way, compression="zstd")
    size = struct.pack("<q", 800_000)
    assert data.count(size) == 1
    with pytest.raises(error, match=cause):
        read(offered(data.replace(size, struct.pack("<q", declared))), memory=MEMORY)


@everywhere
def test_random_damage_gives_an_error_or_sound_arrays(offered, way):
    whole, generator, refused = serialized(mixed(40), way, compression="lz4"), random.Random(0), 0
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256)
        try:
            for chunk in read_chunks(offered(damaged), memory=60_000)[1]:
                for column in chunk.columns.values():
                    column.array.validate(full=True)
        except SeqtoolError:
            refused += 1
    assert refused > 10


def test_a_stream_that_is_cut_after_a_dictionary():
    table = pa.table({"x": pa.array(["a"]).dictionary_encode()}, metadata={"seqtool.end_marker": "required"})
    data = serialized(table, "pipe")
    cut = data[: data.index(table.to_batches()[0].serialize())]
    with piped(cut) as pipe, pytest.raises(DataError, match="no end marker"):
        read(pipe)


def test_small_batches_that_are_waiting_in_a_pipe_are_joined():
    with piped(serialized(table := pa.table({"x": lists([2] * 200)}), "pipe", rows=1)) as pipe:
        chunks = read_chunks(pipe)[1]
    assert len(chunks) < 50 and sum(chunk.rows for chunk in chunks) == len(table)


@everywhere
def test_batches_whose_run_ends_cannot_be_joined(offered, way):
    runs = pa.RunEndEncodedArray.from_arrays(pa.array([20_000], pa.int16()), pa.array([5]))
    table = pa.table({"x": pa.chunked_array([runs] * 3)})
    assert read(offered(serialized(table, way)))["x"].to_pylist() == [5] * 60_000


@everywhere
@pytest.mark.parametrize("damaged", ["offsets", "metadata"])
def test_small_batches_before_a_damaged_one_satisfy_a_head(host_cli, offered, way, damaged):
    table = pa.table({"x": pa.chunked_array([lists([1, 2]), lists([7, 8, 9])])})
    last = table.to_batches()[1].serialize().to_pybytes()
    offsets = struct.pack("<4i", 0, 7, 15, 24)
    sound, bad = (offsets, struct.pack("<4i", 0, 15, 7, 24)) if damaged == "offsets" else (last[8:60], b"\7" * 52)
    data = serialized(table, way).replace(last, last.replace(sound, bad))
    steps = ["filter", "--where", "len(x) > 0", "then", "head", "-n"]
    host_cli(*steps, 2, offered(data), "-o", "out.arrow")
    assert read("out.arrow")["x"].to_pylist() == [[0], [1, 2]]
    assert "damaged" in host_cli(*steps, 3, offered(data), "-o", "out.arrow", status=3).stderr


def simple_layouts(rows):
    def some(make, kind=None):
        return pa.array([None if row % 7 == 3 else make(row) for row in range(rows)], kind)

    cells = pa.FixedSizeListArray.from_arrays(np.arange(rows * 6, dtype="f4"), 6)
    return {
        "x": some(lambda row: [None, row] * (row % 9), pa.large_list(pa.int16())),
        "flags": some(lambda row: [row % 3 == 0] * (row % 5)),
        "text": some(lambda row: "é" * (row % 4)),
        "bytes": some(lambda row: b"%4d" % row, pa.binary(4)),
        "price": some(decimal.Decimal, pa.decimal128(9, 2)),
        "jets": some(lambda row: [{"pt": row / 2, "tags": ["b"] * (row % 2)}] * (row % 3)),
        "frame": pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.float32(), [6]), cells),
    }


@pytest.mark.parametrize("way", ["file", "stream"])
def test_a_plain_batch_is_read_in_parts_without_a_copy(offered, way, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    monkeypatch.setattr(spill, "SMALL_BYTES", 10_000)
    wanted = simple_layouts(ROWS)
    table = pa.table(
        {
            "view": mixed()["view"],
            "nothing": pa.nulls(ROWS),
            "runs": pa.RunEndEncodedArray.from_arrays([ROWS], [5]),
            "either": pa.UnionArray.from_sparse(pa.array([0] * ROWS, pa.int8()), [pa.array(range(ROWS))]),
            **wanted,
        }
    )
    found = read(offered(serialized(table, way)), memory=200_000, names=list(wanted))
    assert found["x"].num_chunks > 10 and found.to_pydict() == pa.table(wanted).to_pydict()


@pytest.mark.parametrize("way", ["file", "stream"])
def test_random_damage_to_a_plain_batch(offered, way):
    whole, generator, refused = serialized(pa.table(simple_layouts(20)), way), random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256)
        try:
            for chunk in read_chunks(offered(damaged), memory=20_000)[1]:
                for column in chunk.columns.values():
                    column.array.validate(full=True)
        except SeqtoolError:
            refused += 1
    assert refused > 10
