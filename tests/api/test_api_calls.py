"""Random numbers, warnings and options of a chain in Python."""

import multiprocessing
import pickle
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, Ragged, RunError, SeqtoolWarning, UsageError
from tests.api.test_api import ON_GPU, Library

DRAW = "set 'r=randint(0, 1000000000)'"
BATCHES = {
    "array": np.zeros((8, 2)),
    "dict": {"x": np.zeros((8, 2))},
    "table": pa.table({"x": [[0.0, 0.0]] * 8}),
}
IDS = {"ids": [[1, 2], [3]], "labels": [[1, 2], [3]]}


def drawn(chain, batch=BATCHES["dict"], **options):
    return tuple(np.asarray(chain(batch, **options)["r"]).tolist())


@pytest.mark.parametrize("kind", BATCHES)
@pytest.mark.parametrize("steps", ["{}", "{} then head -n 6", "pack --to 2 then {}", "{} then pad --to longest"])
def test_each_call_draws_anew_unless_it_has_a_seed(kind, steps):
    chain, batch = Chain.parse(steps.format(DRAW)), BATCHES[kind]
    chains = [chain, chain, pickle.loads(pickle.dumps(chain)), Chain.parse(str(chain))]
    assert len({drawn(each, batch) for each in chains}) == 4
    assert len({drawn(each, batch, seed=5) for each in chains}) == 1
    assert drawn(chain, batch, seed=5) != drawn(chain, batch, seed=6)


def test_a_seed_gives_the_same_numbers_on_every_way(tmp_path):
    chain = Chain.parse(DRAW)
    pq.write_table(BATCHES["table"], path := tmp_path / "in.parquet")
    chain.run(path, tmp_path / "out.parquet")
    of_run = tuple(pq.read_table(tmp_path / "out.parquet")["r"].to_pylist())
    assert drawn(chain, seed=0) == drawn(chain, BATCHES["table"], seed=0) == of_run
    assert tuple(next(chain.batches(path))["r"].tolist()) == of_run
    assert tuple(next(chain.batches(path, seed=3))["r"].tolist()) == drawn(chain, seed=3, chunk_rows=3) != of_run
    with pytest.raises(UsageError, match="seed takes a whole number"):
        drawn(chain, seed=-1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_processes_draw_differently():
    chain, context = Chain.parse(DRAW), multiprocessing.get_context("fork")
    drawn(chain)
    results = context.SimpleQueue()
    for _ in range(2):
        child = context.Process(target=lambda: results.put(drawn(chain)))
        child.start()
        child.join()
        assert child.exitcode == 0
    assert len({results.get(), results.get(), drawn(chain)}) == 3


def ragged(library, rows):
    return Ragged(library.array([cell for row in rows for cell in row]), [len(row) for row in rows])


@pytest.fixture(params=["run", "batches", "table", "numpy", *ON_GPU])
def apply(request, tmp_path):
    def apply(steps, columns):
        chain = Chain.parse(steps)
        pq.write_table(pa.table(columns), path := tmp_path / "in.parquet")
        if request.param == "run":
            return chain.run(path, tmp_path / "out.parquet")
        if request.param == "batches":
            return list(chain.batches(path, rows=1, chunk_rows=1))
        if request.param == "table":
            return chain(pa.table(columns))
        return chain({name: ragged(Library(request.param), rows) for name, rows in columns.items()})

    return apply


@pytest.mark.parametrize("steps", ["pad -c ids --bos 9", "pad -c ids --to 4 --overflow truncate"])
def test_columns_that_part_are_warned_of_once_at_the_callers_line(apply, steps):
    with pytest.warns(SeqtoolWarning, match="'ids', 'labels' had equal lengths") as seen:
        apply(steps, IDS)
    assert [warning.filename for warning in seen] == [__file__]


def test_a_plan_s_warning_is_raised_once(apply):
    with pytest.warns(SeqtoolWarning, match="has no effect") as seen:
        apply("pad --all-columns --bos ids=9 --bos labels=9 --side left", IDS)
    assert len(seen) == 1


def test_no_warning_without_cause(apply):
    with warnings.catch_warnings(action="error", category=SeqtoolWarning):
        apply("pad --all-columns --bos ids=9 --bos labels=9", IDS)
        apply("pad -c ids --bos 9", {"ids": [[1], [2], [3, 4]], "tags": [[1], [2, 3], [4]]})


def test_batches_warn_before_the_epoch_ends(tmp_path):
    pq.write_table(pa.table({name: rows * 5000 for name, rows in IDS.items()}), tmp_path / "in.parquet", 2000)
    with pytest.warns(SeqtoolWarning, match="equal lengths"):
        next(Chain.parse("pad -c ids --bos 9").batches(tmp_path / "in.parquet"))


def test_the_command_prints_a_warning_once(host_cli):
    pq.write_table(pa.table(IDS), "in.parquet")
    with warnings.catch_warnings(action="error", category=SeqtoolWarning):
        done = host_cli("pad", "-c", "ids", "--bos", 9, "in.parquet", "-o", "out.parquet")
    assert done.stderr.count("equal lengths") == 1


@pytest.mark.parametrize("option", [{"exclude": "*.tmp"}, {"dtype": "int8"}, {"per_file": True}, {"prune": True}])
@pytest.mark.parametrize("kind", BATCHES)
def test_calls_refuse_the_options_for_files(option, kind):
    with pytest.raises(UsageError, match="is for files"):
        Chain.parse("reverse")(BATCHES[kind], **option)


@pytest.mark.parametrize("option", ["per_file", "prune"])
def test_batches_refuse_the_options_for_folders(option):
    with pytest.raises(UsageError, match="is for a run that writes"):
        Chain.parse("reverse").batches("in/", **{option: True})


def test_a_call_on_arrays_keeps_to_the_memory_budget():
    with pytest.raises(RunError, match="memory budget"):
        Chain.parse("pad --to 1000000")(np.zeros((1, 2)), memory="1M")


def test_a_table_s_untouched_columns_keep_their_types():
    size = pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.int8()), ["small", "large", "huge"], ordered=True)
    table = pa.table({"x": [[1, 2], [3]], "size": size, "id": pa.array([bytes(16), bytes(range(16))], pa.uuid())})
    assert Chain.parse("reverse")(table).drop_columns("x").equals(table.drop_columns("x"))
