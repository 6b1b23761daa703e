import csv
import datetime as dt
import gzip
import io
import json
import re
import shlex
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqtool import Chain
from seqtool.errors import DataError, UsageError
from tests.formats.tables import piped

LOG = {"user": [1, 2, 1], "item": ["007", "a b", "é"], "rating": [3.5, 4.0, -0.25]}
CLEAN = "user,item,rating\n1,007,3.5\n2,a b,4\n1,é,-0.25\n"
SEMICOLONS = CLEAN.replace(",", ";")
ROWS = CLEAN.partition("\n")[2]
UTC = dt.UTC


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(inputs, **options):
    with warnings.catch_warnings(action="ignore"):
        return Chain.parse("convert").run(inputs, "out.parquet", device="cpu", **options)


def read(content, name="in.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    run(name, **options)
    return pq.read_table("out.parquet")


def column(texts, separator=",", **options):
    """Read these fields as a column, beside one of integers."""
    lines = [f"n{separator}x", *(f"{row}{separator}{text}" for row, text in enumerate(texts))]
    return read("\n".join(lines), **options)["x"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "::"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ", ").replace("a b", '"a b"'),
        CLEAN.replace(",", ", ").replace(" a b", '"a b"'),
        CLEAN.replace("-", "\u2212"),
        SEMICOLONS.replace(".", ","),
        "sep=;\r\n" + SEMICOLONS,
        re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
        CLEAN.replace("3.5", '"3,5"').replace("-0.25", '"-0,25"'),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
        "\n" + CLEAN.replace("\n", "\n\n,,\n \n"),
        "Ratings of March\n\n" + CLEAN,
        "Ratings, reviews, and more\n" + CLEAN,
        "Ratings, March 2024;;\nExported:;2024-03-01;\n;;\n" + SEMICOLONS,
        "# made by, say, hand\n" + CLEAN.replace(",", "\t"),
        CLEAN.replace("2,a", "\ufeffuser,item,rating\n2,a"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_files_as_people_save_them(content):
    assert read(content).to_pydict() == LOG
    assert read(content, "no-extension").to_pydict() == LOG


def test_a_pipe():
    with piped(CLEAN.encode()) as pipe:
        run(pipe)
    assert pq.read_table("out.parquet").to_pydict() == LOG


def test_a_title_is_reported():
    Path("in.csv").write_text("Ratings\nof March\n" + CLEAN)
    assert run("in.csv").warnings == ["in.csv: lines 1 to 2 are taken for a title, and passed over"]


@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        ROWS.replace(",", "\t"),
        "1,2\n3,4\nx,y,z\n5,6,7\n8,9,10\n",
        "alice,book\nbob,film\ncarol,game\n",
        "user1,item1\nuser2,item2\n",
        "David,Madrid\nEve,Rome\n",
        "country,2019,2020\nChad,1,2\n",
    ],
)
def test_a_first_row_that_may_be_data_is_never_taken_for_a_header(content):
    with pytest.raises(DataError, match="no header"):
        read(content)


@pytest.mark.parametrize("content", ["alice,book\nbob,film\n", "country,2019,2020\nChad,1,2\n"])
def test_the_hint_makes_it_a_header(content):
    with pytest.raises(DataError) as refusal:
        read(content)
    names = shlex.split(refusal.value.hint)[-1]
    assert (read(content, columns=names).num_rows, names) == (1, content.split()[0])


@pytest.mark.parametrize("content", ["prompt,response\nhi,ho\n", "stadt,land\nBonn,DE\nRom,IT\n", "text\nhi\n"])
def test_a_header_above_text(content):
    assert read(content).num_rows == content.count("\n") - 1


@pytest.mark.parametrize("separator", ["\t", "::", ",", ";"])
def test_names_for_a_file_without_a_header(separator):
    assert read(ROWS.replace(",", separator), "u.data", columns=list(LOG)).to_pydict() == LOG


def test_comments_above_rows_without_a_header():
    table = read("# A graph\n# From\tTo\n1\t2\n3\t4\n", "edges.txt", columns="a,b")
    assert table.to_pydict() == {"a": [1, 3], "b": [2, 4]}


