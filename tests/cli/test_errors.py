"""A bad command or bad data gets its status, a message with the cause and the way out, and leaves no output."""

import os
import shlex
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.command_line import SEQTOOL

TABLE = pa.table(
    {
        "x": pa.array([[1, 2], [3, 4, 5], [120]], pa.list_(pa.int8())),
        "y": pa.array([[0, 1], [2, 2, 9], [None]], pa.list_(pa.int64())),
        "z": pa.array([[0.5, 1], [], None], pa.list_(pa.float32())),
        "n": [1, 4, None],
        "text": ["a", "b", "c"],
    }
)

BAD_DATA = {
    "pad -c x --to 2": "in.parquet, row 1, column 'x', step 1 (pad): the row has 3 cells, more than --to 2|--overflow",
    "reverse -c x then unpad -c x --before 1 --after 1": "row 2, column 'x', step 2 (unpad): the row has 1 cells",
    "unpad -c x --lengths n": "row 1|the length 4 is outside the row, which has 3 cells",
    "slice -c x --first n": "row 2|'n' is null|--null-fill",
    "pad -c z --to 4": "row 2, column 'z'|the row is null|--null-rows",
    "reverse -c z --null-rows error": "row 2, column 'z'|the row is null",
    "pad -c x,z --fill 0 --multiple-of 4 --mask-as m": "row 1, column 'z'|has 0 cells, but 3 in 'x'",
    "densify --indices y --width 4": "row 1, column 'y'|the index 9 is outside [0, 4)",
    "densify --indices y --width 10 --duplicates error": "row 1|the index 2 comes more than once",
    "densify --indices y --width 10": "row 2|an index is null",
    "gather -c x --indices y": "row 1, column 'y'|the index 9 is outside [0, 3)",
    "gather -c x --at -1": "row 0|the index -1 is outside [0, 2)|--wrap",
    "gather-pad -c x --before 1 --after 1": "row 2|the row has 1 cells",
    "gather-pad -c x --after 1 --combine then set x=x+1": "127 + 1 does not fit int8",
    "set x=x*2": "row 2, column 'x'|120 * 2 does not fit int8|int64(x)",
    "set x=x//y": "row 0|1 // 0 divides by zero",
    "cast -c z --to int32": "row 0, column 'z'|0.5 does not fit int32",
    "filter --where 'x > 1'": "row 1, column 'z'|has 0 cells, but 3 in 'x'",
    "slice -c x --first 1 --max-dropped 40": "column 'x'|drops 50% of its cells",
}

BAD_COMMANDS = {
    "pda --to 3": "there is no verb 'pda'|Did you mean 'pad'?",
    "pad --too 3": "unknown option --too|Did you mean '--to'?",
    "pad -c xx --to 3": "there is no column 'xx'|Did you mean 'x'?|'x', 'y', 'z', 'n', 'text'",
    "pad --to 3": "several sequence columns: 'x', 'y', 'z'|--all-columns",
    "pad -c n --to 3": "column 'n'|needs a sequence",
    "pad -c x --to 9 --fill 300": "column 'x'|300 does not fit int8",
    "pad -c x --to 9 --fill 1.5": "1.5 does not fit int8",
    "pad -c z --to 9 --fill 1e39": "1e39 does not fit float32",
    "pad -c x --to 9 --fill [1,2]": "does not match a cell",
    "pad -c x,y --to 9": "--fill must be stated",
    "pad -c x,y --bos 1": "--bos must be stated for each",
    "pad -c x --to 9 --fill y=1": "--fill names 'y', which the step does not select",
    "pad -c x --to -1": "--to takes a whole number from 0",
    "pad -c x --to 1 --bos 1 --eos 2": "do not fit --to 1",
    "pad -c x --to 9 --mask-as y": "the column 'y' exists|--replace",
    "pad -c x --side middle": "--side takes one of right, left",
    "reverse -c x then": "a verb is missing after 'then'",
    "reverse -c x pad": "Steps are joined by 'then'",
    "slice -c x --first 1 --last 1": "--first and --last do not go together",
    "slice -c x --first text": "--first needs one integer a row",
    "mask -c x --mode window --centers 1": "--radius is required",
    "roll -c x --by 1 --axis 2": "there is no axis 2",
    "roll -c x --by 1,2": "one shift for each axis",
    "filter --where x": "--where needs a bool|quotes",
    "set y=summ(x)": "there is no function 'summ'|Did you mean 'sum'?",
    "set y=text+1": "column 'text'|computes with numbers",
    "set y=max(x,0)": "max() takes 1 argument, not 2|maximum(a, b)",
    r"""filter --where 'text == "\udcff"'""": "is not valid Unicode",
    "set x==1": "set takes one word, NAME=EXPR",
    "convert --keep nope": "there is no column 'nope'",
    "convert --memory lots": "--memory takes a size",
}


def check_failure(run, line, status, expected):
    pq.write_table(TABLE, "in.parquet")
    done = run("in.parquet", "-o", "out/out.arrow", *shlex.split(line), status=status)
    for part in expected.split("|"):
        assert part in done.stderr
    assert len(done.stderr.splitlines()) <= 3
    assert not done.stdout
    assert [name for _, _, names in os.walk(".") for name in names] == ["in.parquet"]


@pytest.mark.parametrize("line", BAD_DATA)
def test_bad_data(cli, line):
    check_failure(cli, line, 3, BAD_DATA[line])


@pytest.mark.parametrize("line", BAD_COMMANDS)
def test_bad_commands(host_cli, line):
    check_failure(host_cli, line, 2, BAD_COMMANDS[line])


@pytest.mark.parametrize("line", ["pad -c x --to 9 --fill 300", "pad -c xx --to 3"])
def test_a_bad_command_is_refused_on_any_device(cli, line):
    check_failure(cli, line, 2, BAD_COMMANDS[line])


def test_a_row_that_cannot_fit_is_refused_at_once(cli):
    check_failure(cli, "pad -c x --to 2000000000 --memory 64M", 1, "row 0|the row needs|--memory")


@pytest.mark.parametrize("verb", ["convert", "reverse -c x"])
def test_cuda_never_falls_back(tmp_path, verb):
    pq.write_table(TABLE, tmp_path / "in.parquet")
    line = [*SEQTOOL, *verb.split(), "in.parquet", "-o", "out.arrow", "--device", "cuda"]
    done = subprocess.run(
        line, cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "--device cuda: no GPU can be used" in done.stderr
    assert os.listdir(tmp_path) == ["in.parquet"]


def test_text_from_a_file_cannot_steer_the_terminal(host_cli):
    pq.write_table(pa.table({"\x1b[2J": [[1]], "b": [[2]]}), "in.parquet")
    message = host_cli("pad", "--all-columns", "--bos", "1", "in.parquet", "-o", "o.arrow", status=2).stderr
    assert r"\x1b[2J" in message and "\x1b" not in message
