"""An index that repeats in a row."""

from tests.verbs.files import refusal, result

TABLE = {"i": [[0], [1, 1]], "v": [[3], [5, 7]]}


def test_no_value_is_discarded_unasked(cli):
    line = "densify --indices i --values v --width 2"
    message = refusal(cli, line, TABLE, 3)
    assert "row 1" in message
    assert "--duplicates" in message
    assert result(cli, f"{line} --duplicates last", TABLE)["dense"].to_pylist() == [[3, 0], [0, 7]]
    assert result(cli, f"{line} --duplicates sum", TABLE)["dense"].to_pylist() == [[3, 0], [0, 12]]


def test_without_values_an_index_may_repeat(cli):
    assert result(cli, "densify --indices i --width 2", TABLE)["dense"].to_pylist() == [[1, 0], [0, 1]]