@pytest.mark.parametrize(("names", "cause"), [("item", "1 name.* 3 fields"), ("a,b,c", "line 1 looks like one")])
def test_names_that_do_not_fit(names, cause):
    with pytest.raises(UsageError, match=cause):
        read(CLEAN, columns=names)


@pytest.mark.parametrize(
    "line",
    [
        "convert --columns user,item,rating u.data",
        "--columns user,item,rating sort --by 0 u.data",
        "sort --by 0 u.data --columns user,item,rating",
        "cast -c user --to int64 --columns user,item,rating u.data",
        "cast --columns user --to int64 --names user,item,rating u.data",
    ],
)
def test_columns_is_the_runs_where_it_is_not_a_steps(host_cli, line):
    Path("u.data").write_text(ROWS)
    host_cli(*line.split(), "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == LOG


def test_info(host_cli):
    Path("u.data").write_text(ROWS)
    facts = json.loads(host_cli("info", "--columns", "user,item,rating", "-c", "rating", "u.data", "--json").stdout)
    assert (facts["input"], facts["rows"], list(facts["columns"])) == ("1 CSV file", 3, ["rating"])


def test_latin_1_titles():
    content = '1::Toy Story (1995)::Comedy|Kids\n2::"Misérables", Les::Drama\n'.encode("latin-1")
    with pytest.raises(DataError, match=r"(?s)line 2 is not UTF-8.*--encoding latin-1"):
        read(content, "movies.dat", columns="id,title,genres")
    table = read(content, "movies.dat", columns="id,title,genres", encoding="latin-1")
    assert table["title"].to_pylist() == ["Toy Story (1995)", '"Misérables", Les']


def test_a_separator_in_doubt():
    with pytest.raises(DataError, match="--separator"):
        read("a,b;c\nx,y;z\n")
    assert read("a,b;c\nx,y;z\n", separator=";").to_pydict() == {"a,b": ["x,y"], "c": ["z"]}


@pytest.mark.parametrize("lines", [50, 50_000])
@pytest.mark.parametrize("line", ["x = 1;\n", "\tx\n", "a,b,c\n"])
def test_the_lines_inside_quotes_do_not_choose_the_separator(line, lines):
    assert column([f'"{line * lines}"'] * 3).to_pylist() == [line * lines] * 3


def test_quotes_that_are_plain_text():
    content = 'id\ttitle\n1\t"Weird Al" Yankovic\n2\t5" disk\n'
    with pytest.raises(DataError, match=r"(?s)line 2 has a quote.*--no-quotes"):
        read(content)
    assert read(content, no_quotes=True)["title"].to_pylist() == ['"Weird Al" Yankovic', '5" disk']


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "-2", "", "NA", " 3 "], [1, -2, None, None, 3]),
        (["1", "2.5", "1e3", ".5", "-inf"], [1.0, 2.5, 1000.0, 0.5, float("-inf")]),
        (["0.1", "0.30000000000000004", "123456.789012345"], [0.1, 0.30000000000000004, 123456.789012345]),
        (["9223372036854775807", "-9223372036854775808"], [2**63 - 1, -(2**63)]),
        (['"1,234,567"', '"1,234"'], [1234567, 1234]),
        (['"1,234.5"', "2"], [1234.5, 2.0]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["TRUE", "false", ""], [True, False, None]),
        (["DE", "NA", "", '""'], ["DE", "NA", None, ""]),
        (["a long text with a\0"] * 9, ["a long text with a\0"] * 9),
        (["", ""], [None, None]),
        (["2024-01-31", "1/13/2024", "Jan 5 2024"], [dt.date(2024, 1, 31), dt.date(2024, 1, 13), dt.date(2024, 1, 5)]),
        (["13.01.2024 9:05", "01.02.2024"], [dt.datetime(2024, 1, 13, 9, 5), dt.datetime(2024, 2, 1)]),
        (
            ["1/13/24 12:05 AM", "1/2/24 1:05:06.5 pm"],
            [dt.datetime(2024, 1, 13, 0, 5), dt.datetime(2024, 1, 2, 13, 5, 6, 500000)],
        ),
        (
            ["2024-01-01T01:00:00+02:00", "2024-01-01 00:00Z"],
            [dt.datetime(2023, 12, 31, 23, tzinfo=UTC), dt.datetime(2024, 1, 1, tzinfo=UTC)],
        ),
        (
            ["Wed Oct 10 20:19:24 +0000 2018", "10/Oct/2000:13:55:36 -0700"],
            [dt.datetime(2018, 10, 10, 20, 19, 24, tzinfo=UTC), dt.datetime(2000, 10, 10, 20, 55, 36, tzinfo=UTC)],
        ),
        (["9:05", "10:00:01"], [dt.time(9, 5), dt.time(10, 0, 1)]),
    ],
)
def test_types(texts, values):
    found = column(texts).to_pylist()
    assert (found, list(map(type, found))) == (values, list(map(type, values)))


