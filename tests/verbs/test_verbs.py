"""What the random chains do not reach: the help's examples, types, struct fields, nulls on reading, and fusion."""

import datetime
import math
import shlex

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, DataError, UsageError
from seqtool.verbs import VERBS, verb_class
from tests.reference.table import same
from tests.verbs.files import read, write


@pytest.fixture
def run(device):
    return lambda steps, options=None, **columns: Chain.parse(steps)(pa.table(columns), device=device, **options or {})


@pytest.mark.parametrize("verb", VERBS)
def test_the_examples_in_the_help(verb):
    assert verb_class(verb).examples
    for step, before, after in verb_class(verb).examples:
        assert Chain.parse(step)(pa.table(before), seed=0).to_pydict() == after


def test_pad_to_fixes_the_length_and_keeps_the_type(run):
    x = pa.array([[1], [2, 3]], pa.list_(pa.uint16()))
    padded = run("pad --to 3 --mask-as m --lengths-as n", x=x)
    assert padded.schema.types == [pa.list_(pa.uint16(), 3), pa.list_(pa.int8(), 3), pa.int32()]
    assert run("pad --to longest --multiple-of 4", x=x).schema.types == [pa.list_(pa.uint16(), 4)]
    assert run("pad --to longest", x=x[:0]).schema.types == [pa.list_(pa.uint16())]
    assert run("pad --to 1 --overflow keep", x=x).schema.types == [pa.list_(pa.uint16())]


def test_moved_values_keep_their_bits(run):
    bits = np.array([0x7FA0_0001, 0xFFC1_2345, 0x8000_0000, 1], np.uint32)
    x = pa.ListArray.from_arrays([0, 4], pa.array(bits.view(np.float32)))
    result = run("reverse then roll --by 4 then mask --where 'pos(x) > 9' then set y=x then reverse -c y", x=x)
    assert result["y"].chunk(0).values.to_numpy().view(np.uint32).tolist() == bits.tolist()


@pytest.mark.parametrize("after", ["", "then pad --to 4"])
def test_any_int64_is_a_shift(run, after):
    x = pa.array([[1, 2, 3]] * 3, pa.list_(pa.int32()))
    rolled = run(f"roll --by n {after}", x=x, n=[2**63 - 1, -(2**63), 2])["x"].to_pylist()
    assert [row[:3] for row in rolled] == [[3, 1, 2], [3, 1, 2], [2, 3, 1]]


def test_a_fill_does_not_pass_through_a_float(run):
    x = pa.array([[]], pa.list_(pa.uint64()))
    assert run(f"pad --to 1 --fill {2**64 - 1}", x=x)["x"].to_pylist() == [[2**64 - 1]]
    assert run("pad --bos 1e3 --eos 2.0", x=x)["x"].to_pylist() == [[1000, 2]]


def test_times_structs_and_lists_are_cells_too(run):
    second = datetime.datetime(1970, 1, 1, 0, 0, 1)
    times = pa.array([[second]], pa.list_(pa.timestamp("ms")))
    assert run("pad --to 3 --bos 1000", x=times)["x"].to_pylist() == [[second, second, None]]
    assert run("""pad --to 3 --eos '{"a": 5}'""", x=[[{"a": 1}]])["x"].to_pylist() == [[{"a": 1}, {"a": 5}, None]]
    assert run("reverse then pad --eos [7,8]", x=[[[1], [2, 3]]])["x"].to_pylist() == [[[2, 3], [1], [7, 8]]]


def test_a_dotted_path_reads_and_writes_a_field(run):
    visit = [{"clicks": [1, 2], "site": "a"}, None]
    assert run("reverse -c visit.clicks", visit=visit)["visit"].to_pylist() == [{"clicks": [2, 1], "site": "a"}, None]
    kept = run("pad -c visit.clicks --eos 9", {"keep": "visit.clicks"}, visit=visit)
    assert kept.to_pydict() == {"visit.clicks": [[1, 2, 9], None]}
    whole = run("reverse -c visit.clicks", visit=visit, **{"visit.clicks": [[3, 4], []]})
    assert whole.to_pydict() == {"visit": visit, "visit.clicks": [[4, 3], []]}


