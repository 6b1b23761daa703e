"""A run on workers gives what one process does. Threads stand in for Dask here."""

import os
import shlex
import shutil
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain
from seqtool.cluster.tasks import Mark, Scatter, Unfinished
from seqtool.verbs.filter import Filter
from tests.cluster.runs import make_input, on_workers, result_of
from tests.shards.folders import write
from tests.stages.test_marking import RunningSum
from tests.verbs.files import ragged

KEEP = "--keep x"


@pytest.fixture
def run(host_cli, pool):
    make_input()
    return host_cli


def check_same(cli, line, *more):
    assert result_of(cli, line, *more, *on_workers()) == result_of(cli, line, *more)
    assert os.listdir("spill") == []


@pytest.mark.parametrize(
    "line",
    [
        "convert",
        "reverse",
        "shuffle",
        "shuffle then shuffle then set id=row()",
        "filter --where len(x)>2 then shuffle --seed 3 then set r=randint(0,1000000)",
        "filter --where n%3>0 then set id=row() then filter --where id%2>0 --indices-as i then set j=row()",
        "filter --where n<0 then shuffle then sort --by key",
        "filter --where n==77 then sort --by key then shuffle",
        "sort --by key --desc then set id=row()",
        "sort --by text --by len(x)",
        "set one=1 then sort --by one",
        "group --by key --order-by text --keep key,n",
        "set s=n%3 then mix --by s --weights 0=1,1=5,2=0 --total 2000",
        "dedup then split --into a=3,b=1 --by text then shuffle",
        "filter --where n>9 then dedup -c key,text --cluster-as first",
        "dedup --near 0.6 --ngram 2 then set id=row()",
        "decontaminate --against in/3.parquet --ngram 2 then shuffle",
        "explode -c x then set id=row() then sort --by x",
        "window --size 2 then shuffle then pad --to longest",
        "shuffle then filter --where row()<9 then pad --to longest then filter --where row()>3 then pad --to longest",
        f"shuffle then pack --to 8 then shuffle then set id=row() {KEEP},id",
        f"pack --to 8 then reverse then set y=sum(x) then sort --by y {KEEP}",
        "reverse then head -n 100 then shuffle",
        "shuffle then head -n 0",
        "roll --axis 0 --by 3 then shuffle",
        "shuffle then mask --mode upper",
        "shuffle --with y=y.npy --source-as source",
        "shuffle --null-rows drop --chunk-rows 7",
    ],
)
def test_rows_and_report_are_those_of_one_process(run, line):
    np.save("y.npy", np.arange(241) * 10)
    check_same(run, line, "in")


def test_on_each_device(cli, pool):
    make_input()
    check_same(cli, "filter --where len(x)>1 then shuffle then reverse then sort --by key then pad --to longest", "in")


def test_the_work_is_spread_and_doing_it_twice_is_harmless(run, pool):
    pool.attempts = 2
    check_same(run, "filter --where n>4 then shuffle then sort --by key", "in")
    assert sum(isinstance(task.sink, Scatter) for task in pool.tasks) >= 2 * 2 * 4
    assert sum(isinstance(task.piece, Unfinished) for task in pool.tasks) == 2 * 2 * 8


def test_marks_take_one_task(run, pool):
    chain = Chain(Filter(where="n%5>0"), RunningSum(lag=50), *Chain.parse("set id=row() then shuffle").verbs)
    chain.run("in", "one.parquet")
    chain.run("in", "out.parquet", workers=2)
    assert pq.read_table("out.parquet") == pq.read_table("one.parquet")
    assert sum(isinstance(task.sink, Mark) for task in pool.tasks) == 1


@pytest.mark.parametrize("rest", ["pad --to longest", "head -n 0"])
def test_a_vocabulary_comes_with_the_output(run, rest):
    line = f"categorify -c x then categorify -c text --vocab-out vocab.parquet then {rest}"
    expected, vocabulary = result_of(run, line, "in"), pq.read_table("vocab.parquet")
    os.remove("vocab.parquet")
    assert result_of(run, line, "in", *on_workers()) == expected
    assert pq.read_table("vocab.parquet") == vocabulary