@pytest.mark.parametrize(
    "texts",
    [
        ["1", "007"],
        ["1", "9223372036854775808"],
        ["0.5", "9007199254740993"],
        ["1", "0x1F"],
        ["1", "+4930123"],
        ["1", "1e999"],
        ["1.2.10", "1.10.2"],
        ["2024-01-31", "2024-02-30"],
    ],
)
def test_what_a_type_would_change_stays_text(texts):
    assert column(texts).to_pylist() == texts


def test_nanoseconds_are_kept():
    found = column(["2024-01-01 00:00:00.123456789"])
    assert (found.type, found.cast(pa.int64()).to_pylist()) == (pa.timestamp("ns"), [1704067200123456789])


@pytest.mark.parametrize(("last", "kind"), [("2.5", float), ("007", str), ("oops", str), ("1" * 20, str)])
def test_the_last_row_counts_for_the_type(last, kind):
    texts = [*map(str, range(5000)), last]
    assert column(texts, memory="256k").to_pylist() == list(map(kind, texts))


def test_a_stray_word_among_numbers_is_named():
    column([*range(3000), "oops", 1])
    (warning,) = run("in.csv", memory="256k").warnings
    assert "line 3002 has 'oops'" in warning
    assert run("in.csv", dtype="x=int16", bad_rows="skip").rows_out == 3001


@pytest.mark.parametrize(
    "line",
    [
        "sort --by t",
        "set u=t then sort --by u",
        "group --by user --order-by t",
        "group --by user then sort --by t",
        "split --into a=1,b=1 --by t",
        "split --into a=1,b=1",
    ],
)
def test_numbers_that_a_stray_word_made_text_are_no_key(host_cli, line):
    Path("in.csv").write_text("user,t\n,seconds\n1,10\n1,9.5\n")
    Path("clean.csv").write_text("user,t\n1,10\n1,9.5\n")
    message = host_cli(*line.split(), "in.csv", "-o", "out.parquet", status=3).stderr
    assert "line 2 has 'seconds'" in message and "--dtype t=TYPE --bad-rows skip" in message
    host_cli(*line.split(), "in.csv", "--dtype", "t=string", "-o", "out.parquet")
    host_cli(*line.split(), "in.csv", "--dtype", "t=float64", "--bad-rows", "skip", "-o", "out.parquet")
    host_cli(*line.split(), "clean.csv", "-o", "clean.parquet")
    assert pq.read_table("out.parquet") == pq.read_table("clean.parquet")
    host_cli("group", "--by", "t", "--order-by", "user", "in.csv", "-o", "out.parquet")


@pytest.mark.parametrize("texts", [["+10", "9", "-3"], ["10.5", "9", "01.5"]])
def test_numbers_that_their_spelling_made_text_are_not_ordered_by_it(texts):
    column(texts)
    with pytest.raises(DataError, match="sort by their spelling"):
        Chain.parse("sort --by x").run("in.csv", "out.parquet")
    Chain.parse("sort --by x").run("in.csv", "out.parquet", dtype="x=float64")
    assert pq.read_table("out.parquet")["n"].to_pylist() == [2, 1, 0]


