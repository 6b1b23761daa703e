"""`window` and `pack` between other steps, and on arrays: their cells never leave the device."""

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain, DataError, Ragged
from seqtool.data.chunk import Chunk
from seqtool.data.from_arrow import arrow_column, as_column
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import Schema
from seqtool.devices import choose
from seqtool.devices.cpu import HOST
from seqtool.options.run import RunOptions
from seqtool.plan.plan import make_plan
from seqtool.stages.chunk_context import ChunkContext
from tests.verbs.files import ragged, result

LENGTHS = np.random.default_rng(0).lognormal(2, 1.5, 200).astype(int)
NUMBERS = np.arange(LENGTHS.sum(), dtype=np.int16)
TABLE = pa.table({"x": ragged(LENGTHS, pa.array(NUMBERS, mask=NUMBERS % 500 == 3))})
STEPS = [
    "window --size 16 --step 5",
    "window --size 7 --step 9 --remainder drop",
    "pack --to 50",
    "pack --to 50 --lengths-as n --positions-as at",
    "pack --to 50 --remainder drop --lengths-as n --positions-as at",
    "pack --to 5000 --remainder drop --lengths-as n --positions-as at",
    "pack --to 50 --strategy best-fit --overflow split --buffer-rows 70 --lengths-as n --positions-as at",
    "pack --to 50 --strategy best-fit --overflow truncate --buffer-rows 100",
]


@pytest.fixture
def opened(device):
    return HOST if device == "cpu" else choose.start_gpu(device, None).result()


@pytest.fixture
def fetched(opened, monkeypatch):
    """The sizes of the arrays of cells that come to the host."""
    sizes, get = [], opened.get

    def counting(array):
        if not isinstance(array, np.ndarray) and array.dtype in (np.int16, np.int32):
            sizes.append(array.size)
        return get(array)

    monkeypatch.setattr(opened, "get", counting)
    return sizes


@pytest.mark.parametrize("step", STEPS)
def test_between_other_steps(cli, fetched, step):
    line = f"reverse then {step} then slice --all-columns --first 1"
    got = result(cli, f"{line} --chunk-rows 45", TABLE)
    assert got.equals(Chain.parse(line)(TABLE, device="cpu"))
    assert sum(fetched) <= got.num_rows * got.num_columns
    assert result(cli, f"reverse then {step} --chunk-rows 45", TABLE).equals(
        Chain.parse(f"reverse then {step}")(TABLE, device="cpu")
    )


@pytest.mark.parametrize("rows", [0, len(TABLE)])
@pytest.mark.parametrize("step", STEPS)
def test_all_at_once(opened, fetched, step, rows):
    chain, column = Chain.parse(step), as_column(arrow_column(TABLE["x"][:rows]))
    (stage,) = make_plan(chain.verbs, Schema({"x": column.type}, {}, {}), RunOptions()).stages
    with opened.working():
        made = stage.at_once(ChunkContext(Chunk({"x": column}, rows), opened))
        assert not fetched
        got = pa.table({name: as_arrow(it) for name, it in made.fetched(opened.get).columns.items()})
    assert got.to_pydict() == chain(TABLE[:rows], device="cpu").to_pydict()


def test_on_arrays_the_first_bad_row_is_named():
    data = Ragged(np.arange(12), np.array([4, 1, 7]))
    with pytest.raises(DataError, match=r"row 1.*step 2"):
        Chain.parse("window --size 2 then unpad --after 2")(data)
    with pytest.raises(DataError, match=r"row 2.*7 cells"):
        Chain.parse("pack --to 5 --strategy best-fit")(data)
