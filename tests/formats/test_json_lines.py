import codecs
import datetime
import decimal
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from seqtool import Chain
from seqtool.errors import DataError, UsageError
from seqtool.formats.jsonl import reader
from seqtool.runtime.resources import Resources
from tests.formats.tables import comparable, read, rows, write

TEXT = '{"x": [1, 2], "s": "é\u2028"}\n{"x": [], "s": "2024-01-01"}\n'


@pytest.fixture(params=[16, reader.BLOCK_BYTES], ids=["a block a line", "one block"])
def saved(request, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_BYTES", request.param)

    def save(content, name="in.jsonl"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        TEXT.rstrip(),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\n  " + TEXT.replace("\n", " \n\t\n"),
        "\n" * 2000 + TEXT,
        codecs.BOM_UTF8 + TEXT.encode().replace(b"\n", b"\n" + codecs.BOM_UTF8),
        TEXT.encode("utf-16"),
        gzip.compress(TEXT.encode()[:9]) + gzip.compress(TEXT.encode()[9:]),
        bytes(pa.compress(TEXT.encode(), "zstd")),
    ],
    ids=["no last newline", "crlf", "cr", "blank lines", "many blank lines", "bom", "utf-16", "gzip", "zstd"],
)
def test_as_people_save_it(saved, content):
    assert read(saved(content)).to_pydict() == {"x": [[1, 2], []], "s": ["é\u2028", "2024-01-01"]}


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([[], None, [None], [None, 1]], pa.list_(pa.int64())),
        ([[None, None], []], pa.list_(pa.null())),
        ([[None, None, 3], [4]], pa.list_(pa.int64())),
        ([[1], [2**53], [0.5]], pa.list_(pa.float64())),
        ([[2**53 + 1], [-(2**63)]], pa.list_(pa.int64())),
        ([[1], [2**64 - 1, 2**53 + 1]], pa.list_(pa.uint64())),
        ([float("nan"), float("inf"), float("-inf"), -0.0, 1e300, 5e-324], pa.float64()),
        (["2024-01-01", "2024-01-01T10:00:00"], pa.string()),
        ([None, [{"a": None}], [{"a": [True]}]], pa.list_(pa.struct({"a": pa.list_(pa.bool_())}))),
    ],
)
def test_the_type_holds_every_value(saved, values, kind):
    table = read(saved("".join(json.dumps({"x": value}) + "\n" for value in values)))
    assert table["x"].type == kind
    assert comparable(table["x"].to_pylist()) == comparable(values)


@pytest.mark.parametrize("long", [1, 90_000, 400_000])
@pytest.mark.parametrize("chunk_bytes", [800_000, 2_000_000])
def test_rows_and_lines_keep_their_numbers_where_threads_read_their_own(tmp_path, monkeypatch, long, chunk_bytes):
    monkeypatch.setattr(Resources, "chunk_bytes", chunk_bytes)
    monkeypatch.setattr(reader, "BLOCK_BYTES", 100_000)
    records = [{"n": row, "s": "a" * (long if row % 1000 == 999 else 200)} for row in range(3000)]
    lines, path = [json.dumps(record) + "\n\n" for record in records], tmp_path / "in.jsonl"
    path.write_text("".join(lines), "utf-8-sig")
    assert read(path).to_pylist() == records
    for row in (900, 2900):
        path.write_text("".join([*lines[:row], "{bad}\n", *lines[row:]]), "utf-8-sig")
        with pytest.raises(DataError, match=f"row {row}: line {2 * row + 1} is not JSON"):
            read(path)
        assert read(path, limit=row).to_pylist() == records[:row]
        report = Chain.parse("convert").run(path, tmp_path / "out.parquet", bad_rows="skip", device="cpu")
        assert (report.rows_out, report.first_bad_row) == (3000, f"{path}, line {2 * row + 1}")


def test_a_missing_key_is_null_in_one_file_or_across_several(saved):
    lines = ['{"a": [1], "m": {"p": 1}}\n', "{}\n", '{"b": "x", "a": [0.5], "m": {"q": 2}}\n']
    expected = {"a": [[1], None, [0.5]], "m": [{"p": 1, "q": None}, None, {"p": None, "q": 2}], "b": [None, None, "x"]}
    assert read(saved("".join(lines))).to_pydict() == expected
    assert read(*(saved(line, str(index)) for index, line in enumerate(lines))).to_pydict() == expected


