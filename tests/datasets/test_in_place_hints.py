"""A run in place over a folder is told of a way out that works in place."""

import shlex
from pathlib import Path

import pytest

import seqtool
from seqtool.errors import UsageError


@pytest.mark.parametrize(
    ("output", "path"), [("d/y24/", "d/y24/b.jsonl"), ("d/old/b.jsonl",) * 2, ("d/more/meta.jsonl",) * 2]
)
def test_what_is_doubted_in_a_sub_folder_is_changed_in_a_run_of_its_own(host_cli, output, path):
    Path(path).parent.mkdir(parents=True)
    Path("d/a.jsonl").write_text('{"x":[1,2]}\n')
    Path("b.jsonl").write_text('{"x":[3,4,5]}\n')
    host_cli("convert", "b.jsonl", "-o", output)
    with pytest.raises(UsageError) as caught:
        seqtool.Chain().run("d", "d/", device="cpu")
    leave_out, own_run = caught.value.hint.splitlines()
    host_cli("reverse", "d", "-o", "d/", *shlex.split(leave_out)[-2:])
    host_cli("reverse", *shlex.split(own_run.partition(": ")[2]))
    assert Path("d/a.jsonl").read_text() == '{"x":[2,1]}\n'
    assert Path(path).read_text() == '{"x":[5,4,3]}\n'
