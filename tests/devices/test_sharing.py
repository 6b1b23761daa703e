"""--device auto: the values are the CPU's, whenever a GPU joins."""

import contextlib
import json
import subprocess
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, DataError
from seqtool.devices import choose, forecast, offload, sharing
from seqtool.engine.runner import Observer, Runner
from seqtool.formats.parquet import nesting
from seqtool.options.run import RunOptions
from seqtool.runtime.resources import Resources
from seqtool.stages import partitioning
from tests.cluster.conftest import pool
from tests.cluster.runs import on_workers
from tests.conftest import on_gpus, run_in_process

__all__ = ["pool"]

ROWS = 600
# Small pieces and few threads, so that most rows are still unread when the GPU joins.
SMALL = {"memory": "2M", "threads": 2}


class Joining(Observer):
    """Lets the GPU become ready once so many rows have been read since it was asked for."""

    def __init__(self, gpu):
        self.gpu, self.after, self.starts, self.fails = gpu, 0, [], False

    def start_gpu(self, name, memory, fallback=None):
        started, self.fallback = Future(), fallback
        if self.after <= 0:
            started.set_result(self.gpu)
        self.starts.append(started)
        return started

    def advance(self, rows, size):
        if self.starts and not self.starts[-1].done():
            self.after -= rows
            if self.after <= 0:
                self.starts[-1].set_result(self.fallback if self.fails else self.gpu)


@pytest.fixture
def joining(device, tmp_path, monkeypatch):
    """Every run asks for a GPU at its first chunk."""
    joining = Joining(choose.start_gpu(device, None).result())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(choose, "has_driver", lambda: True)
    monkeypatch.setattr(choose, "start_gpu", joining.start_gpu)
    monkeypatch.setattr(forecast.Forecast, "advance", lambda *_: True)
    monkeypatch.setattr(offload, "SMALLEST_BATCH", 0)
    write("in.parquet")
    return joining


def write(path, seed=0):
    random = np.random.default_rng(seed)
    rows = [random.integers(0, 500, length).tolist() for length in random.integers(1, 300, ROWS - 50)]
    columns = {"ids": pa.array(rows + rows[:50], pa.list_(pa.int32())), "key": random.integers(0, 40, ROWS)}
    Path(path).parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=10)


def both(joining, steps, name, source="in.parquet", **options):
    """Run on the CPU into cpu/, and with a joining GPU into auto/. Return the latter's report."""
    chain = Chain.parse(steps)
    expected = chain.run(source, f"cpu/{name}", device="cpu", **SMALL, **options)
    report = chain.run(source, f"auto/{name}", observer=joining, **SMALL, **options)
    assert (report.steps, report.dropped) == (expected.steps, expected.dropped)
    return report


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


CHAINS = [
    "reverse -c ids",
    "pad --to longest -c ids",
    "pack --to 256 -c ids",
    "shuffle",
    "sort --by key",
    "dedup -c ids",
]