@pytest.mark.parametrize(
    ("first", "line", "cause"),
    [
        ("[1]", '{"x": [1, 2', "line 3 is not JSON"),
        ("[1]", '{"x": [1]} {"x": [2]}', "line 3 is not JSON"),
        ("[1]", "null", "line 3 is not a JSON object"),
        ("[1]", '{"x": "[1, 2]"}', r'on line 3, "\[1, 2\]" stands where other values are list'),
        ("[1]", '{"x": [true]}', "true stands where other values are int64"),
        ("[0.5]", '{"x": [9007199254740993]}', "float64 would change it"),
        ("[1]", '{"x": [18446744073709551616]}', "no integer type"),
        ("[18446744073709551615]", '{"x": [-1]}', "no integer type"),
        ('"a"', '{"x": "caf\udce9"}', "not UTF-8"),
        ("[1]", '{"x": ' + "[" * 5000 + "]" * 5000 + "}", "nests deeper"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_is_named_unless_it_is_past_the_limit(saved, first, line, cause):
    path = saved(f'{{"x": {first}}}\n\n{line}\n'.encode(errors="surrogateescape"))
    with pytest.raises(DataError, match=f"in.jsonl, row 1.*{cause}"):
        read(path)
    assert rows(path, limit=1) == [json.loads(first)]


def test_a_key_of_mixed_types_can_be_left_out(saved):
    assert rows(saved('{"x": [1], "id": 1}\n{"x": [2], "id": "b"}\n'), names=["x"]) == [[1], [2]]


def test_written_text(tmp_path):
    data = {
        'a"b': pa.array([[1.0, 0.1, None]], pa.list_(pa.float32())),
        "at": [datetime.datetime(2024, 1, 2, 3, 4, 5)],
        "price": [decimal.Decimal("1.50")],
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    write(data, tmp_path / "out.jsonl")
    expected = '{"a\\"b":[1.0,0.10000000149011612,null],"at":"2024-01-02T03:04:05.000000","price":1.50,'
    expected += '"map":[{"key":"k","value":1}]}\n'
    assert (tmp_path / "out.jsonl").read_text() == expected
    with pytest.raises(UsageError, match="column 'x': JSON cannot hold the type binary"):
        write({"x": [[b"\xff"]]}, tmp_path / "out.jsonl")


def test_neither_way_imports_pandas(saved):
    path = saved('{"x": [1], "f": 0.5, "s": {"t": "é"}, "e": {}}\n{"x": null}')
    command = [sys.executable, "-X", "importtime", "-m", "seqtool", "convert", path, "--format", "jsonl"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert done.stdout.startswith('{"x":[1],"f":0.5,"s":{"t":"é"},"e":{}}\n')
    assert " numpy." in done.stderr and " pandas\n" not in done.stderr


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1", str(2**63 - 1), str(-(2**63))], pa.int64()),
        (["1", str(2**63), str(2**64 - 1)], pa.uint64()),
        (["1", "1e2", "-0.0"], pa.float64()),
        (["[1,1, 1]", "[1,1,0.5,1]", "[]"], pa.list_(pa.float64())),
        ([r'"\\"', r'"\":{["', '""'], pa.string()),
        (
            ['[{"a":1,"b":1}]', '[{"a":1},{"a":1,"" :""}]'],
            pa.list_(pa.struct({"a": pa.int64(), "b": pa.int64(), "": pa.string()})),
        ),
    ],
)
def test_a_type_shows_in_any_row_however_alike_the_others_are(host_cli, values, kind):
    lines = [f'{{"x": {value}, "y": 1}}' for value in [values[0]] * 3 + values]
    Path("in.jsonl").write_text("\n".join(lines))
    host_cli("convert", "in.jsonl", "-o", "out.arrow")
    expected = pa.array([json.loads(line)["x"] for line in lines], kind)
    assert pa.ipc.open_file("out.arrow").read_all()["x"].combine_chunks().equals(expected)


LONG = "a document, of many words. " * 30


@pytest.mark.parametrize("is_ascii", [True, False])
def test_documents(saved, is_ascii):
    texts = [f'{LONG[at:]}"\\/\b\f\n\r\t\0é€😀{LONG[:at]}' for at in range(20)]
    records = [{"meta": {"text": '"text": "'}, "url": "text", "text": text} for text in [*texts, None, "", LONG]]
    lines = [json.dumps(record, ensure_ascii=is_ascii) for record in records]
    assert read(saved("\n".join(lines))).to_pylist() == records
    lines += [f'{{"te\\u0078t": "{LONG}"}}', f'{{"text" : "\\/{LONG}"}}', f'{{"url": "{LONG}"}}']
    assert read(saved("\n".join(lines)))["text"].to_pylist()[-4:] == [LONG, LONG, f"/{LONG}", None]


@pytest.mark.parametrize(
    "end",
    [rb'\ud83d"}', rb'\ude00\ud83d"}', rb'\u12"}', rb'\x"}', b'\t"}', b'\xff"}', b'","text":"b"}', b'"]}', b"\\", b""],
)
def test_a_fault_in_a_document_names_its_row(saved, end):
    start = b'{"text":"' + LONG.encode()
    with pytest.raises(DataError, match="row 1"):
        read(saved(start + b'"}\n' + start + end))


def test_compressed_files_are_scanned_at_once_and_read_in_order(host_cli):
    names = [f"{number}.jsonl.gz" for number in range(6)]
    for name, value in zip(names, [0, 1, 2, 3, 4, 5.5], strict=True):
        Path(name).write_bytes(gzip.compress(json.dumps({"x": value}).encode()))
    words = ["convert", *names, "--threads", "3", "-o", "out.jsonl"]
    host_cli(*words)
    assert read("out.jsonl")["x"].to_pylist() == [0, 1, 2, 3, 4, 5.5]
    for name in names[2], names[4]:
        Path(name).write_bytes(gzip.compress(b'{"x": 1}\n' * 9999)[:-20])
    assert names[2] in host_cli(*words, status=3).stderr