def test_a_list_of_structs_is_filtered_by_a_field(run):
    hits = [[{"pt": 1, "id": "a"}, {"pt": 9, "id": "b"}], []]
    assert run("filter --where 'hits.pt > 5'", hits=hits)["hits"].to_pylist() == [[{"pt": 9, "id": "b"}], []]


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({"null_rows": "empty"}, {"x": [[None, 1], []], "t": [None, "b"]}),
        ({"null_rows": "drop"}, {"x": [[None, 1]], "t": [None]}),
        ({"null_fill": -1}, {"x": [[-1, 1], None], "t": [None, "b"]}),
        ({"null_fill": {"t": "?"}}, {"x": [[None, 1], None], "t": ["?", "b"]}),
    ],
)
def test_nulls_are_settled_on_reading(run, options, want):
    assert run("reverse", options, x=[[1, None], None], t=[None, "b"]).to_pydict() == want


def test_float_sums_are_taken_in_float64(run):
    x = pa.array([[1e8, 1.0], [1.0, 1.0], [-1e8, 1.0]], pa.list_(pa.float32()))
    assert run("gather-pad --before 1 --after 1", x=x).to_pydict() == {"x_before": [1.0], "x_after": [3.0]}
    row = pa.array([[1e8, 1.0, -1e8], []], pa.list_(pa.float32()))
    assert run("set s=sum(x) then set m=mean(x)", {"keep": "s,m"}, x=row).to_pydict() == {
        "s": [1.0, 0.0],
        "m": [float(np.float32(1 / 3)), None],
    }


def test_a_reduction_of_tensors_is_a_tensor_for_each_row(run):
    x = pa.array([[[1, None], [3, None]], [], None], pa.list_(pa.list_(pa.int8(), 2)))
    result = run("set s=sum(x) then set m=max(x)", x=x)
    assert result["s"].to_pylist() == [[4, 0], [0, 0], None]
    assert result["m"].to_pylist() == [[3, None], None, None]
    assert result["m"].type == pa.list_(pa.int8(), 2)


@pytest.mark.parametrize(
    ("expression", "dtype", "x", "want", "result"),
    [
        ("x + 1", "int8", [126], [127], "int8"),
        ("where(x > 1, x, -100)", "uint16", [65535, 0], [65535, -100], "int32"),
        ("x * 0.5", "float32", [2.0**-148], [2.0**-149], "float32"),
        ("x * (1 / 4)", "float16", [2.0**-22], [2.0**-24], "float16"),
        ("x == 0.1", "float32", [0.1], [True], "bool"),
        ("x > 9007199254740992.0", "int64", [2**53 + 1, 2**53], [True, False], "bool"),
        ("x > -1", "uint64", [2**64 - 1], [True], "bool"),
        ("0 < x <= 2", "int8", [0, 2, 3], [False, True, False], "bool"),
        ("-7 // x + -7 % x * 10", "int32", [2, -2], [6, -7], "int32"),
        ("where(x != 0, 8 // x, -1)", "int32", [0, 2], [-1, 4], "int32"),
        ("x == 0 or 8 // x > 1", "int32", [0, 8], [True, False], "bool"),
        ("1 / x", "float64", [0.0, -0.0], [math.inf, -math.inf], "float64"),
        ("x > 1 or true", "int8", [None], [True], "bool"),
        ("where(x is null, 5, x)", "int8", [None, 1], [5, 1], "int8"),
    ],
)
def test_expressions(run, expression, dtype, x, want, result):
    column = run(["set", f"x={expression}"], x=pa.array([x], pa.list_(pa.from_numpy_dtype(dtype))))["x"]
    assert same(column.to_pylist(), [want])
    assert column.type.value_type == pa.from_numpy_dtype(result)