@on_gpus
@pytest.mark.parametrize("after", [0, ROWS // 3, ROWS - 30])
@pytest.mark.parametrize("steps", CHAINS)
def test_the_values_are_the_same_whenever_it_joins(joining, steps, after):
    joining.after = after
    report = both(joining, steps, "out.parquet", keep=["ids"])
    assert pq.read_table("auto/out.parquet") == pq.read_table("cpu/out.parquet")
    assert len(joining.starts) == 1 and report.device_bytes["cpu"]
    if after < ROWS // 2:
        assert report.device == joining.gpu.name and report.device_bytes[report.device]


@on_gpus
@pytest.mark.parametrize(
    ("name", "options"),
    [("out.npy", {}), ("out.jsonl", {}), ("part-{n}.parquet", {"max_file_size": "100K"})],
)
def test_so_are_the_bytes_where_the_cpu_encodes(joining, name, options):
    joining.after = ROWS // 3
    assert both(joining, "pad --to 300 -c ids", name, keep=["ids"], **options).device == joining.gpu.name
    assert files("auto") == files("cpu")


@on_gpus
@pytest.mark.parametrize("steps", ["shuffle", "filter --where key>0 then sort --by late", "group --by key"])
def test_it_joins_rows_that_spill_with_their_scalars_on_either_side(joining, monkeypatch, steps):
    monkeypatch.setattr(nesting, "FEWEST_SCALAR_ROWS", 0)
    monkeypatch.setattr(partitioning, "MIN_BATCH_BYTES", 16 << 10)
    rows = np.arange(2000, dtype=np.int32)
    late = pa.array(rows % 9, mask=(rows > 1500) & (rows % 4 == 0))
    table = pa.table({"key": rows * 7 % 40, "late": late, "ids": [[row] * (row % 9) for row in rows]})
    pq.write_table(table, "in.parquet", row_group_size=50)
    joining.after, chain = 300, Chain.parse(steps)
    report = chain.run("in.parquet", "out.parquet", observer=joining, memory="200K", threads=4)
    assert pq.read_table("out.parquet").to_pydict() == chain(table, seed=0).to_pydict()
    assert report.device_bytes.keys() == {"cpu", joining.gpu.name}


@on_gpus
def test_a_run_ends_without_a_gpu_that_is_still_starting(joining):
    joining.after = 10 * ROWS
    report = both(joining, "reverse -c ids then shuffle", "out.parquet")
    assert not joining.starts[0].done()
    assert (report.device, list(report.device_bytes)) == ("cpu", ["cpu"])
    assert files("auto") == files("cpu")


@on_gpus
@pytest.mark.parametrize("after", [0, ROWS // 3, 10 * ROWS])
def test_the_first_bad_row_is_named(joining, after):
    joining.after = after
    rows = [[0] * (301 if row in (400, 500) else 200) for row in range(ROWS)]
    pq.write_table(pa.table({"ids": rows}), "in.parquet", row_group_size=10)
    with pytest.raises(DataError) as raised:
        Chain.parse("pad --to 300").run("in.parquet", "out.parquet", observer=joining, **SMALL)
    assert raised.value.row == 400 and not Path("out.parquet").exists()


@on_gpus
def test_shards_share_one_gpu(joining, monkeypatch):
    monkeypatch.setattr(offload, "JOBS", 1)
    for seed in range(5):
        write(f"in/{seed}.parquet", seed)
    joining.after = ROWS
    chain = Chain.parse("pad --to longest -c ids")
    expected = chain.run("in", "cpu/", device="cpu", threads=2)
    report = chain.run("in", "auto/", observer=joining, threads=2)
    for seed in range(5):
        assert pq.read_table(f"auto/{seed}.parquet") == pq.read_table(f"cpu/{seed}.parquet")
    assert len(joining.starts) == 1 and report.device == joining.gpu.name
    assert sum(report.device_bytes.values()) == expected.device_bytes["cpu"]


@on_gpus
def test_each_worker_gets_one(joining, pool):
    words = ["reverse", "-c", "ids", "then", "shuffle", "in.parquet"]
    run_in_process(*words, "-o", "cpu.parquet", "--device", "cpu")
    run_in_process(*words, "-o", "auto.parquet", "--report", "report.json", *on_workers())
    assert pq.read_table("auto.parquet") == pq.read_table("cpu.parquet")
    report = json.loads(Path("report.json").read_text())
    assert len(joining.starts) >= pool.slots and report["device_bytes"][report["device"]]
    assert report["device_description"] == joining.gpu.description


@on_gpus
def test_a_start_that_fails_in_mid_run_leaves_it_to_the_cpu(joining):
    joining.after, joining.fails = ROWS // 3, True
    assert both(joining, "reverse -c ids", "out.parquet").device == "cpu"
    assert len(joining.starts) == 1 and joining.starts[0].done()
    assert files("auto") == files("cpu")


@on_gpus
def test_the_summary_and_the_report_say_who_did_how_much(joining):
    words = ["reverse", "-c", "ids", "in.parquet", "-o", "out.parquet", "--memory", "2M", "--threads", 2]
    stderr = run_in_process(*words, "--progress", "--report", "report.json").stderr
    done = json.loads(Path("report.json").read_text())["device_bytes"]
    assert done.keys() == {"cpu", joining.gpu.name}
    assert f"on {joining.gpu.description}, with " in stderr and "% of the work on the CPU" in stderr


@on_gpus
@pytest.mark.parametrize("steps", CHAINS[:4])
def test_the_devices_may_take_turns_at_any_piece(joining, monkeypatch, steps):
    # Each thread has its own seeded draws, so that its choices do not depend on the others' timing.
    own = threading.local()

    def is_behind(_):
        return vars(own).setdefault("random", np.random.default_rng(0)).random() < 0.5

    monkeypatch.setattr(forecast, "FEEDING_CORES", 0)
    monkeypatch.setattr(sharing.RunDevices, "gpu_is_behind", property(is_behind))
    # Small pieces, so that there are many turns.
    monkeypatch.setattr(offload, "BATCH_BYTES", 12 << 10)
    monkeypatch.setattr(Resources, "cpu_share_bytes", 12 << 10)
    report = both(joining, steps, "out.parquet", keep=["ids"])
    assert pq.read_table("auto/out.parquet") == pq.read_table("cpu/out.parquet")
    assert report.device_bytes.keys() == {"cpu", joining.gpu.name}
    assert report.device_bytes["cpu"] > report.device_bytes[joining.gpu.name] / 10 > 0


@on_gpus
@pytest.mark.parametrize(("steps", "helps"), [("reverse -c ids", True), ("shuffle", False), ("dedup -c ids", False)])
def test_the_cpu_leaves_a_dataset_step_to_a_gpu_that_is_behind(joining, monkeypatch, steps, helps):
    monkeypatch.setattr(forecast, "FEEDING_CORES", 0)
    monkeypatch.setattr(sharing.RunDevices, "gpu_is_behind", True)
    monkeypatch.setattr(Resources, "chunk_bytes", 8 << 10)
    done = both(joining, steps, "out.parquet", keep=["ids"]).device_bytes
    assert pq.read_table("auto/out.parquet") == pq.read_table("cpu/out.parquet")
    assert (done["cpu"] > done.get(joining.gpu.name, 0)) == helps


@on_gpus
@pytest.mark.parametrize(("name", "threads", "helps"), [("auto", 8, True), ("auto", 2, False), ("cuda", 8, False)])
def test_spare_cores_help_a_gpu_on_which_work_piles_up(joining, name, threads, helps):
    with Runner(RunOptions(device=name, threads=threads)) as runner, contextlib.ExitStack() as batches:
        resources = runner.new_run().resources
        runner.devices.invite_gpu()
        for _ in range(sharing.WARMING_BATCHES):
            with resources.metered(joining.gpu, 1, "decoding"):
                pass
        for _ in range(sharing.PILED_UP):
            assert not resources.gpu_is_behind
            batches.enter_context(resources.metered(joining.gpu, 1, "decoding"))
        assert resources.gpu_is_behind == helps
        batches.close()
        assert not resources.gpu_is_behind


# A start that takes STARTING seconds, and says when it is over.
SLOW_START = """
import sys, time
from seqtool.devices import choose, forecast
def open_gpu(index):
    time.sleep(STARTING)
    print("started", flush=True)
    raise MemoryError
choose.has_driver, choose.open_gpu, forecast.Forecast.advance = lambda: True, open_gpu, lambda *_: True
"""


def run_beside_slow_start(folder, seconds, code):
    write(folder / "in.parquet")
    script = f"STARTING = {seconds}{SLOW_START}{code}"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True, timeout=100)
    assert pq.read_metadata(folder / "out.parquet").num_rows == ROWS
    return printed.split()


def test_the_command_exits_in_the_middle_of_a_start(tmp_path):
    code = "from seqtool.__main__ import main; sys.argv[1:] = 'reverse in.parquet -o out.parquet'.split(); main()"
    assert run_beside_slow_start(tmp_path, 1000, code) == []


def test_a_python_program_lets_it_finish(tmp_path):
    code = "import seqtool; seqtool.Chain.parse('reverse').run('in.parquet', 'out.parquet')"
    assert run_beside_slow_start(tmp_path, 1, code) == ["started"]