def test_ids_with_leading_zeros_sort_as_text():
    column(["120", "007"])
    Chain.parse("sort --by x").run("in.csv", "out.parquet")
    assert pq.read_table("out.parquet")["x"].to_pylist() == ["007", "120"]


def test_a_stray_word_in_another_file():
    folder_of(a_csv="t\n10\n9\n", b_csv="t\nunknown\n")
    with pytest.raises(DataError, match=r"b\.csv.*line 2 has 'unknown'"):
        Chain.parse("sort --by t").run("in", "out.parquet")


@pytest.mark.parametrize("separator", ",\t|")
def test_a_pair_of_integers_is_not_taken_for_a_fraction(separator):
    texts = ['"1,2"', '"30,41"', "5"]
    with pytest.raises(DataError, match=r"(?s)list of two.*--decimal comma.*--dtype x=string"):
        column(texts, separator)
    assert column(texts, separator, decimal="comma").to_pylist() == [1.2, 30.41, 5]
    assert column(texts, separator, dtype="x=string").to_pylist() == ["1,2", "30,41", "5"]
    assert column([*texts, '"1,05"'], separator).to_pylist() == [1.2, 30.41, 5, 1.05]


def test_a_list_of_ids_of_three_digits_is_not_taken_for_thousands():
    texts = ['"101,102,103"', '"104,105"', "106"]
    with pytest.raises(DataError, match=r"(?s)list of two.*--decimal point.*--dtype x=string"):
        column(texts)
    assert column(texts, decimal="point").to_pylist() == [101102103, 104105, 106]
    assert column([*texts, '"250,000"']).to_pylist() == [101102103, 104105, 106, 250000]


def test_such_pairs_do_not_settle_another_columns_mark():
    assert read('ids,x\n"1,2",1.234\n', keep="x").to_pydict() == {"x": [1.234]}


@pytest.mark.parametrize(("separator", "text"), [(",", '"1,234"'), (";", "1,234"), (";", "1.234"), ("\t", "1.234")])
def test_a_number_that_reads_two_ways(separator, text):
    with pytest.raises(DataError, match=r"(?s)1[.,]234 reads two ways.*--decimal"):
        column([text, "5"], separator)
    as_fraction, as_thousands = ("point", "comma") if "." in text else ("comma", "point")
    assert column([text, "5"], separator, decimal=as_fraction).to_pylist() == [1.234, 5]
    assert column([text, "5"], separator, decimal=as_thousands).to_pylist() == [1234, 5]
    assert run("in.csv", drop="x").rows_out == 2


def test_another_column_shows_the_decimal_mark():
    assert read("a;b\n1.234;2,5\n").to_pydict() == {"a": [1234], "b": [2.5]}


def test_a_date_that_reads_two_ways():
    texts = ["01/02/2024", "03/03/2024"]
    with pytest.raises(DataError, match=r"(?s)01/02/2024 reads two ways.*--dtype x=date:dmy or --dtype x=date:mdy"):
        column(texts)
    assert column(texts, dtype="x=date:dmy")[0].as_py() == dt.date(2024, 2, 1)
    assert column(texts, dtype={"x": "timestamp:%m/%d/%Y"})[0].as_py() == dt.datetime(2024, 1, 2)
    assert column([*texts * 2000, "01/13/2024"], memory="256k")[0].as_py() == dt.date(2024, 1, 2)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [(["13/01/2024", "01/13/2024"], "begin with the day"), (["2024-01-01 09:00Z", "2024-01-01 09:00"], "have a zone")],
)
def test_times_that_disagree(texts, cause):
    with pytest.raises(DataError, match=cause):
        column(texts)
    assert column(texts, dtype="x=string").to_pylist() == texts


