"""A column that no step touches comes back the same for the reader of the program that wrote it."""

import datetime as dt
import decimal
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.formats.parquet.test_other_tools import needed, spark  # noqa: F401
from tests.formats.tables import piped

X = [[1], [], [3, 4], [5]]
# The words, and the rows that they leave.
STEPS = {
    "convert": (["convert"], [0, 1, 2, 3]),
    "copying": (["reverse", "-c", "x", "then", "reverse", "-c", "x"], [0, 1, 2, 3]),
    "filter": (["filter", "--where", "len(x) > 0", "--chunk-rows", "3"], [0, 2, 3]),
}
steps = pytest.mark.parametrize(("words", "kept"), STEPS.values(), ids=list(STEPS))
SIZES = pa.DictionaryArray.from_arrays(
    pa.array([2, 0, None, 1], pa.int8()), ["low", "mid", "high", "top"], ordered=True
)
UUIDS = pa.array([uuid.UUID(int=1).bytes, None, uuid.UUID(int=2**127).bytes, bytes(16)], pa.uuid())
REQUIRED = pa.field("element", pa.int32(), False, {"PARQUET:field_id": "7"})
ARROW_COLUMNS = {
    "ordered": SIZES,
    "unordered": pa.DictionaryArray.from_arrays(pa.array([1, 1, 0, 1], pa.uint16()), ["b", "a", "unused"]),
    "categories in a list": pa.ListArray.from_arrays([0, 1, 1, 3, 4], SIZES),
    "in a struct": pa.StructArray.from_arrays([SIZES, UUIDS], ["size", "id"]),
    "uuid": UUIDS,
    "uuids": pa.ListArray.from_arrays([0, 1, 1, 3, 4], UUIDS),
    "json": pa.array(["{}", "[1]", None, "2"], pa.json_()),
    "bool8": pa.array([1, 0, None, 1], pa.bool8()),
    "opaque": pa.array([b"a", b"b", None, b""], pa.opaque(pa.binary(), "thing", "vendor")),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(24.0).reshape(4, 2, 3)),
    "permuted": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(96).reshape(4, 2, 3, 4).transpose(0, 2, 3, 1)),
    "view": pa.array(["a" * 20, "", None, "b"], pa.string_view()),
    "required": pa.array([[1], None, [], [2, 3]], pa.list_(REQUIRED)),
    "required field": pa.array([None, {"element": 1}, None, None], pa.struct([REQUIRED])),
    "required nest": pa.array(
        [None, {"s": {"element": 1}}, None, None], pa.struct([pa.field("s", pa.struct([REQUIRED]), False)])
    ),
    "map": pa.array([[("a", 1)], [], None, [("b", 2), ("c", 3)]], pa.map_(pa.string(), REQUIRED.with_name("value"))),
    "map of uuids": pa.MapArray.from_arrays([0, 1, 1, 3, 4], pa.array(list("abcd")), UUIDS),
    "decimal": pa.array([decimal.Decimal("1.50"), None, 0, 2], pa.decimal128(5, 2)),
    **{str(kind): pa.array([1, 2, None, 3], kind) for kind in (pa.timestamp("s", "Asia/Tokyo"), pa.time32("s"))},
}


def read_arrow(path):
    return pa.ipc.open_file(path).read_all() if path.endswith("arrow") else pa.ipc.open_stream(path).read_all()


