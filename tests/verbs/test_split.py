import datetime
import math
from collections import Counter
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain
from seqtool.errors import UsageError
from tests.reference.hashing import part_of
from tests.verbs.files import refusal, result, write

# So many parts that two hashes seldom agree by chance.
PARTS = {str(number): 1 for number in range(1000)}
INTO = ",".join(f"{name}=1" for name in PARTS)
NOON = datetime.datetime(2024, 2, 29, 12, 0, 1, 500_000)
# Users' held-out sets depend on these. They may never change.
RECORDED = [
    (pa.int64(), [0, 1, -1, 2**63 - 1, None], [910, 595, 751, 450, 709]),
    (pa.uint64(), [2**64 - 1], [264]),
    (pa.float64(), [0.5, math.nan, -math.inf, 1e300], [818, 305, 156, 703]),
    (pa.string(), ["", "a", "exactly8", "née après la pluie"], [102, 181, 76, 201]),
    (pa.string(), ["0", "1", "-1", str(2**63 - 1), str(2**64 - 1)], [910, 595, 751, 450, 264]),
    (pa.timestamp("us"), [NOON, datetime.datetime(1960, 1, 1, 0, 0, 0, 7)], [34, 555]),
    (pa.decimal128(9, 3), [Decimal("1.25")], [39]),
    (pa.list_(pa.int32()), [[], [0], [464, 3290, 13], [None], list(range(3000))], [910, 102, 225, 919, 737]),
    (pa.list_(pa.list_(pa.float32(), 2)), [[[1.0, 2.5], [3.0, 4.0]]], [378]),
    (pa.list_(pa.struct({"role": pa.string(), "n": pa.int8()})), [[{"role": "user", "n": 1}]], [72]),
]


def parts(array, options="", device="cpu"):
    table = Chain.parse(f"split --into {INTO} {options}")(pa.table({"x": array}), device=device)
    return [int(name) for name in table["split"].to_pylist()]


@pytest.mark.parametrize(("kind", "values", "recorded"), RECORDED, ids=[str(kind) for kind, *_ in RECORDED])
def test_recorded_parts(device, kind, values, recorded):
    assert parts(pa.array(values, kind), device=device) == recorded
    assert [int(part_of([value], PARTS)) for value in values] == recorded


def test_recorded_parts_of_two_columns_with_a_seed(host_cli):
    columns = {"user": [1, 2, 3], "day": ["mon", "tue", "tue"], "other": [7, 8, 9]}
    for by in ("user,day", "day,user"):
        found = result(host_cli, f"split --into {INTO} --by {by} --seed 7", columns)
        assert found["split"].to_pylist() == ["181", "2", "367"]


def stored_as(values, *kinds):
    return [pa.array(values).cast(kind) for kind in kinds]


IDS, WORDS, DAYS = [3, 0, 127, None], ["a", "", "a longer text", None], [datetime.datetime(1969, 7, 20), None]
LISTS = [[1, 2], [3, 4], None]
SAME_VALUES = {
    "numbers": stored_as(IDS, "int64", "int8", "uint32", "uint64", "float16", "float64", pa.decimal128(22, 2)),
    "fractions": stored_as([0.5, -0.0, math.nan], "float64", "float32", "float16"),
    "decimals": stored_as([Decimal("1.5")], pa.decimal128(3, 1), pa.decimal256(40, 6)),
    "text": [
        *stored_as(WORDS, "string", "large_string", pa.string_view(), "binary"),
        pa.array(WORDS).dictionary_encode(),
    ],
    "bytes": stored_as([b"abc", b"xyz"], "binary", pa.binary(3)),
    "times": stored_as(
        DAYS, *map(pa.timestamp, ("s", "ms", "ns")), pa.timestamp("us", "Asia/Tokyo"), "date32", "date64"
    ),
    "lists": stored_as(LISTS, pa.list_(pa.uint16()), pa.large_list(pa.int64()), pa.list_(pa.float16(), 2)),
    "tensors": stored_as([LISTS[:2]], pa.list_(pa.list_(pa.int8())), pa.list_(pa.list_(pa.int32(), 2))),
    "structs": [pa.array([{"a": 1, "b": "x"}]), pa.array([{"b": "x", "added later": None, "a": 1.0}])],
}


@pytest.mark.parametrize("arrays", SAME_VALUES.values(), ids=SAME_VALUES)
def test_a_part_does_not_depend_on_how_the_values_are_stored(arrays):
    first, *others = map(parts, arrays)
    assert len(set(first)) == len(first)
    assert others == [first] * len(others)


