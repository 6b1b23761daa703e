"""An input gives all the rows of one version of itself, or an error."""

import os
import shutil

import numpy as np
import pyarrow as pa
import pytest

import seqtool
from seqtool.datasets.inputs import InputOptions
from seqtool.datasets.open_input import open_input
from seqtool.errors import DataError, RunError, UsageError
from seqtool.runtime.resources import Resources
from tests.formats.tables import piped, read, write

NAMES = ["a.parquet", "a.arrow", "a.arrows", "a.npy", "a.npz", "a.jsonl", "a.jsonl.gz", "a.idx"]


def save(path, seed, rows=1500, chunk_rows=1500):
    values = np.random.default_rng(seed).integers(10**8, 10**9, rows * 100, np.int32)
    write({"values": pa.FixedSizeListArray.from_arrays(values, 100)}, path, chunk_rows)


def rewrite(path, other):
    """In place, and with the old time, as `rsync --inplace --times` may."""
    before = path.stat()
    with open(path, "r+b") as file:
        file.write(other.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def append(path, other):
    with open(path, "ab") as file:
        file.write(other.read_bytes())


CHANGES = {
    "replaced": lambda path, other: other.replace(path),
    "rewritten": rewrite,
    "appended to": append,
    "cut": lambda path, _: os.truncate(path, 100),
    "removed": lambda path, _: path.unlink(),
}


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    for name in NAMES:
        save(folder / "old" / name, 0)
        save(folder / "new" / name, 1)
    return folder


@pytest.fixture
def folder(versions, tmp_path):
    return shutil.copytree(versions, tmp_path / "copy")


def read_around(change, path, chunks_before, **options):
    with (
        Resources(1, 400_000) as resources,
        open_input([str(path)], InputOptions(**options), resources=resources) as found,
    ):
        chunks = found.chunks(list(found.schema.types), resources)
        rows = sum(next(chunks).rows for _ in range(chunks_before))
        change()
        return rows + sum(chunk.rows for chunk in chunks)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_after_the_schema_was_read(folder, name, change):
    path = folder / "old" / name
    with pytest.raises(RunError, match=f"{name}: it was (changed|removed) while it was being read"):
        read_around(lambda: CHANGES[change](path, folder / "new" / name), path, 0)


@pytest.mark.parametrize("name", ["a.arrow", "a.arrows", "a.npy", "a.npz", "a.jsonl", "a.bin"])
@pytest.mark.parametrize("change", ["rewritten", "cut"])
def test_a_change_between_two_chunks(folder, name, change):
    path = folder / "old" / name
    with pytest.raises(RunError, match=f"{name}.*: it was changed"):
        read_around(lambda: CHANGES[change](path, folder / "new" / name), path, 1)


@pytest.mark.parametrize("option", ["lengths_from", "extra_columns"])
def test_a_change_to_a_file_that_an_option_names(tmp_path, option):
    np.save(tmp_path / "a.npy", [5, 6])
    np.save(side := str(tmp_path / "side.npy"), [1, 1])
    options = {option: side if option == "lengths_from" else (("y", side),)}
    with pytest.raises(RunError, match=r"side\.npy: it was changed"):
        read_around(lambda: np.save(side, [0, 0, 2]), tmp_path / "a.npy", 0, **options)


@pytest.mark.parametrize("change", [lambda path: path.chmod(0o400), lambda path: os.link(path, f"{path}.backup")])
def test_new_permissions_and_links_change_nothing(folder, change):
    path = folder / "old" / "a.npy"
    assert read_around(lambda: change(path), path, 1) == 1500


@pytest.mark.parametrize(
    ("first", "second", "second_rows"),
    [
        ("arrow", "arrow", 3),
        ("arrow", "arrow", 0),
        ("arrow", "arrows", 3),
        ("arrows", "arrow", 3),
        ("npz", "npz", 3),
        ("npz", "npy", 3),
        ("npy", "npz", 3),
        ("npy", "jsonl", 3),
    ],
)
def test_joined_files_never_pass_for_one_of_them(tmp_path, first, second, second_rows):
    save(tmp_path / f"a.{first}", 0, 3)
    save(tmp_path / f"b.{second}", 1, second_rows)
    with piped((tmp_path / f"a.{first}").read_bytes() + (tmp_path / f"b.{second}").read_bytes()) as pipe:  # noqa: SIM117
        with pytest.raises(DataError):
            read(pipe)


def save_matrix(path, layout, **arrays):
    """[[0, 7, 0], [8, 0, 9]], with the keys that scipy.sparse.save_npz writes."""
    np.savez(path, **arrays, format=layout.encode(), shape=(2, 3), _is_array=True)
    return path


@pytest.mark.parametrize("options", [{}, {"offsets_from": "indptr"}])
def test_a_sparse_matrix_is_read_by_rows_or_not_at_all(tmp_path, options):
    csr = save_matrix(tmp_path / "csr.npz", "csr", indices=[1, 0, 2], indptr=[0, 1, 3], data=[7, 8, 9])
    found = read(csr, names=["indices", "data"], **options)
    assert found.to_pydict() == {"indices": [[1], [0, 2]], "data": [[7], [8, 9]]}
    with pytest.raises(DataError, match="--keep indices,data"):
        read(csr, names=["shape"], **options)
    with pytest.raises(UsageError, match="its own rows"):
        read(csr, lengths_from="indptr")
    for layout in ("csc", "bsr", "dia"):
        path = save_matrix(tmp_path / "other.npz", layout, indices=[1, 0, 1], indptr=[0, 1, 2, 3], data=[8, 7, 9])
        with pytest.raises(DataError, match=f"(?s){layout.upper()}.*tocsr"):
            read(path, names=["data"], **options)


def test_a_csc_matrix_that_was_saved_in_parts(tmp_path):
    np.savez(tmp_path / "a.npz", indices=[1, 0, 1], indptr=[0, 1, 2, 3], data=[8, 7, 9], shape=(2, 3))
    with pytest.raises(DataError, match="CSC"):
        read(tmp_path / "a.npz", names=["data"], offsets_from="indptr")


def test_a_coo_matrix_gives_its_entries_when_they_are_named(tmp_path):
    entries = {"row": [0, 1, 1], "col": [1, 0, 2], "data": [7, 8, 9]}
    path = save_matrix(tmp_path / "a.npz", "coo", **entries)
    assert read(path, names=list(entries)).to_pydict() == entries
    with pytest.raises(DataError, match="tocsr"):
        read(path)


@pytest.mark.parametrize("width", [4, 5_000_000])
def test_a_table_that_is_cut_during_the_run_is_used_as_it_was(tmp_path, width):
    table = np.zeros((2, width), np.int32)
    table[:, -1] = [5, 6]
    np.save(tmp_path / "table.npy", table)
    chain = seqtool.Chain(seqtool.Gather(table=tmp_path / "table.npy", indices="i", as_="y"))
    assert chain({"i": np.array([[1]])})["y"][0, 0, -1] == 6
    os.truncate(tmp_path / "table.npy", 0)
    assert chain({"i": np.array([[0]])})["y"][0, 0, -1] == 5
