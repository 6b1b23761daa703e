"""What bash offers for a line that is being typed."""

import shlex
import subprocess

import pytest

from tests.command_line import SHELL_FUNCTION


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ga", ["gather", "gather-pad"]),
        ("pad --over", ["--overflow"]),
        ("pad --side ", ["right", "left"]),
        ("pad --as then th", ["then"]),
        ("pad --to 3 then rev", ["reverse"]),
        ("reverse -o ", []),
        ("info --j", ["--json"]),
        ("info --t", ["--to", "--tokenizer", "--threads"]),
        ("pad --side = l", ["left"]),
        ("pad --side =", ["right", "left"]),
        ("pad --side=l", ["--side=left"]),
        ("completion z", ["zsh"]),
        ("he", ["head", "help"]),
        ("help pa", ["pad", "pack"]),
        ("--ver", ["--version"]),
        ("reverse then he", ["head"]),
    ],
)
def test_bash_completes(line, offered):
    words = ["seqtool", *line.split(" ")]
    script = f"""{SHELL_FUNCTION}eval "$(seqtool completion bash)"
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}; _seqtool seqtool; echo "${{COMPREPLY[@]}}" """
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.split() == offered


def test_bash_completes_a_command_under_the_home_folder(tmp_path):
    (program := tmp_path / "seqtool").write_text(f'#!/bin/sh\n{SHELL_FUNCTION}seqtool "$@"\n')
    program.chmod(0o755)
    script = """HOME=$PWD; eval "$(~/seqtool completion bash)"
        COMP_WORDS=('~/seqtool' rev) COMP_CWORD=1; _seqtool '~/seqtool'; echo "${COMPREPLY[@]}" """
    assert subprocess.check_output(["bash", "-c", script], cwd=tmp_path, text=True) == "reverse\n"
