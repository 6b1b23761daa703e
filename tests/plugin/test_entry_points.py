"""Verbs that packages offer."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.conftest import ROOT

EXAMPLE = ROOT / "examples" / "scale"


@pytest.fixture(autouse=True)
def beside_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    for name, weight in (("a", 1.0), ("b", 2.0)):
        pq.write_table(pa.table({"x": [[1, 2]], "weight": [weight]}), f"in/{name}.parquet")


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Puts a package's metadata on the path, beside the example's module."""
    site = tmp_path / "site"
    site.mkdir()
    shutil.copy(EXAMPLE / "seqtool_scale.py", site)
    (site / "seqtool_broken.py").write_text("import a_missing_module")
    monkeypatch.syspath_prepend(site)

    def offer(entry, package="scaling", version="1.0"):
        (folder := site / f"{package}.dist-info").mkdir(exist_ok=True)
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
        (folder / "entry_points.txt").write_text(f"[seqtool.verbs]\n{entry}\n")
        os.utime(site, (0, len(os.listdir(site))))

    yield offer
    sys.modules.pop("seqtool_scale", None)


def weights(path):
    return pq.read_table(path)["weight"].to_pylist()


def test_it_has_help_completion_and_suggestions(host_cli, offer):
    offer("scale = seqtool_scale:Scale")
    assert "Multiply a column of numbers." in host_cli("--help").stdout
    page = host_cli("scale", "--help").stdout
    assert "--by NUMBER" in page and "[required]" in page and "[default: weight]" in page
    assert page == host_cli("help", "scale").stdout
    assert host_cli("completion", "--", "sc").stdout.split() == ["scale"]
    assert "--by" in host_cli("completion", "--", "scale", "--b").stdout.split()
    assert "Did you mean 'scale'?" in host_cli("scael", "in", status=2).stderr
    assert "step 1 (scale): --by is required" in host_cli("scale", "in", status=2).stderr


def test_resume_notices_another_version(host_cli, offer):
    written = []
    for version in ("1.0", "1.0", "1.1"):
        offer("scale = seqtool_scale:Scale", version=version)
        host_cli("scale", "--by", "-2", "in", "-o", "out/", "--resume", "--report", "report.json")
        written.append(json.loads(Path("report.json").read_text())["shards"]["written"])
    assert (written, weights("out/b.parquet")) == ([2, 0, 2], [-4.0])


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("bad = seqtool_broken:Bad", "cannot be loaded: ModuleNotFoundError"),
        ("bad = os:getcwd", "no subclass of seqtool.plugin.BatchVerb"),
        ("bad = seqtool_scale:Scale", "whose `name` is not 'bad'"),
        ("scale = seqtool_scale:Scale", "is offered by"),
        ("reverse = seqtool_scale:Scale", "has the name of a built-in verb"),
        ("info = seqtool_scale:Scale", "has the name of a command"),
    ],
)
def test_a_bad_plug_in_harms_no_other_command(host_cli, offer, monkeypatch, entry, cause):
    monkeypatch.delenv("SEQTOOL_TRACEBACK")
    offer("scale = seqtool_scale:Scale")
    offer(entry, package="faulty")
    assert cause in " ".join(host_cli("--help").stdout.split())
    if (name := entry.split()[0]) in ("bad", "scale"):
        error = host_cli(name, "in", "-o", "out.parquet", status=2).stderr
        assert cause in error and "faulty" in error
    host_cli("info", "in")
    host_cli("reverse", "in", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["x"].to_pylist() == [[2, 1], [2, 1]]


def test_built_in_verbs_search_no_package():
    code = "import sys; from seqtool.cli.command import run_command as run"
    code += (
        "; assert run('reverse then head in -o out.parquet'.split()) == 0; print('importlib.metadata' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.slow
def test_the_installed_example_runs_in_a_chain_a_recipe_and_workers(tmp_path):
    pytest.importorskip("distributed")
    shutil.copytree(EXAMPLE, "package")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", "site", "./package"], check=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), os.environ["PYTHONPATH"]])}

    def run(words):
        subprocess.run([sys.executable, "-m", "seqtool", *words.split()], env=environment, check=True)

    run("reverse then scale --by 2 in -o chain.parquet")
    assert pq.read_table("chain.parquet").to_pydict() == {"x": [[2, 1], [2, 1]], "weight": [2.0, 4.0]}
    Path("recipe.txt").write_text("scale --by 2\nscale --by 5\n")
    run("--recipe recipe.txt in -o recipe.parquet")
    assert weights("recipe.parquet") == [10.0, 20.0]
    run("scale --by 3 in -o out/ --workers 2 --device cpu")
    assert [weights(f"out/{name}.parquet") for name in "ab"] == [[3.0], [6.0]]


@pytest.mark.slow
def test_a_script_s_own_verb_reaches_workers():
    pytest.importorskip("distributed")
    code = (EXAMPLE / "seqtool_scale.py").read_text()
    code += "\nif __name__ == '__main__':\n    from seqtool import Chain\n"
    code += "    Chain(Scale(by=3)).run('in', 'out/', workers=2, device='cpu')\n"
    Path("script.py").write_text(code)
    subprocess.run([sys.executable, "script.py"], check=True)
    assert [weights(f"out/{name}.parquet") for name in "ab"] == [[3.0], [6.0]]
