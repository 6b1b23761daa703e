import pytest

from tests.verbs.files import result


@pytest.mark.parametrize(
    ("test", "kept"), [('s == "a"', ["a"]), ('"a" == s', ["a"]), ('"a" != s', ["b", ""]), ('"" == s', [""])]
)
def test_text_may_stand_on_either_side(host_cli, test, kept):
    assert result(host_cli, f"filter --where '{test}'", {"s": ["a", "b", None, ""]})["s"].to_pylist() == kept
