"""The corpus through a step, on both devices, whole and in small chunks."""

import pytest

from tests.conftest import run_in_process
from tests.formats.tables import comparable, read
from tests.formats.test_corpus import CASES


@pytest.mark.parametrize("is_cut", [False, True], ids=["whole", "small"])
@pytest.mark.parametrize(("folder", "entry"), CASES)
@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)
def test_the_corpus_reversed(cli, folder, entry, is_cut):
    """tests/formats/test_corpus.py holds what `convert` reads against the manifest."""
    chunks = ("--chunk-rows", max(5, (entry.get("row_count") or 0) // 100)) if is_cut else ()
    name = entry["column"] or "values"
    source = [folder / entry["path"], "--keep", name]
    if cuts := entry.get("lengths"):
        source += [f"--{entry['lengths_kind']}-from", folder / cuts if cuts.endswith(".npy") else cuts]
    if entry["expect"] == "refusal":
        cli("reverse", "-c", name, *source, "-o", "out.arrow", *chunks, status=3)
        return
    run_in_process("convert", *source, "-o", "plain.arrow", "--device", "cpu")
    want = read("plain.arrow").column(0).to_pylist()
    is_list = all(row is None or isinstance(row, list) for row in want)
    cli(*(("reverse", "-c", name) if is_list else ("convert",)), *source, "-o", "out.arrow", *chunks)
    got = read("out.arrow").column(0).to_pylist()
    assert len(got) == entry["row_count"]
    assert comparable([row and row[::-1] for row in got] if is_list else got) == comparable(want)