def test_rows_of_nested_tensors_are_taken_from_any_chunk(run):
    tensors = np.arange(24).reshape(6, 2, 2).tolist()
    x = pa.array(tensors, pa.list_(pa.list_(pa.int64(), 2), 2))
    columns = {"x": x, "s": pa.StructArray.from_arrays([x], ["a"]), "l": pa.ListArray.from_arrays(range(7), x)}
    kept = run("filter --where 'row() % 2 == 1'", {"chunk_rows": 2}, **columns).to_pydict()
    assert kept == {"x": tensors[1::2], "s": [{"a": it} for it in tensors[1::2]], "l": [[it] for it in tensors[1::2]]}


def test_text_can_be_compared(run):
    kept = run(["filter", "--where", "col('the source') in ('web', 'wiki')"], **{"the source": ["web", "code", None]})
    assert kept.to_pydict() == {"the source": ["web"]}


def test_random_numbers_depend_on_the_seed_and_the_row_alone(run):
    def drawn(steps, **options):
        return run(steps, options | {"seed": 0}, n=np.zeros(400, np.int8))["r"].to_pylist()

    first = drawn("set 'r=randint(-2, 2)'")
    assert set(first) == {-2, -1, 0, 1}
    assert drawn("set 'r=randint(-2, 2)'", chunk_rows=7) == first
    assert (
        Chain.parse("set 'r=randint(-2, 2)'")(pa.table({"n": np.zeros(400)}), device="cpu", seed=0)["r"].to_pylist()
        == first
    )
    assert drawn("set 'r=randint(-2, 2)' --seed 1") != first
    assert any(drawn("set 'r=randint(0, 9) - randint(0, 9)'"))


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "x.real()",
        "x[0:1]",
        "x @ 2",
        "lambda: 1",
        "'a'",
        "[x]",
        "x if x else x",
        "(" * 300 + "x" + ")" * 300,
        "-" * 500 + "x",
    ],
)
def test_only_the_listed_syntax_is_accepted(text):
    with pytest.raises(UsageError):
        Chain.parse(["set", f"y={text}"])(pa.table({"x": [[1]]}))


def test_axis_0_is_rolled_through_a_file_when_memory_is_short():
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(np.arange(400_000), 4), "n": np.arange(100_000)})
    rolled = Chain.parse("roll --axis 0 --by 12345")(table, memory="1M")
    assert np.array_equal(rolled["x"].combine_chunks().flatten(), np.roll(np.arange(400_000), 4 * 12345))
    assert rolled["n"].equals(table["n"])


def test_rows_past_a_head_raise_nothing(run):
    x = [[1], [2], [3, 4]]
    for steps in ("pad --to 1 then head -n 2", "filter --where 'len(x) > 0' then pad --to 1 then head -n 2"):
        assert run(steps, x=x)["x"].to_pylist() == [[1], [2]]
        with pytest.raises(DataError, match="row 2"):
            run(steps.replace("-n 2", "-n 3"), x=x)


def test_fusion_hides_no_error(run):
    with pytest.raises(DataError, match=r"row 1, column 'x', step 1 \(pad\)"):
        run("pad --to 2 then slice --first 1", x=[[1], [1, 2, 3]])
    with pytest.raises(DataError, match=r"step 1 \(unpad\)"):
        run("unpad --before 2", {"keep": "n"}, x=[[1]], n=[0])


def test_columns_that_are_no_longer_aligned_get_a_warning(run):
    with pytest.warns(UserWarning, match="'x', 'y' had equal lengths"):
        run("pad -c x --eos 1", x=[[1]], y=[[2]])