@pytest.mark.parametrize(
    ("dtype", "texts", "values"),
    [
        ("int8", ["007", "+1", "12.0", ""], [7, 1, 12, None]),
        ("uint64", ["18446744073709551615"], [2**64 - 1]),
        ("float32", ["1", "0.5"], [1, 0.5]),
        ("bool", ["1", "no"], [True, False]),
        ("string", ["1", "1.50"], ["1", "1.50"]),
        ("date:%Y%m%d", ["20240131"], [dt.date(2024, 1, 31)]),
    ],
)
def test_dtype(dtype, texts, values):
    found = column(texts, dtype=f"x={dtype}")
    assert (found.type, found.to_pylist()) == (pa.type_for_alias(dtype.replace(":%Y%m%d", "32")), values)


@pytest.mark.parametrize(
    ("dtype", "text"), [("int8", "128"), ("uint64", "-1"), ("int64", "1.5"), ("int64", "x"), ("float16", "70000")]
)
def test_a_value_that_does_not_fit_its_dtype(dtype, text):
    with pytest.raises(DataError, match=f"column 'x': on line 3, '{text}'"):
        column(["1", text], dtype=f"x={dtype}")


@pytest.mark.parametrize("bad", [b"1", b"1,2,3", b'1,"a"b', b'1,"open', b"1,\xff"])
@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz"])
def test_a_bad_line_is_named_or_skipped(bad, name):
    content = b'n,x\n0,"two\nlines"\n\n' + b"1,a\n" * 2000 + bad + b"\n" + b"2,b\n" * 2000
    content = gzip.compress(content) if name.endswith("gz") else content
    for memory in ("256k", "1G"):
        with pytest.raises(DataError, match=f"{name}: line 2005 "):
            read(content, name, memory=memory)
        report = run(name, memory=memory, bad_rows="skip")
        assert (report.bad_rows, report.first_bad_row) == (1, f"{name}, line 2005")
        assert pq.read_table("out.parquet")["n"].to_pylist() == [0] + [1] * 2000 + [2] * 2000


def test_a_file_without_one_good_row_is_still_refused():
    with pytest.raises(DataError, match="every row is bad"):
        read("a,b\n1,2,3\n4,5,6\n", bad_rows="skip")


def test_a_quote_left_open_in_a_large_file():
    with pytest.raises(DataError, match="begins on line 3 has not ended"):
        read('n,x\n0,a\n1,"open\n' + "2,b\n" * 200_000, memory="256k")


@settings(max_examples=20)
@given(
    rows=st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.text('ab,;"\r\n é', min_size=1)), min_size=1),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    repeats=st.sampled_from([1, 100]),
)
def test_it_reads_what_pythons_csv_writes(rows, separator, line_end, repeats):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("n", "x"), *rows * repeats])
    table = read(text.getvalue(), memory="256k")
    assert list(zip(*table.to_pydict().values(), strict=True)) == rows * repeats


@settings(max_examples=20)
@given(st.lists(st.from_regex(r"-?(0|[1-9][0-9]{0,8})\.[0-9]{1,9}", fullmatch=True), min_size=1))
def test_fractions_are_rounded_as_python_does(texts):
    assert list(map(repr, column(texts).to_pylist())) == [repr(float(text)) for text in texts]


@settings(max_examples=25)
@given(st.lists(st.text('1a,"\n', max_size=8), max_size=12))
def test_skipping_does_not_depend_on_the_block_size(scraps):
    content = "n,x\n" + "1,a\n" * 250 + "\n".join(scraps * 20)
    tables = [read(content, bad_rows="skip", memory=memory) for memory in ("200k", "1G")]
    assert tables[0] == tables[1]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("late", ["b", "b\n7,c\n" * 400, "b" * 70_000], ids=["clean", "lines in quotes", "a long line"])
