"""The Python interface."""

import gc
import pickle
import subprocess
import sys
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqtool
from seqtool import Chain, DataError, Ragged, UsageError
from seqtool.api.collate import Collate
from seqtool.data.from_arrow import arrow_column, as_column, column_type
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import Schema
from seqtool.devices import choose
from seqtool.options.run import RunOptions
from seqtool.plan.plan import make_plan
from tests.conftest import on_gpus


class Library:
    """An array library on a device."""

    def __init__(self, name):
        self.name, self.module = name, pytest.importorskip(name.partition(":")[0])

    def array(self, values, dtype="int32"):
        if self.name.startswith("torch"):
            return self.module.tensor(values, dtype=getattr(self.module, dtype), device=self.name.partition(":")[2])
        return self.module.array(values, dtype)

    def owns(self, array):
        like = self.array([])
        return type(array) is type(like) and str(array.device) == str(like.device)


ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "torch:cuda")]


@pytest.fixture(params=["numpy", pytest.param("torch:cpu", marks=pytest.mark.slow), *ON_GPU])
def library(request):
    return Library(request.param)


def address(array):
    return (
        array.ctypes.data
        if isinstance(array, np.ndarray)
        else array.data_ptr()
        if hasattr(array, "data_ptr")
        else array.data.ptr
    )


def test_the_public_names():
    from seqtool.verbs import VERBS

    verbs = " ".join(verb.title().replace("-", "") for verb in VERBS)
    others = "Chain DataError Loader Ragged Report RunError SeqtoolError SeqtoolWarning UsageError"
    assert dir(seqtool) == sorted(f"{verbs} {others}".split())
    assert all(getattr(seqtool, name).__doc__ for name in dir(seqtool))


def test_type_checkers_see_every_verb():
    from seqtool.verbs import VERBS, builtin, verb_class

    seen = [value for value in vars(builtin).values() if isinstance(value, type)]
    assert seen == [verb_class(verb) for verb in VERBS]
    assert [verb.name for verb in seen] == list(VERBS)


def test_a_chain_is_built_from_text_or_from_verbs():
    chain = Chain(seqtool.Slice(last=50), seqtool.Pad(to=50, side="left", fill={"x": -1}, columns=["x"]))
    assert str(chain) == "slice --last 50 then pad --columns x --fill x=-1 --to 50 --side left"
    assert str(Chain.parse(str(chain))) == str(pickle.loads(pickle.dumps(chain))) == str(chain)
    with pytest.raises(UsageError, match="--to takes"):
        seqtool.Pad(to=-1)
    with pytest.raises(UsageError, match="Did you mean 'keep'"):
        chain.run("in.parquet", "out.npy", kep="x")


def test_a_ragged_comes_back_as_it_came(library):
    values = library.array([1, 2, 3, 4])
    ragged = Ragged(values, library.array([3, 0, 1], "int64"))
    assert address(ragged.values) == address(values)
    result = Chain.parse("slice --last 2 then pad --eos 9")(ragged)
    assert all(map(library.owns, (result.values, result.lengths, result.offsets)))
    assert (result.values.tolist(), result.lengths.tolist(), result.offsets.tolist()) == (
        [2, 3, 9, 9, 4, 9],
        [3, 1, 2],
        [0, 3, 4, 6],
    )
    with pytest.raises(DataError, match="row 1: the row has 1 cells, but row 0 has 3"):
        result.dense()
    assert Chain.parse("pad --to longest --side left")(ragged).dense().tolist() == [[1, 2, 3], [0, 0, 0], [0, 0, 4]]


def test_arrays_and_dicts(library):
    rows = library.array([[1, 2], [3, 4]], "float32")
    assert Chain.parse("reverse")(rows.T).tolist() == [[3, 1], [4, 2]]
    assert Chain.parse("roll --axis 0 --by 1 then head -n 1")(rows).tolist() == [[3, 4]]
    result = Chain.parse("unpad --lengths n then pad --to 3 --mask-as m")({"x": rows, "n": [1, 2]})
    assert all(map(library.owns, result.values()))
    assert {name: it.tolist() for name, it in result.items()} == {
        "x": [[1, 0, 0], [3, 4, 0]],
        "n": [1, 2],
        "m": [[1, 0, 0], [1, 1, 0]],
    }


@on_gpus
def test_batch_after_batch_of_a_fixed_size(device):
    gpu, kind = choose.start_gpu(device, None).result(), pa.list_(pa.int16())
    verbs = Chain.parse("pad --eos 9 --to 4 --overflow truncate --mask-as m").verbs
    with gpu.working():
        collate = Collate.of(gpu, make_plan(verbs, Schema({"x": column_type(kind)}, {}, {}), RunOptions()), 2)
        for rows in ([[1, 2, 3, 4, 5], [6]], [[], [7, 8]], [[], []]):
            results = collate({"x": as_column(arrow_column(pa.array(rows, kind))).map_buffers(gpu.put)})
            got = {name: as_arrow(it.map_buffers(gpu.get)).to_pylist() for name, it in results.items()}
            assert got["x"] == [[*row[:3], 9, 0, 0, 0][:4] for row in rows]
            assert got["m"] == [[int(at <= len(row)) for at in range(4)] for row in rows]


def test_values_that_start_anywhere(library):
    ragged = Ragged(library.array(list(range(100)), "int8")[3:], [90, 7])
    assert Chain.parse("set values=values+1 then slice --first 2")(ragged).values.tolist() == [4, 5, 94, 95]
    assert Chain.parse("set values=sum(values)")(ragged).tolist() == [sum(range(3, 93)), sum(range(93, 100))]