def test_parts_and_splits(run):
    table = pq.read_table("in")
    pq.write_table(table.append_column("split", table["text"]), "all.parquet", row_group_size=20)
    line = shlex.split("shuffle then pack --to 8 all.parquet --keep x --rows-per-file 4")
    run(*line, "-o", "one/{split}-{n}.parquet")
    run(*line, "-o", "out/{split}-{n}.parquet", *on_workers())
    one, out = ({path.name: pq.read_table(path) for path in Path(name).glob("*.parquet")} for name in ("one", "out"))
    assert out == one and len(one) > 13


@pytest.mark.parametrize("name", ["in.jsonl", "in.jsonl.gz", "in.arrow"])
def test_other_formats(run, name):
    run("convert", "in", "-o", name)
    check_same(run, "set id=row() then shuffle", name, name)


@pytest.mark.parametrize("line", ["shuffle then pad --to longest", "reverse", "sort --by key"])
def test_a_pipe_is_read_by_the_calling_process(run, pool, line):
    run("convert", "in", "-o", "in.arrows", "--chunk-rows", 20)
    os.mkfifo("pipe")
    feeder = threading.Thread(target=lambda: Path("pipe").write_bytes(Path("in.arrows").read_bytes()), daemon=True)
    feeder.start()
    assert result_of(run, line, "pipe", "--chunk-rows", 20, *on_workers()) == result_of(run, line, "in.arrows")
    assert len(pool.tasks) > 4


def test_the_warning_of_parted_columns_needs_all_rows_aligned(host_cli, pool):
    write("in/a.parquet", [[1, 2]] * 9, y=[[1, 2]] * 9)
    write("in/b.parquet", [[1, 2]] * 9, y=[[1, 2]] * 9)
    line = "shuffle then slice -c x --stop 1"
    assert "had equal lengths" in result_of(host_cli, line, "in", *on_workers())[2]
    write("in/c.parquet", [[1, 2]], y=[[1]])
    assert result_of(host_cli, line, "in", *on_workers())[2] == ""


@pytest.mark.parametrize(
    "line",
    [
        "pad --to 6 then shuffle",
        "shuffle then pad --to 6",
        "filter --where n>80 then sort --by key then pad --to 6",
        "roll --axis 0 --by 100 -c x then shuffle then pad --to 6",
        # The later step refuses an earlier row, in the same piece or in another.
        "set a=1//(n-75) then filter --where n>1 then set b=1//(row()-71) then shuffle",
        "set a=1//(n-200) then filter --where n>1 then set b=1//(row()-5) then shuffle",
        "set a=1//(n-75) then filter --where n>1 then set b=1//(row()-200) then shuffle",
        f"set a=1//(n-75) then filter --where a<9 then pack --to 8 then shuffle {KEEP}",
        f"pack --to 8 then shuffle then set y=1//(row()-40) {KEEP},y",
        "filter --where n>9 then shuffle --max-dropped 1",
    ],
)
def test_errors_are_those_of_one_process(run, line):
    words = (*line.split(), "in", "-o", "out.parquet")
    assert run(*words, *on_workers(), status=3).stderr == run(*words, status=3).stderr
    assert os.listdir("spill") == [] and not os.path.exists("out.parquet")


def test_head_hides_the_faults_after_its_rows(run):
    line = "set a=1//(n-200) then filter --where n>1 then head -n 150 then shuffle"
    assert result_of(run, line, "in", *on_workers())[0] == result_of(run, line, "in")[0]
    Path("in/5.parquet").write_bytes(b"PAR1")
    check_same(run, "reverse then head -n 100 then shuffle", "in")


