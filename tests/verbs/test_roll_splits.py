"""roll never moves a cell from one split into another."""

import numpy as np
import pyarrow as pa
import pytest

from tests.verbs.files import ragged, read, result, write

NAMES = np.array(["val", "train", "test"])[np.random.default_rng(0).choice(3, 200, p=[0.1, 0.8, 0.1])]
TABLE = pa.table({"id": np.arange(200), "x": ragged(np.arange(200) % 37), "split": NAMES})


@pytest.mark.parametrize("options", ["", "--chunk-rows 7", "--memory 100K"])
@pytest.mark.parametrize("how", ["--axis 0 --by 3", "--axis flat --by -5 --fill -1", "--axis 0,1 --by 1,2 --as y"])
def test_each_split_is_rolled_as_if_it_were_alone(cli, how, options):
    cli(*f"roll {how} {options} --max-dropped 0".split(), write(TABLE), "-o", "{split}.arrow")
    for name in ("train", "val", "test"):
        alone = result(cli, f"roll {how}", TABLE.filter(name == NAMES).select(["id", "x"]))
        assert read(f"{name}.arrow").select(alone.column_names).to_pydict() == alone.to_pydict()


def test_a_pre_pass_rolls_the_splits_apart_too(host_cli):
    table = {"x": [[1], [2, 3, 4], [5, 6]], "id": [0, 1, 2], "split": ["train", "val", "train"]}
    line = "roll --axis 0 --by 1 then filter --where id==0 then pad --to longest"
    host_cli(*line.split(), write(table), "-o", "{split}.arrow")
    assert read("train.arrow")["x"].to_pylist() == [[5, 6]]


def test_without_such_an_output_all_rows_are_rolled_together(host_cli):
    table = {"x": [[1], [2], [3]], "split": ["train", "val", "train"]}
    assert result(host_cli, "roll --axis 0 --by 1", table)["x"].to_pylist() == [[3], [1], [2]]
