import numpy as np
import pyarrow as pa
import pytest

from tests.verbs.files import counts, ragged, read, refusal, result, write

LENGTHS = np.random.default_rng(0).lognormal(3, 1.2, 300).astype(int)
STRATEGIES = ["", "--strategy best-fit --overflow split --buffer-rows 70"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_cell_is_kept_whatever_the_chunks(cli, strategy):
    line = f"pack --to 64 {strategy} --lengths-as n --positions-as at"
    settings = ["", "--chunk-rows 1", "--chunk-rows 7 --threads 3", "--memory 200K"]
    first, *others = (result(cli, f"{line} {more}", {"x": ragged(LENGTHS)}).to_pydict() for more in settings)
    assert all(other == first for other in others)
    assert sorted(cell for row in first["x"] for cell in row) == list(range(LENGTHS.sum()))
    assert max(map(len, first["x"])) == 64
    assert [[at for n in row for at in range(n)] for row in first["n"]] == first["at"]
    assert counts("x") == (LENGTHS.sum(), LENGTHS.sum(), 0)


@pytest.mark.parametrize(("to", "remainder"), [(1, "keep"), (3, "drop"), (1024, "drop"), (2500, "keep")])
def test_positions_start_with_each_row_and_each_cut(cli, to, remainder):
    lengths = [0, 1024, 0, 0, 5000, *[1, 0, 2] * 400, 1022, 31, 33, 0]
    table = result(cli, f"pack --to {to} --remainder {remainder} --positions-as at", {"x": ragged(lengths)})
    in_row = np.concatenate([np.arange(length) for length in lengths])
    expected = np.minimum(in_row, np.arange(len(in_row)) % to)[
        : len(in_row) // to * to if remainder == "drop" else None
    ]
    assert np.array_equal(table["at"].combine_chunks().values, expected)


@pytest.mark.parametrize("strategy", ["", "--strategy best-fit"])
def test_a_row_is_filled_across_files(cli, strategy):
    cells = [{"word": "a", "tags": [1]}, None, {"word": None, "tags": []}, {"word": "d", "tags": [2, 3]}]
    kind = pa.array([cells]).type
    parts = [[cells[:2], None], [[]], [cells[2:3]], [cells[3:]]]
    files = [write({"x": pa.array(rows, kind)}, f"{number}.arrow") for number, rows in enumerate(parts)]
    cli("pack", "--to", 5, *strategy.split(), *files, "-o", "out.arrow")
    assert read()["x"].to_pylist() == [cells]


def test_a_dropped_remainder_is_counted_and_fixes_the_length(host_cli):
    packed = result(host_cli, "pack --to 4 --remainder drop --positions-as at", {"x": ragged([3, 7])})
    assert packed["x"].type == packed["at"].type == pa.list_(pa.int32(), 4)
    assert counts("x") == (10, 8, 2)
    assert "drops 20%" in refusal(host_cli, "pack --to 4 --remainder drop --max-dropped 19", {"x": ragged([3, 7])}, 3)


@pytest.mark.parametrize(("overflow", "kept"), [("split", 12), ("truncate", 7), ("drop", 3)])
def test_an_overflow_is_counted(host_cli, overflow, kept):
    result(host_cli, f"pack --to 4 --strategy best-fit --overflow {overflow}", {"x": ragged([3, 9])})
    assert counts("x") == (12, kept, 12 - kept)


def test_the_first_bad_row_is_named(host_cli):
    table = {"x": ragged([1, 2, 9, 1]), "y": ragged([1, 2, 9, 2])}
    message = refusal(host_cli, "pack --to 4 --strategy best-fit", table, 3)
    assert "in.arrow, row 2, column 'x', step 1 (pack): the row has 9 cells" in message
    assert "--overflow split" in message
    assert "row 3, column 'y'" in refusal(host_cli, "pack --to 4", table, 3)
    assert result(host_cli, "pack --to 4 then head -n 3", table).num_rows == 3


def test_a_later_error_counts_packed_rows(host_cli):
    message = refusal(host_cli, "pack --to 4 then unpad --after 3 --chunk-rows 1", {"x": ragged([9, 1])}, 3)
    assert "the result of step 1 (pack), row 2" in message


def test_columns_that_nothing_needs_are_not_taken(host_cli):
    table = {"x": ragged([1, 2]), "other": ragged([2, 2])}
    assert result(host_cli, "pack --to 4 --keep x", table).to_pydict() == {"x": [[0, 1, 2]]}
    assert result(host_cli, "pack --to 4 --drop other", table).to_pydict() == {"x": [[0, 1, 2]]}
    assert "row 0" in refusal(host_cli, "pack -c x,other --to 4 --keep x", table, 3)
    assert result(host_cli, "pack -c x --to 4 --lengths-as n --keep n", table).to_pydict() == {"n": [[1, 2]]}


def test_a_column_is_left_out_only_when_asked(host_cli):
    table = {"x": ragged([1]), "id": [7], "my text": ["a"]}
    assert refusal(host_cli, "pack --to 4", table, 2).endswith("add --drop 'id,my text'\n")
    assert "'id' would be lost" in refusal(host_cli, "pack --to 4 --drop 'my text'", table, 2)
    for options in ("--drop 'id,my text'", "--keep x"):
        assert result(host_cli, f"pack --to 4 {options}", table).to_pydict() == {"x": [[0]]}
    assert refusal(host_cli, "pack --to 4 then set 'id=row()'", table, 2).endswith("add --keep x,id\n")


@pytest.mark.parametrize("step", ["pack --to 4", "gather-pad --before 1"])
@pytest.mark.parametrize("use", ["--keep id", "then set y=id+1"])
def test_a_column_that_was_left_out_is_not_called_unknown(host_cli, step, use):
    assert "the column ends at step 1" in refusal(host_cli, f"{step} {use}", {"x": ragged([1]), "id": [7]}, 2)


@pytest.mark.parametrize("strategy", ["", "--strategy best-fit"])
def test_a_row_that_outgrows_the_memory_is_refused(host_cli, strategy):
    message = refusal(host_cli, f"pack --to 1000000 {strategy} --memory 1M", {"x": ragged([100] * 5000)}, 1)
    assert "lower --to" in message


def test_a_buffer_that_outgrows_the_memory_is_spilled(cli):
    lengths = np.random.default_rng(0).integers(0, 1500, 400)
    numbers = np.arange(lengths.sum())
    table = {
        "x": ragged(lengths),
        "early_nulls": ragged(lengths, pa.array(numbers % 3 == 0, mask=(numbers < 9000) & (numbers % 7 == 0))),
        "late_nulls": ragged(lengths, pa.array(numbers, mask=numbers > 250_000)),
        "frames": ragged(lengths, pa.FixedSizeListArray.from_arrays(np.arange(3 * len(numbers), dtype="i2"), 3)),
    }
    line = "pack --to 1024 --strategy best-fit --overflow split --buffer-rows 350"
    assert result(cli, f"{line} --memory 1M", table).equals(result(cli, line, table))


def test_a_buffer_of_text_that_outgrows_the_memory_is_spilled(host_cli):
    lengths = np.random.default_rng(0).integers(0, 200, 2000)
    table = {"x": ragged(lengths, pa.array([f"word {number}" for number in range(lengths.sum())]))}
    line = "pack --to 300 --strategy best-fit --lengths-as n"
    assert result(host_cli, f"{line} --memory 1M", table).equals(result(host_cli, line, table))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--to is required"),
        ("--to 4 --overflow split", "--overflow needs --strategy best-fit"),
        ("--to 4 --strategy best-fit --remainder drop", "--remainder needs --strategy concat"),
        ("--to 4 --lengths-as x", "the column 'x' exists"),
        ("--to 4 --lengths-as x --replace", "the only column"),
        ("--to 4 --lengths-as n --positions-as n", "writes 'n' twice"),
    ],
)
def test_wrong_commands(host_cli, options, cause):
    assert cause in refusal(host_cli, f"pack {options}", {"x": ragged([1])}, 2)
