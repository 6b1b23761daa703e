import shlex

import pytest

from tests.verbs.files import read, write

COLUMNS = {"x": [[0, 5, 0]], "m": [[0, 1, 1]]}


@pytest.mark.parametrize(
    ("step", "row", "needed"),
    [
        ("pad --eos 9", [0, 5, 0, 9], "--to or --multiple-of"),
        ("unpad --after 1", [0, 5], "--lengths or --value"),
        ("unpad --mask m", [5, 0], "--lengths or --value"),
        ("pad --to 4", [0, 0, 5, 0], None),
        ("pad --multiple-of 2", [0, 0, 5, 0], None),
        ("unpad --lengths 0", [], None),
        ("unpad --value 0", [5, 0], None),
    ],
)
def test_a_side_that_has_no_effect_gets_a_warning(host_cli, step, row, needed):
    done = host_cli(*shlex.split(step), "-c", "x", "--side", "left", "--keep", "x", write(COLUMNS), "-o", "out.arrow")
    assert read()["x"].to_pylist() == [row]
    if needed:
        assert f"step 1 ({step.split()[0]}): --side has no effect without {needed}" in done.stderr
    else:
        assert done.stderr == ""