def write_arrow(table, path):
    with (pa.ipc.new_file if path.endswith("arrow") else pa.ipc.new_stream)(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


def categories_of(column):
    return column.unify_dictionaries().chunk(0).dictionary.to_pylist()


@steps
@pytest.mark.parametrize("source", ["parquet", "arrow"])
@pytest.mark.parametrize("target", ["parquet", "arrow", "arrows"])
def test_pyarrow(host_cli, words, kept, source, target):
    def through(table, extension, name):
        (pq.write_table if extension == "parquet" else write_arrow)(table, f"{name}.{extension}")
        return (pq.read_table if extension == "parquet" else read_arrow)(f"{name}.{extension}")

    expected = through(through(pa.table({"x": X, **ARROW_COLUMNS}), source, "in"), target, "expected")
    host_cli(*words, f"in.{source}", "-o", f"out.{target}")
    found = (pq.read_table if target == "parquet" else read_arrow)(f"out.{target}")
    found.validate(full=True)
    for name in ARROW_COLUMNS:
        assert found.field(name).equals(expected.field(name), check_metadata=True), name
        assert found[name].to_pylist() == [expected[name].to_pylist()[row] for row in kept], name
    assert categories_of(found["ordered"]) == ["low", "mid", "high", "top"]
    assert categories_of(found["unordered"]) == ["b", "a", "unused"]


@pytest.mark.parametrize("step", ["window --size 1", "head -n 3", "roll -c x --axis 0 --by 1", "head -n 0"])
def test_categories_pass_steps_that_span_rows(cli, step):
    pq.write_table(pa.table({"x": X, "size": SIZES}), "in.parquet", row_group_size=2)
    cli(*step.split(), "in.parquet", "--chunk-rows", "1", "-o", "out.parquet")
    size = pq.read_table("out.parquet")["size"]
    assert size.type == SIZES.type
    assert not len(size) or categories_of(size) == ["low", "mid", "high", "top"]


def save_categories(path, names, ordered=True):
    column = pa.DictionaryArray.from_arrays(pa.array([len(names) - 1], pa.int8()), names, ordered=ordered)
    pq.write_table(pa.table({"x": [[1]], "c": column}), path)


def test_orders_of_several_files_are_merged_or_refused(host_cli):
    for name, names in {"a": ["low", "top"], "b": ["low", "mid", "top"], "c": ["top", "low"]}.items():
        save_categories(f"{name}.parquet", names)
    host_cli("convert", "a.parquet", "b.parquet", "-o", "out.arrow")
    assert categories_of(read_arrow("out.arrow")["c"]) == ["low", "mid", "top"]
    assert "another order" in host_cli("convert", "a.parquet", "c.parquet", "-o", "out.arrow", status=3).stderr
    host_cli("convert", "a.parquet", "c.parquet", "--drop", "c", "-o", "out.arrow")


@pytest.mark.parametrize("files", [3, 40])
@pytest.mark.parametrize("output", ["out.parquet", "out.arrow"])
def test_categories_outgrow_their_indices(host_cli, files, output):
    for number in range(files):
        save_categories(f"{number:02}.pq", [f"{number} {index}" for index in range(100)], ordered=False)
    host_cli("convert", "*.pq", "-o", output)
    column = (pq.read_table if output.endswith("parquet") else read_arrow)(output)["c"]
    assert column.to_pylist() == [f"{number} 99" for number in range(files)]
    assert categories_of(column)[:2] == ["0 0", "0 1"]


def test_categories_pass_a_pipe(host_cli):
    write_arrow(pa.table({"x": X, "size": SIZES}), "in.arrows")
    with piped(Path("in.arrows").read_bytes()) as pipe:
        host_cli("reverse", pipe, "-o", "out.parquet")
    size = pq.read_table("out.parquet")["size"]
    assert (size.type, size.to_pylist()) == (SIZES.type, SIZES.to_pylist())
    assert categories_of(size) == ["low", "mid", "high", "top"]


def save_int96(path, stored_schema=False, **columns):
    table = pa.table({"x": [[1]] * len(next(iter(columns.values()))), **columns})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=stored_schema)


@pytest.mark.parametrize("stored_schema", [False, True])
def test_int96_keeps_far_years_and_nanoseconds(host_cli, stored_schema):
    far = pa.array([dt.datetime(9999, 12, 31, 23, 59, 59, 999999), None, dt.datetime(1, 1, 1)], pa.timestamp("us"))
    fine = pa.array([1_700_000_000_123_456_789, None, -1], pa.timestamp("ns"))
    columns = {"far": far, "fine": fine}
    columns |= {f"{name} list": pa.ListArray.from_arrays([0, 2, 2, 3], times) for name, times in columns.items()}
    columns["struct"] = pa.StructArray.from_arrays([far, pa.array([1, 2, 3])], ["t", "n"])
    save_int96("in.parquet", stored_schema, **columns)
    host_cli("reverse", "-c", "x", "in.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet").drop_columns("x").equals(pa.table(columns))


