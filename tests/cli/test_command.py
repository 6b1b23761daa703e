"""The grammar, and the command as a process: in pipes, on a terminal, and what it imports."""

import itertools
import json
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.cli.help import option_row
from seqtool.cli.options import OTHER_COMMANDS, CommandOptions
from seqtool.syntax import grammar
from seqtool.verbs import VERBS, verb_class
from tests.command_line import SEQTOOL, on_terminal


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"x": [[1, 2, 3], [4]], "[b]t": ["[red]a\x1b[0m", "b"]}), "in.parquet")
    return "in.parquet"


@pytest.mark.parametrize(
    ("line", "steps", "inputs"),
    [
        (
            "a.npy -o then pad --fill -100 --to=4 b.npy then -q reverse -i c",
            ["pad --fill -100 --to 4", "reverse"],
            ["a.npy", "b.npy", "c"],
        ),
        ("pad --as then then head -n5 - -- then --to", ["pad --as then", "head --rows 5"], ["-", "then", "--to"]),
        ("set 'y=x + 1' y=z.npy", ["set 'y=x + 1'"], ["y=z.npy"]),
        ("-c a reverse then head then reverse -c b", ["reverse --columns a", "head", "reverse --columns b"], []),
    ],
)
def test_the_grammar(line, steps, inputs):
    parsed = grammar.parse(shlex.split(line), CommandOptions)
    assert list(map(str, grammar.with_default_columns(parsed.verbs, parsed.default_columns))) == steps
    assert parsed.inputs == inputs


def test_then_gives_what_a_pipe_gives(source):
    command, steps = shlex.join(SEQTOOL), ["pad --eos 9", "pad --to longest --side left", "roll --axis 0 --by 1"]
    piped = f"cat {source} | " + " | ".join(f"{command} {step}" for step in steps) + " --keep x -o piped.npy"
    done = subprocess.run(
        f"{piped} && {command} {' then '.join(steps)} {source} --keep x -o one.npy", shell=True, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert np.load("piped.npy").tolist() == np.load("one.npy").tolist() == [[0, 0, 4, 9], [1, 2, 3, 9]]


def test_explain_shows_the_fusion_and_writes_nothing(host_cli, source):
    line = f"slice --last 2 then reverse then pad --to 4 then cast --to int8 {source} --keep x -o out.npy --explain"
    plan = host_cli(*line.split()).stdout
    assert "stage 1 (slice + reverse + pad): one pass over each column" in plan
    assert "'x' = 'x' > Last(2) > Reverse() > Require(0, 4) > FillRight(4, 1)" in plan
    assert "stage 2 (cast)" in plan
    assert plan.endswith("'x': int8[4]\n")
    assert "[b]t" not in plan
    assert os.listdir() == [source]


@pytest.mark.parametrize("verb", VERBS)
def test_help_has_every_option_and_an_example(host_cli, verb):
    page = host_cli(verb, "--help").stdout
    listed = re.findall(r"^  (?:-\w, )?(--[\w-]+)", page.partition("\nOptions:\n")[2].partition("\n\n")[0], re.M)
    assert sorted(listed) == sorted(option.flag for option in verb_class(verb).options() if option.flag)
    assert f"seqtool {verb_class(verb).examples[0].step}" in page
    assert f"\n  {verb} " in host_cli("--help").stdout


def test_help_shows_a_list_as_it_is_typed(host_cli):
    assert re.search(r"--axis K,K\.\.\|flat [^[]*\[default:\s+1\]", host_cli("roll", "--help").stdout)


def test_every_default_in_the_help_can_be_typed():
    declared = [CommandOptions.options(), *(verb_class(verb).options() for verb in VERBS)]
    for option in itertools.chain(*declared, *(command.options for command in OTHER_COMMANDS.values())):
        shown = re.findall(r"\[default: (.*)\]$", option_row(option)[1])
        has_default = option.kind.metavar and option.default not in (None, ())
        assert [option.kind.convert(word) for word in shown] == ([option.default] if has_default else []), option.flag


@pytest.mark.parametrize(
    "line", ["--help", "pad --to 4 in.parquet --keep x -o out.npy", "reverse in.parquet -o out.parquet"]
)
def test_a_small_job_imports_nothing_heavy(source, line):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *SEQTOOL[1:], *line.split()], capture_output=True, text=True
    )
    imported = set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))
    assert done.returncode == 0
    assert "seqtool.cli.command" in imported
    assert not imported & {"cupy", "torch", "pandas", "rich", "pyarrow.compute", "pyarrow.dataset"}


def test_a_terminal_gets_a_preview_and_a_summary(source):
    status, shown = on_terminal("pad", "--to", "2", "--overflow", "truncate", source)
    assert status == 0
    for part in ("int64[2]", "[4 0]", "[b]t", "[red]a\\x1b[0m", "2 of 2 rows", "on the CPU", "dropped 1 cell (25.0%)"):
        assert part in shown
    assert on_terminal("-q", "convert", source, "-o", "out.arrow") == (0, "")
    assert on_terminal("convert")[0] == 2


def test_a_terminal_gets_json_lines_without_a_bar_and_never_compressed(source):
    status, shown = on_terminal("convert", source, "--format", "jsonl")
    assert status == 0 and shown.startswith('{"') and "━" not in shown
    assert "-o FILE writes them" in on_terminal("convert", source, "--format", "jsonl", "--compression", "gzip")[1]


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("help", 0, "Verbs"),
        ("help pad", 0, "--overflow"),
        ("help info", 0, "--json"),
        ("doctor -h", 0, "--json"),
        ("completion --help", 0, ".bashrc"),
        ("-V", 0, "seqtool "),
        ("--verison", 2, "Did you mean '--version'?"),
        ("doctor --jsno", 2, "Did you mean '--json'?"),
        ("-q info in.parquet", 2, "It comes first"),
        ("convert in.parqet", 2, "Did you mean 'in.parquet'?"),
    ],
)
def test_first_tries(host_cli, line, status, text):
    pq.write_table(pa.table({"x": [1]}), "in.parquet")
    done = host_cli(*line.split(), status=status)
    assert text in (done.stderr if status else done.stdout)


@pytest.mark.parametrize("line", ["help pda", "pda --help"])
def test_help_on_a_mistyped_verb_suggests_the_right_one(host_cli, line):
    done = host_cli(*line.split())
    assert done.stdout == host_cli("--help").stdout
    assert done.stderr == "seqtool: there is no verb 'pda'\n  Did you mean 'pad'?\n"


@pytest.mark.parametrize("line", ["help", "--help", "help --help", "help pad", "pad --help", "pad --to 1 then --help"])
def test_help_that_is_asked_for_rightly_suggests_nothing(host_cli, line):
    assert host_cli(*line.split()).stderr == ""


def test_progress_can_be_asked_for_off_a_terminal(cli, device, source):
    lines = cli("reverse", source, "-o", "out.arrow", "--progress").stderr
    assert re.search(r"2 of 2 rows, .*B/s", lines)
    assert (" s on the CPU" in lines) == (device == "cpu")


def test_doctor(host_cli):
    cpu, gpu, *_ = json.loads(host_cli("doctor", "--json").stdout)["devices"]
    assert cpu["works"]
    assert gpu["name"].startswith("cuda")
    assert gpu["detail"] in host_cli("doctor").stdout


@pytest.mark.gpu
def test_doctor_finds_the_gpu(host_cli):
    assert json.loads(host_cli("doctor", "--json").stdout)["devices"][1]["works"]


def test_a_mistyped_help_suggests_help(host_cli):
    assert "Did you mean 'help'?" in host_cli("hlep", status=2).stderr
