"""pack never joins the rows of two splits."""

import numpy as np
import pyarrow as pa
import pytest

from tests.verbs.files import ragged, read, refusal, result, write

NAMES = np.array(["val", "train", "test"])[np.r_[0, np.random.default_rng(0).choice(3, 599, p=[0.1, 0.8, 0.1])]]
TABLE = pa.table({"x": ragged(np.arange(600) % 37), "split": NAMES})


@pytest.mark.parametrize("options", ["", "--chunk-rows 7", "--memory 100K"])
@pytest.mark.parametrize("strategy", ["", "--remainder drop", "--strategy best-fit --buffer-rows 50"])
def test_each_split_is_packed_as_if_it_were_alone(cli, strategy, options):
    line = f"pack --to 64 --lengths-as n {strategy}"
    cli(*f"{line} {options}".split(), write(TABLE), "-o", "{split}.arrow")
    for name in ("train", "val", "test"):
        alone = result(cli, line, TABLE.filter(name == NAMES).select(["x"]))
        assert read(f"{name}.arrow").select(["x", "n"]).to_pydict() == alone.to_pydict()


def test_later_steps_see_the_same_order_at_any_chunk_size(host_cli):
    found = []
    for rows in (3, 1000):
        host_cli(*f"pack --to 64 then shuffle --chunk-rows {rows}".split(), write(TABLE), "-o", "{split}.arrow")
        found.append(read("train.arrow").to_pydict())
    assert found[0] == found[1]


def test_without_such_an_output_split_is_a_column_like_any_other(host_cli):
    assert "'split' would be lost" in refusal(host_cli, "pack --to 64", TABLE, 2)


def test_a_null_split_is_not_packed_into_another(host_cli):
    table = {"x": ragged([1, 1, 1]), "split": ["train", None, "train"]}
    assert "null" in host_cli("pack", "--to", 4, write(table), "-o", "{split}.arrow", status=3).stderr


def test_a_pre_pass_packs_the_splits_apart_too(host_cli):
    table = {"x": ragged([2, 3, 1]), "split": ["train", "val", "train"]}
    host_cli(*["pack", "--to", "64", "then", "pad", "--to", "longest"], write(table), "-o", "{split}.arrow")
    assert read("train.arrow")["x"].to_pylist() == [[0, 1, 5]]