def test_int96_files_that_need_different_units(host_cli):
    for name, value in {"a": 1000, "b": 1}.items():
        save_int96(f"{name}.parquet", t=pa.array([value], pa.timestamp("ns")))
    host_cli("convert", "a.parquet", "b.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["t"].combine_chunks() == pa.array([1000, 1], pa.timestamp("ns"))


def test_late_nanoseconds_in_int96_are_refused(host_cli):
    save_int96("in.parquet", t=pa.array([0] * 300_000 + [1], pa.timestamp("ns")))
    assert "nanoseconds" in host_cli("convert", "in.parquet", "-o", "out.parquet", status=3).stderr
    pq.write_table(pq.read_table("in.parquet"), "in.parquet")
    host_cli("convert", "in.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["t"][-1].value == 1


def test_keys_beside_the_arrow_schema_are_kept(host_cli):
    with pq.ParquetWriter("in.parquet", pa.table({"x": X}).schema) as writer:
        writer.write_table(pa.table({"x": X}))
        writer.add_key_value_metadata({"licence": "CC0"})
    host_cli("convert", "in.parquet", "-o", "out.parquet")
    assert pq.read_metadata("out.parquet").metadata[b"licence"] == b"CC0"


@steps
@pytest.mark.parametrize(
    "column",
    [
        np.array([b"ab\0cd", b"\0wxyz", b"", b"a\0"], "S5"),
        np.array([["a\0é", ""], ["\0b", "c"], ["d", "e"], ["f", "g"]], ">U3"),
        *(np.array([1, 2, "NaT", -3], dtype) for dtype in ("m8[10ms]", "m8[h]", "m8[ns]", "M8[10s]", "M8[m]")),
        *(np.array([[1], [2], ["NaT"], [-3]], object).astype(dtype) for dtype in ("M8[D]", "M8[M]", "M8[3W]")),
    ],
    ids=lambda column: str(column.dtype),
)
def test_numpy(host_cli, words, kept, column):
    np.savez("in.npz", x=np.ones((4, 2)), c=column)
    host_cli(*words, "in.npz", "-o", "out.npz")
    with np.load("out.npz") as archive:
        assert (archive["c"].dtype, archive["c"].tolist()) == (column.dtype.newbyteorder("="), column.tolist())
    host_cli(*words, "in.npz", "-o", "out.parquet")
    assert pq.read_table("out.parquet")["c"].to_pylist() == column.tolist() or column.dtype == "m8[ns]"


@pytest.mark.parametrize("column", [np.array([1], "m8[M]"), np.array([2**62], "m8[h]"), np.array([2**40], "M8[D]")])
def test_numpy_times_that_arrow_cannot_hold(host_cli, column):
    np.save("in.npy", column)
    host_cli("convert", "in.npy", "-o", "out.parquet", status=3)


@pytest.mark.slow
@steps
@pytest.mark.parametrize("extension", ["parquet", "feather"])
def test_pandas(host_cli, words, kept, extension):
    pd = needed("pandas")
    columns = {
        "ordered": pd.Categorical(["low", "high", None, "mid"], ["low", "mid", "high", "top"], ordered=True),
        "unordered": pd.Categorical(list("bbca")),
        "numbers": pd.Categorical([3, 1, 2, 3], [3, 2, 1], ordered=True),
        "period": pd.period_range("2020-01", periods=4, freq="M"),
        "interval": pd.interval_range(0, 4),
        "nullable": pd.array([1, None, 3, 4], "Int16"),
        "zoned": pd.date_range("2020-01-01", periods=4, tz="Europe/Paris", unit="s"),
        "delta": pd.to_timedelta([1, 2, None, 4], unit="ms"),
    }
    getattr(pd.DataFrame({"x": X, **columns}), f"to_{extension}")(f"in.{extension}")
    host_cli(*words, f"in.{extension}", "-o", f"out.{extension}")
    before, after = (getattr(pd, f"read_{extension}")(f"{name}.{extension}") for name in ("in", "out"))
    pd.testing.assert_frame_equal(after.reset_index(drop=True), before.iloc[kept].reset_index(drop=True))


@pytest.mark.slow
@steps
@pytest.mark.parametrize("extension", ["parquet", "ipc"])
def test_polars(host_cli, words, kept, extension):
    pl = needed("polars")
    sizes = pl.Enum(["z", "b", "a", "c"])
    columns = {
        "enum": pl.Series(["c", "a", None, "b"], dtype=sizes),
        "enums": pl.Series([["c"], [], None, ["b", "z"]], dtype=pl.List(sizes)),
        "struct": pl.Series([{"e": "a"}, None, {"e": None}, {"e": "z"}], dtype=pl.Struct({"e": sizes})),
        "categorical": pl.Series(["c", "a", None, "b"], dtype=pl.Categorical),
        "array": pl.Series([[1, 2], [3, 4], None, [5, 6]], dtype=pl.Array(pl.Int8, 2)),
        "time": [dt.time(1), None, dt.time(2), dt.time(3)],
        "decimal": pl.Series([1, 2, None, 3], dtype=pl.Decimal(10, 2)),
        "binary": [b"a", b"", None, b"\0"],
        "null": [None] * 4,
    }
    getattr(pl.DataFrame({"x": X, **columns}), f"write_{extension}")(f"in.{extension}")
    host_cli(*words, f"in.{extension}", "-o", f"out.{extension}")
    before, after = (getattr(pl, f"read_{extension}")(f"{name}.{extension}") for name in ("in", "out"))
    assert (after.schema, after.rows()) == (before.schema, before[kept].rows())


@pytest.mark.slow
@steps
@pytest.mark.parametrize("version", ["V1", "V2", "NONE"])
def test_duckdb(host_cli, words, kept, version):
    sql = needed("duckdb").connect().sql
    columns = """uuid() u, [uuid()] us, '{}'::json j, interval (n) day i, {'i': [interval 1 month]} nested,
        '10:00:00+00'::timetz tz, '10:00'::time t, 'POINT(1 2)'::geometry g, n::variant v, 1.5::decimal(4, 1) d,
        map {'a': n} m, n::utinyint b, '2020-01-01'::timestamp_ns ns, '2020-01-01'::timestamp_s s"""
    rows = f"select n, {X}[n + 1] x, {columns} from range(4) t(n)"
    sql(f"copy ({rows}) to 'in.parquet' (geoparquet_version '{version}', field_ids 'auto')")
    host_cli(*words, "in.parquet", "-o", "out.parquet")
    host_cli(*words, "in.parquet", "-o", "between.arrows")
    host_cli("convert", "between.arrows", "-o", "twice.parquet")
    before = sql("from 'in.parquet'")
    for name in ("out", "twice"):
        after = sql(f"from '{name}.parquet'")
        assert list(map(str, after.types)) == list(map(str, before.types))
        assert after.select("columns(*)::text").fetchall() == [
            before.select("columns(*)::text").fetchall()[row] for row in kept
        ]


@pytest.mark.slow
@steps
def test_datasets(host_cli, words, kept):
    datasets = needed("datasets")
    features = {
        "x": datasets.List(datasets.Value("int64")),
        "frames": datasets.Array2D((2, 2), "int16"),
        "ragged": datasets.Array2D((None, 2), "float32"),
        "nested": datasets.List(datasets.Array2D((1, 1), "int8")),
        "label": datasets.ClassLabel(names=["no", "yes"]),
    }
    columns = {"x": X, "frames": np.arange(16).reshape(4, 2, 2), "ragged": [[[1, 2]]] * 4, "nested": [[[[1]]]] * 4}
    before = datasets.Dataset.from_dict({**columns, "label": [0, 1, 1, 0]}, datasets.Features(features))
    before.save_to_disk("in")
    host_cli(*words, "in", "--format", "hf", "-o", "out")
    after = datasets.load_from_disk("out")
    assert (after.features, after[:]) == (before.features, before[kept])


@pytest.mark.slow
def test_datasets_loads_types_that_it_does_not_have(host_cli):
    columns = {name: ARROW_COLUMNS[name] for name in ("ordered", "uuid", "tensor", "bool8")}
    pq.write_table(pa.table(columns), "in.parquet")
    host_cli("convert", "in.parquet", "--format", "hf", "-o", "out")
    row = needed("datasets").load_from_disk("out")[0]
    assert row == {"ordered": "high", "uuid": uuid.UUID(int=1).bytes, "tensor": [[0, 1, 2], [3, 4, 5]], "bool8": True}


@pytest.mark.slow
def test_spark(host_cli, spark):  # noqa: F811
    far, old = "timestamp'9999-12-31 23:59:59.999999'", "timestamp'0001-01-02 00:00:00'"
    columns = f"""{far} t, array({old}, null) ts, named_struct('t', {far}, 'ntz', timestamp_ntz'2020-01-01 00:00:00') s,
        map('k', {far}) m, date'9999-12-31' d, 1.5bd n, interval 3 days i, parse_json('{{"a": 1}}') v"""
    spark.sql(f"select array(id, 1) x, {columns} from range(2)").coalesce(1).write.parquet(str(Path("in").absolute()))
    before = spark.read.parquet(str(Path("in").absolute()))
    as_text = [f"cast({name} as string)" for name in before.columns[1:]]
    for number, step in enumerate(["convert", "reverse -c x", "filter --where len(x)>0"]):
        host_cli(*step.split(), "in", "-o", f"{number}.parquet")
        after = spark.read.parquet(str(Path(f"{number}.parquet").absolute()))
        assert after.dtypes == before.dtypes
        assert after.selectExpr(*as_text).collect() == before.selectExpr(*as_text).collect()