def test_a_file_that_begins_clean_is_read_whole(mark, line_end, late):
    texts = ["a"] * 2000 + [late] + ["c"] * 2000
    lines = ["n,x", *(f'{row},"{text}"' for row, text in enumerate(texts))]
    for ending in ("", line_end):
        table = read(mark + line_end.join(lines) + ending, memory="1M", threads=4)
        assert table.to_pydict() == {"n": list(range(len(texts))), "x": texts}
    with pytest.raises(DataError, match=f"line {4003 + late.count(chr(10))} has 1 field"):
        read(mark + line_end.join([*lines, "1"]), memory="1M", threads=4)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_numbers_of_every_length_at_every_place(line_end):
    integers = [sign * int("918273645546372819"[:length]) for length in range(1, 19) for sign in (1, -1)] * 9
    rows = [(number, "x-.1"[: row % 5] + "y", number % 10**12 / 4) for row, number in enumerate(integers)]
    content = line_end.join(["n,x,f", *(",".join(map(str, row)) for row in rows), ""])
    assert list(zip(*read(content).to_pydict().values(), strict=True)) == rows


def test_a_misfit_is_named_among_blocks_that_load_together():
    with pytest.raises(DataError, match="row 30000, column 'x': on line 30002, '300' does not fit int8"):
        read("n,x\n" + "100000,1\n" * 30_000 + "1,300\n" + "1,2\n" * 100, memory="4M", dtype=["x=int8"])


def folder_of(**files):
    Path("in").mkdir()
    for name, content in files.items():
        Path("in", name.replace("_", ".")).write_text(content)


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_types_hold_across_files(host_cli, output):
    folder_of(
        a_csv="id,x,t\n1,1,2024-01-13\n", b_tsv="x\tid\tt\n2.5\t007\t2024-01-13 09:00\n", c_csv="id,x,t\n", d_csv=""
    )
    host_cli("convert", "in", "-o", output)
    times = [dt.datetime(2024, 1, 13), dt.datetime(2024, 1, 13, 9)]
    assert pq.read_table(output).to_pydict() == {"id": ["1", "007"], "x": [1.0, 2.5], "t": times}


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_a_file_with_only_null_words_takes_the_others_type(host_cli, output):
    folder_of(a_csv="n,x,t,code,alone\n0,NA,NA,NA,NA\n", b_csv="n,x,t,code,alone\n1,5,2024-01-13,DE,\n")
    host_cli("convert", "in", "-o", output)
    expected = {"x": [None, 5], "t": [None, dt.date(2024, 1, 13)], "code": ["NA", "DE"], "alone": ["NA", None]}
    assert pq.read_table(output).to_pydict() == {"n": [0, 1], **expected}


def test_long_integers_do_not_become_floats_for_another_file():
    folder_of(a_csv="x\n9007199254740993\n", b_csv="x\n0.5\n")
    with pytest.raises(DataError, match="--dtype x=string"):
        run("in")


def test_a_column_that_a_file_lacks_is_not_null():
    folder_of(a_csv="user,x\n1,2\n", b_csv="userId,x\n1,2\n")
    with pytest.raises(DataError, match="missing here"):
        run("in")


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_a_stray_table_in_a_folder_is_not_read_as_rows(host_cli, output):
    folder_of(labels_csv="x\n5\n", README_txt="a,b\n1,2\n")
    pq.write_table(pa.table({"x": [1]}), "in/part.parquet")
    assert "labels.csv" in host_cli("convert", "in", "-o", output, status=3).stderr
    host_cli("convert", "in", "--exclude", "labels.csv", "-o", output)
    assert pq.read_table(output).to_pydict() == {"x": [1]}


def test_shards_follow_the_options_on_resume(host_cli):
    folder_of(u_data="1\t2\n")
    words = ["convert", "in", "-o", "out/", "--resume", "--columns"]
    assert "--format parquet" in host_cli(*words, "a,b", status=2).stderr
    for names in ("a,b", "c,d"):
        host_cli(*words, names, "--format", "parquet")
        assert pq.read_table("out/u.data.parquet").column_names == names.split(",")


def test_options_for_csv_need_one():
    pq.write_table(pa.table({"x": [1]}), "in.parquet")
    with pytest.raises(UsageError, match="--separator is for CSV"):
        run("in.parquet", separator=";")


def test_prose_is_no_table():
    with pytest.raises(DataError, match="plain text"):
        read("Well, it was late.\nNobody came.\nSo, after a while, we left.\n", "story.txt")