@pytest.mark.parametrize(
    ("step", "counts"),
    [
        ("gather -c x --at 0", {"x": (4, 2)}),
        ("mask -c x,y --where 'x > y' --fill 0", {"x": (4, 4), "y": (4, 4)}),
        ("roll -c x --by 1 --axis 0", {"x": (4, 4)}),
        ("roll -c x --by 1,1 --axis 0,1 --as z", {"z": (4, 4)}),
        ("set z=x", {"z": (4, 4)}),
        ("gather-pad -c x --before 1", {"x": (4, 2)}),
        ("gather-pad -c x,y --after 1 --combine", {"x": (4, 1), "y": (4, 1)}),
    ],
)
def test_a_step_counts_its_own_columns(step, counts, tmp_path):
    pq.write_table(pa.table({"x": [[1, 2, 3], [4]], "y": [[3, 2, 1], [0]]}), tmp_path / "in.parquet")
    report = Chain.parse(step).run(tmp_path / "in.parquet", tmp_path / "out.arrow", chunk_rows=1)
    assert {name: cells[:2] for name, cells in report.steps[0].columns.items()} == counts


@pytest.mark.parametrize(
    ("steps", "keep"),
    [
        ("slice -c x --first 1 then roll -c x --by 1,1 --axis 0,1 --as y", "y"),
        ("slice -c s.a --first 1", "s"),
        ("slice -c s.a,s.b --first 1 then reverse -c s.b", "s"),
    ],
)
def test_dropped_cells_are_followed_to_the_written_column(steps, keep):
    table = pa.table({"x": [[1, 2]], "s": [{"a": [1, 2], "b": [3]}]})
    with pytest.raises(DataError, match="drops 50%"):
        Chain.parse(steps)(table, keep=keep, max_dropped=49)


@pytest.mark.parametrize(
    ("step", "field"),
    [("reverse -c s.b --as s.a", [3]), ("reverse -c s.a --as s.a", [2, 1]), ("pad -c s.b --mask-as s.a", [1])],
)
def test_a_field_is_a_name_that_exists(step, field):
    table = pa.table({"s": [{"a": [1, 2], "b": [3]}]})
    with pytest.raises(UsageError, match="--replace"):
        Chain.parse(step)(table)
    replaced = Chain.parse(f"{step} --replace")(table)
    assert replaced.to_pydict() == {"s": [{"a": field, "b": [3]}]}


def test_the_indices_of_a_filter_can_replace_a_sequence(run):
    result = run("filter --where 'x > 1' --indices-as i --replace", x=[[1, 2, 3]], i=[[9]])
    assert result.to_pydict() == {"x": [[2, 3]], "i": [[1, 2]]}


@pytest.mark.parametrize(
    ("steps", "options", "expected"),
    [
        ("reverse -c s.a then pad -c s.a --to 2", {"null_rows": "empty", "keep": "s.a"}, [[None, 1], [0, 0], [0, 0]]),
        ("convert", {"null_rows": "drop", "null_fill": 7, "keep": "s.a"}, [[1, 7]]),
        ("set y=s.t.k", {"null_fill": 7, "keep": "y"}, [7, 2, 7]),
        (
            "convert",
            {"null_fill": "s.t.k=7"},
            [{"a": a, "t": {"k": k}} for a, k in [([1, None], 7), (None, 2), (None, 7)]],
        ),
        ("convert", {"null_rows": "drop", "keep": "s.t.k"}, [None, 2, None]),
    ],
)
def test_nulls_are_settled_in_the_fields_that_are_named(run, steps, options, expected):
    result = run(steps, options, s=[{"a": [1, None], "t": None}, {"a": None, "t": {"k": 2}}, None])
    assert result.column(0).to_pylist() == expected


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("mask --mode sequence --lengths 1 --axis 2", [[[1, 0], [None, 0], [9, 0]]]),
        ("mask --where 'x > 1' --fill null", [[[1, None], None, [None, 0]]]),
        ("roll --by 1 --axis 2 --fill null", [[[None, 1], None, [None, 9]]]),
    ],
)
def test_a_tensor_that_is_partly_null_reaches_parquet(cli, step, expected):
    table = pa.table({"x": pa.array([[[1, 2], None, [9, 0]]], pa.list_(pa.list_(pa.int32(), 2)))})
    cli(*shlex.split(step), write(table), "-o", "out.parquet")
    cli("convert", "out.parquet", "-o", "out.arrow")
    assert read()["x"].to_pylist() == expected
