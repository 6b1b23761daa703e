import pyarrow as pa

from tests.verbs.files import counts, refusal, result


def test_a_column_may_come_twice(cli):
    table = {"a": [["x", None], []], "sep": [["|"], ["/"]], "b": [["y"], ["z"]]}
    joined = result(cli, "concat -c a,sep,b,sep --as all --keep all", table)
    assert joined.to_pydict() == {"all": [["x", None, "|", "y", "|"], ["/", "z", "/"]]}


def test_fixed_lengths_add_up(host_cli):
    table = {"a": pa.array([[1, 2]], pa.list_(pa.int8(), 2)), "b": pa.array([[3]], pa.list_(pa.int8(), 1))}
    assert result(host_cli, "concat -c a,b --as ab", table)["ab"].type == pa.list_(pa.int8(), 3)


def test_cells_beside_a_null_row_count_as_dropped(host_cli):
    assert result(host_cli, "concat -c a,b --as c", {"a": [[1], None], "b": [[2], [3, 4]]})["c"].to_pylist() == [
        [1, 2],
        None,
    ]
    assert counts("c") == (4, 2, 2)


def test_types_are_never_widened(host_cli):
    table = {"a": pa.array([[1]], pa.list_(pa.int32())), "b": [[2]]}
    assert "cast -c b --to int32" in refusal(host_cli, "concat -c a,b --as ab", table, 2)
    assert "--as is required" in refusal(host_cli, "concat -c a,a", table, 2)
