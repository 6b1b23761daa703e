"""A column's name stays text: in the terminal, in generated kernels and in paths."""

import json
import os
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.devices import gpu
from tests.command_line import on_terminal
from tests.conftest import on_gpus
from tests.formats.tables import read

STEERING = "\x1b]0;title\x07\x9b2J\r\u202e[/bold][link=x]"
NAMES = [STEERING, '*/ }; #error "owned" \\\n/*', "../../up", "/root", "{col}%2F", "-", "a\0b", ".", ""]


def save(*names):
    pq.write_table(pa.table({name: [[1, 2], [3, 4]] for name in names}), "in.parquet")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("reverse -c x", 0),
        ("slice --all-columns --first 1 -o {col}.arrow", 0),
        ("slice -c x --first 1 -o out.arrow", 0),
        ("reverse --all-columns --explain", 0),
        ("info", 0),
        ("info --json", 0),
        ("reverse", 2),
        ("pad --all-columns --fill 0 --to 1", 3),
    ],
)
def test_in_the_terminal(line, status):
    pq.write_table(pa.table({STEERING: [[1, 2]], "x": [[3, 4]], "s": [{STEERING: STEERING}]}), "in.parquet")
    found, shown = on_terminal(*line.split(), "in.parquet")
    assert found == status and "title" in shown
    assert not set("\x1b\x07\x9b\u202e") & set(shown)


@on_gpus
def test_in_kernels(cli, monkeypatch):
    sources, launch = [], gpu.Gpu.launch

    def noting(self, kernel, *arguments, **options):
        sources.append(kernel + options.get("source", ""))
        launch(self, kernel, *arguments, **options)

    monkeypatch.setattr(gpu.Gpu, "launch", noting)
    save(name := NAMES[1])
    cli("reverse", "then", "set", f"y=col({json.dumps(name)}) + 1", "in.parquet", "-o", "out.arrow")
    assert read("out.arrow").to_pydict() == {name: [[2, 1], [4, 3]], "y": [[3, 2], [5, 4]]}
    assert sources and not any("owned" in source for source in sources)


def test_in_paths(host_cli, tmp_path):
    save(*NAMES)
    host_cli("convert", "in.parquet", "-o", "a/b/{col}", "--format", "npy")
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "in.parquet"]
    assert {path.parent for path in files} == {tmp_path / "a/b"}
    assert sorted(map(unquote, os.listdir("a/b"))) == sorted(name or "%" for name in NAMES)
    assert all(np.load(path).tolist() == [[1, 2], [3, 4]] for path in files)
