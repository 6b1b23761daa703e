"""Runs the commands of docs/recipes.md as a reader would: in a shell, beside samples/."""

import os
import re
import shlex
import subprocess

from tests.command_line import SHELL_FUNCTION
from tests.conftest import ROOT, run_in_process

PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL))


def blocks(section, language="sh"):
    return re.findall(rf"^```{language}\n(.*?)^```", SECTIONS[section], re.MULTILINE | re.DOTALL)


def run_in_shell(section, folder):
    """Returns what the commands print. They must warn of nothing."""
    (folder / "samples").symlink_to(ROOT / "samples")
    (folder / "out").mkdir()
    script = SHELL_FUNCTION + "\n".join(blocks(section))
    env = os.environ | {"COLUMNS": "100", "PYTHONIOENCODING": "utf-8"}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def commands(section):
    """The words of each command, after `seqtool`."""
    lines = "".join(blocks(section)).replace("\\\n", " ").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("seqtool ")]


def run_section(section, cli=run_in_process):
    """In this process and the current folder, so that it can be on any device."""
    if not os.path.exists("samples"):
        os.symlink(ROOT / "samples", "samples")
    for words in commands(section):
        assert cli(*words).stderr == ""