@pytest.mark.parametrize("memory", ["1G", "256k"])
def test_head_hides_a_fault_behind_dedup_even_where_rows_wait(host_cli, pool, memory):
    pq.write_table(pa.table({"n": np.arange(9000)}), "in.parquet", row_group_size=1000)
    line = f"set a=1//(n-8500) then dedup then head --memory {memory} -n"
    for more in [(), on_workers()]:
        assert result_of(host_cli, line, 8500, "in.parquet", *more)[0]["n"] == list(range(8500))
        assert "row 8500" in host_cli(*line.split(), 8501, "in.parquet", *more, "-o", "o.parquet", status=3).stderr


def test_times_as_text_are_judged_over_all_tasks(host_cli, pool):
    write("in/a.parquet", [[1]] * 3, t=["2024-01-01T09:00"] * 3)
    write("in/b.parquet", [[1]] * 3, t=["2024-01-01 10:00"] * 3)
    words = ("sort", "--by", "t", "in", "-o", "out.parquet")
    assert host_cli(*words, *on_workers(), status=3).stderr == host_cli(*words, status=3).stderr
    write("in/b.parquet", [[1]], t=["1/2/2024"])
    write("in/c.parquet", [[1]] * 9, t=["a title"] * 9)
    check_same(host_cli, "sort --by t", "in")


def test_rows_past_memory_pass_in_few_files_and_never_through_the_pool(host_cli, pool):
    lengths = np.random.default_rng(0).integers(0, 2000, 9000)
    table = pa.table({"n": np.arange(len(lengths)), "x": ragged(lengths)})
    pq.write_table(table, "in.parquet", row_group_size=300, compression="none", use_dictionary=False)
    pool.slots = 1
    host_cli("shuffle", "in.parquet", "-o", "one.arrow")
    host_cli("shuffle", "in.parquet", "-o", "out.arrow", "--memory", "24M", *on_workers())
    assert pa.ipc.open_file("out.arrow").read_all() == pa.ipc.open_file("one.arrow").read_all()
    assert pool.sent_bytes < table.nbytes / 200
    assert pool.most_files <= len(pool.tasks) + 1


def test_a_file_that_changes_meanwhile_is_refused(run, pool):
    pool.before_task = lambda task: os.utime("in/4.parquet")
    assert "in/4.parquet: " in run("shuffle", "in", "-o", "out.parquet", *on_workers(), status=1).stderr


def test_a_cleared_spill_folder_fails_the_run(run, pool):
    def clear(task):
        if isinstance(task.piece, Unfinished):
            for file in task.piece.files:
                Path(pool.job.folder.root, file).write_bytes(b"")

    pool.before_task = clear
    assert "gone or cut short" in run("shuffle", "in", "-o", "out.parquet", *on_workers(), status=1).stderr


def test_a_worker_that_does_not_see_the_spill_folder_says_so(run, pool):
    pool.before_task = lambda task: shutil.rmtree(pool.job.folder.root, ignore_errors=True)
    assert "all machines mount" in run("shuffle", "in", "-o", "out.parquet", *on_workers(), status=2).stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--scheduler tcp://127.0.0.1:9", 2, "needs --spill-dir"),
        ("--spill-dir s3://bucket/spill", 2, "add --workers or --scheduler"),
        ("--workers 2 --spill-dir missing", 1, "missing: No such file"),
    ],
)
def test_a_spill_folder_that_will_not_do(run, words, status, message):
    assert message in run("shuffle", "in", "-o", "out.parquet", *words.split(), status=status).stderr


def test_a_log_with_dates_and_a_bad_line(host_cli, pool):
    for name in "abc":
        lines = [f"{row % 7},{name}{row},{row % 28 + 1}/02/2024" for row in range(60)]
        Path(f"{name}.csv").write_text("\n".join(["user,item,day", *lines, "1,2,3,4", ""]))
    check_same(
        host_cli, "group --by user --order-by day --bad-rows skip --dtype day=timestamp", "a.csv", "b.csv", "c.csv"
    )