def test_only_the_plain_spelling_of_an_integer_counts_as_it():
    texts = ["0", "-0", "00", "7", "07", "+7", "7 ", "-", "7.0", *map(str, (-(2**63), -(2**63) - 1, 2**64, 10**20 + 7))]
    assert parts(pa.array(texts)) == [int(part_of([text], PARTS)) for text in texts]
    assert Chain.parse("dedup")(pa.table({"x": texts}))["x"].to_pylist() == texts


@pytest.mark.parametrize("new", ["007", "A17", "1" * 30])
def test_a_new_id_that_turns_a_csvs_column_into_text_moves_no_old_row(host_cli, new):
    Path("old.csv").write_text("user\n" + "".join(f"{user}\n" for user in range(50)))
    Path("new.csv").write_text(f"user\n1\n2\n{new}\n")
    host_cli("split", "--into", INTO, "old.csv", "new.csv", "-o", "out.parquet")
    assert list(map(int, pq.read_table("out.parquet")["split"].to_pylist()[:50])) == parts(pa.array(range(50)))


def test_the_name_of_a_rows_input_does_not_decide(host_cli):
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("user\n1\n2\n")
    words = ("a.csv", "b.csv", "--source-as", "source", "-o", "out.parquet")
    host_cli("split", "--into", INTO, *words)
    assert list(map(int, pq.read_table("out.parquet")["split"].to_pylist())) == parts(pa.array([1, 2, 1, 2]))
    host_cli("dedup", *words)
    assert pq.read_table("out.parquet").to_pydict() == {"user": [1, 2], "source": ["a.csv"] * 2}


def test_new_data_moves_no_old_row():
    old = parts(pa.array(range(50, 100)))
    assert parts(pa.array(range(200, 0, -1)))[101:151] == old[::-1]


def test_the_weights_are_met_and_seeds_are_independent():
    table = pa.table({"id": np.arange(100_000)})
    chains = (Chain.parse(f"split --into a=70%,never=0,b=0.2,c=1/10 --seed {seed}") for seed in (0, 1))
    pairs = Counter(zip(*(chain(table)["split"].to_pylist() for chain in chains), strict=True))
    shares = {"a": 0.7, "b": 0.2, "c": 0.1}
    assert len(pairs) == 9
    for (one, other), count in pairs.items():
        expected = len(table) * shares[one] * shares[other]
        assert abs(count - expected) < 4 * math.sqrt(expected)


def test_an_existing_split_is_replaced_only_when_asked_and_decides_nothing(host_cli):
    columns = {"id": range(20), "split": ["old"] * 20}
    assert "add --replace" in refusal(host_cli, "split --into a=1,b=1", columns, 2)
    fresh = result(host_cli, "split --into a=1,b=1", {"id": range(20)})["split"]
    assert result(host_cli, "split --into a=1,b=1 --replace", columns)["split"] == fresh
    assert result(host_cli, "split --into a=1,b=1 --as fold", columns)["fold"] == fresh


def test_each_part_gets_an_output_and_each_file_stands_alone(host_cli):
    rows = [[number, 1] for number in range(40)]
    wanted = [part_of([row], {"train": 3, "val": 1}) for row in rows]
    line = ["split", "--into", "train=3,val=1", write({"x": rows[:25]}, "a.arrow"), write({"x": rows[25:]}, "b.arrow")]
    host_cli(*line, "-o", "{split}.parquet")
    host_cli(*line, "--format", "hf", "-o", "dataset")
    held_out = [row for row, part in zip(rows, wanted, strict=True) if part == "val"]
    assert pq.read_table("val.parquet")["x"].to_pylist() == held_out
    (shard,) = Path("dataset/val").glob("*.arrow")
    assert pa.ipc.open_stream(shard).read_all()["x"].to_pylist() == held_out
    for shard in ("0/2", "1/2"):
        host_cli(*line, "--format", "parquet", "-o", "folder/", "--shard", shard)
    assert pq.read_table(["folder/a.parquet", "folder/b.parquet"])["split"].to_pylist() == wanted


@pytest.mark.parametrize("into", ["train", "train,val=1", "a=1,a=2", "a=0,b=0", "a=-1,b=2", "=1"])
def test_bad_weights_are_refused(host_cli, into):
    assert "--into" in refusal(host_cli, f"split --into {into}", {"x": [1]}, 2)


def test_a_folder_cannot_hash_a_partition_that_one_file_would(host_cli):
    Path("log/day=1").mkdir(parents=True)
    pq.write_table(pa.table({"id": range(9)}), "log/day=1/0.parquet")
    line = ["split", "--into", "a=1,b=1", "log", "-o", "out/"]
    assert "with --by" in host_cli(*line, status=2).stderr
    host_cli(*line, "--by", "id")


def test_arrays_cannot_hold_the_names():
    with pytest.raises(UsageError, match="Pass an Arrow table"):
        Chain.parse("split --into a=1,b=1")({"x": np.ones((2, 3))})
