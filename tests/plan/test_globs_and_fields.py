import pyarrow as pa
import pytest

from tests.verbs.files import refusal, result

FLAT = {"Jet_pt": [[1, 2]], "Jet_eta": [[3, 4]], "nJet": [2], "Mu_pt": [[5]]}
JETS = {"jets": [[{"pt": 1.0, "q": 1}, {"pt": 4.0, "q": -1}], [], None, [{"pt": 9.0, "q": 1}]], "w": [10, 20, 30, 40]}


@pytest.mark.parametrize(
    ("line", "want"),
    [
        ("reverse -c 'Jet_*' --keep 'Jet_*'", {"Jet_pt": [[2, 1]], "Jet_eta": [[4, 3]]}),
        ("convert --keep 'nJet,*_pt'", {"nJet": [2], "Jet_pt": [[1, 2]], "Mu_pt": [[5]]}),
        ("convert --drop '[JM]*'", {"nJet": [2]}),
        ("concat -c '*_pt' --as pt --keep pt", {"pt": [[1, 2, 5]]}),
        ("pack -c 'Jet_*' --to 9 --drop 'n*,Mu_??'", {"Jet_pt": [[1, 2]], "Jet_eta": [[3, 4]]}),
        ("pack -c Mu_pt --to 9 --drop '*Jet*'", {"Mu_pt": [[5]]}),
    ],
)
def test_globs(host_cli, line, want):
    assert list(result(host_cli, line, FLAT).to_pydict().items()) == list(want.items())


def test_a_column_of_that_very_name_comes_first(host_cli):
    assert result(host_cli, "convert --keep 'a*'", {"ab": [1], "a*": [2]}).column_names == ["a*"]
    assert result(host_cli, "convert --drop 'x[0]'", {"x0": [1], "x[0]": [2]}).column_names == ["x0"]


@pytest.mark.parametrize("line", ["reverse -c 'El_*'", "convert --keep 'El_*'", "convert --drop 'El_*'"])
def test_a_glob_must_match(host_cli, line):
    assert "no column matches 'El_*'" in refusal(host_cli, line, FLAT, 2)


def test_fields_are_kept_and_dropped(host_cli):
    kept = result(host_cli, "convert --keep 'jets.*'", JETS).to_pydict()
    assert kept == {"jets.pt": [[1, 4], [], None, [9]], "jets.q": [[1, -1], [], None, [1]]}
    assert result(host_cli, "convert --drop 'jets.*'", JETS).column_names == ["w"]
    rest = result(host_cli, "convert --drop 'jets.p*'", JETS)["jets"].to_pylist()
    assert rest == [[{"q": 1}, {"q": -1}], [], None, [{"q": 1}]]


@pytest.mark.parametrize(
    ("step", "field", "want"),
    [
        ("set 'jets.pt=jets.pt * w'", "pt", [10, 40, 360]),
        ("set jets.pt=jets.q", "pt", [1, -1, 1]),
        ("set 'jets.pt=sum(jets.pt)'", "pt", [5, 5, 9]),
        ("set 'jets.hard=jets.pt > 2'", "hard", [False, True, True]),
        ("mask -c jets.pt --where 'jets.q < 0'", "pt", [1, 0, 9]),
    ],
)
def test_a_field_of_a_list_of_structs_is_set(cli, step, field, want):
    table = result(cli, f"{step} --chunk-rows 3", JETS)
    values = iter(want)
    assert table.column_names == ["jets", "w"]
    assert table["jets"].to_pylist() == [row and [jet | {field: next(values)} for jet in row] for row in JETS["jets"]]


def test_fields_at_any_depth(host_cli):
    table = {"e": [{"jets": [{"p": {"x": 1}}, {"p": {"x": 2}}], "n": 5}]}
    line = "set 'e.jets.p.x=e.jets.p.x + e.n' then set 'e.m=e.n + 1'"
    assert result(host_cli, line, table)["e"].to_pylist() == [
        {"jets": [{"p": {"x": 6}}, {"p": {"x": 7}}], "n": 5, "m": 6}
    ]


def test_a_field_of_another_length_is_refused(host_cli):
    table = JETS | {"other": [[1, 2], [], [], [3, 4]]}
    assert "row 3, column 'jets.pt'" in refusal(host_cli, "set jets.pt=other", table, 3)
    assert "would not follow" in refusal(host_cli, "reverse -c jets.pt", JETS, 2)


def test_all_fields_may_move_together(cli):
    table = {"jets": pa.array(JETS["jets"][:2])}
    line = "pad -c 'jets.*' --to 2 --fill jets.pt=-1 --fill jets.q=0"
    assert result(cli, line, table)["jets"].to_pylist() == [JETS["jets"][0], [{"pt": -1, "q": 0}] * 2]
    assert result(cli, "explode -c 'jets.*'", table)["jets"].to_pylist() == JETS["jets"][0]
    assert result(cli, "stack -c 'jets.*' --as v", table)["v"].to_pylist() == [[[1, 1], [4, -1]], []]