def test_errors_are_those_of_the_command(library):
    values = library.array([1, 2, 3])
    with pytest.raises(DataError, match="add up to 2, and there are 3"):
        Ragged(values, [1, 1])
    with pytest.raises(DataError, match="row 1: the length -1"):
        Ragged(values, [4, -1])
    with pytest.raises(DataError, match=r"row 0.*step 2 \(set\)"):
        Chain.parse("pad --to 1 then set values=values//0")(Ragged(values, [1, 2]))
    with pytest.raises(DataError, match=r"row 1.*null"):
        Chain.parse("set m=max(values)")(Ragged(values, [3, 0]))


@pytest.mark.parametrize("name", [pytest.param("torch:cpu", marks=pytest.mark.slow), ON_GPU[1]])
def test_bfloat16_is_moved_and_filled(name):
    library = Library(name)
    ragged = Ragged(library.array([1.5, -2], "bfloat16"), [2, 0])
    padded = Chain.parse("pad --to 3 --fill 0.1")(ragged).dense()
    assert library.module.equal(padded, library.array([[1.5, -2, 0.1], [0.1] * 3], "bfloat16"))
    with pytest.raises(UsageError, match="bfloat16"):
        Chain.parse("set y=values+1")(ragged)


@pytest.mark.gpu
def test_work_goes_on_the_callers_stream():
    torch = pytest.importorskip("torch")
    chain, values = Chain.parse("reverse"), torch.zeros(1 << 20, dtype=torch.int32, device="cuda")
    ragged = Ragged(values, [len(values)])
    chain(ragged)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        values += 1
        assert int(chain(ragged).values.sum()) == len(values)


@pytest.mark.parametrize("name", ["pandas", *(pytest.param(it, marks=pytest.mark.slow) for it in ("polars", "duckdb"))])
def test_other_libraries_tables(name):
    module, columns = pytest.importorskip(name), {"x": [[1, 2], [3]], "t": ["a", "b"]}
    frame = module.from_arrow(pa.table(columns)) if name == "duckdb" else module.DataFrame(columns)
    assert Chain.parse("pad --to 2")(frame).to_pydict() == {"x": [[1, 2], [3, 0]], "t": ["a", "b"]}


@pytest.fixture
def rows_file(tmp_path):
    table = pa.table({"x": [[row] * (row % 4) for row in range(50)], "n": range(50), "t": list(map(str, range(50)))})
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=7)
    return tmp_path / "rows.parquet"


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("chunk_rows", [3, 20, None])
def test_batches(rows_file, place, chunk_rows):
    batches = list(Chain.parse("pad --to 3 --as y").batches(rows_file, rows=16, device=place, chunk_rows=chunk_rows))
    assert [batch["y"].shape for batch in batches] == [(16, 3)] * 3 + [(2, 3)]
    assert all(batch["y"].__dlpack_device__()[0] == (2 if place == "cuda" else 1) for batch in batches)
    assert [row for batch in batches for row in batch["y"].tolist()] == [
        ([row] * (row % 4) + [0] * 3)[:3] for row in range(50)
    ]
    assert [it for batch in batches for it in batch["x"].values.tolist()] == [
        row for row in range(50) for _ in range(row % 4)
    ]
    assert [it for batch in batches for it in batch["x"].lengths.tolist()] == [row % 4 for row in range(50)]
    assert batches[-1]["t"].to_pylist() == ["48", "49"]


def test_ranks_share_the_rows(rows_file):
    for rank in range(3):
        batches = Chain.parse("filter --where 'n >= 10'").batches(rows_file, rows=8, rank=rank, world_size=3, keep="n")
        assert [n for batch in batches for n in batch["n"].tolist()] == list(range(10 + rank, 50, 3))


def test_abandoned_batches_stop_their_threads(rows_file):
    before = set(threading.enumerate())
    batches = Chain.parse("reverse").batches(rows_file, rows=1, chunk_rows=1)
    next(batches)
    started = set(threading.enumerate()) - before
    assert started
    del batches
    gc.collect()
    deadline = time.monotonic() + 30
    for thread in started:
        thread.join(max(0, deadline - time.monotonic()))
    assert not any(thread.is_alive() for thread in started)


def test_run_gives_the_report(rows_file, tmp_path):
    report = Chain.parse("slice --first 1").run(rows_file, tmp_path / "out.parquet", keep=["x"], device="cpu")
    assert (report.device, report.rows_in, report.rows_out) == ("cpu", 50, 50)
    assert report.steps[0].columns["x"][:3] == (73, 37, 36)


def test_no_other_array_library_is_imported():
    script = "import sys, seqtool; seqtool.Chain.parse('reverse')(seqtool.Ragged([1, 2], [2])); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "cupy"} & set(modules)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda chain: chain(np.ma.masked_array([[1, 2]], [[0, 1]])), "lose its mask"),
        (lambda chain: chain([[[1, 2], [3]]]), "no array of one shape"),
        (lambda chain: chain(pa.array([[1, 2], [3]])), "no array of one shape"),
        (lambda chain: chain(np.ones((1, 2)), workers=2), "--workers is for files"),
        (lambda chain: chain.batches("in.parquet", max_dropped=1), "--max-dropped is for a run that writes"),
        (lambda chain: chain.batches("in.parquet", report="report.json"), "--report is for a run that writes"),
        (lambda _: seqtool.Roll(by=1, inverse="no"), "takes True or False"),
        (lambda _: seqtool.Roll(by=1, as_=""), "takes a name"),
    ],
)
def test_what_would_be_ignored_or_misread_is_refused(call, cause):
    with pytest.raises(UsageError, match=cause):
        call(Chain.parse("reverse"))
