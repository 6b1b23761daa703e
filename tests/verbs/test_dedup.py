import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain
from tests.conftest import on_gpus
from tests.reference.hashing import first_equals, first_similars, jaccard, ngrams
from tests.verbs.files import counts, ragged, read, refusal, report, result, write

OTHER_NAN = np.array([0xFFF8_0000_0000_0001], np.uint64).view(np.float64)[0]
VALUES = {
    "floats": pa.array([0.0, -0.0, math.nan, OTHER_NAN, None, 1e300, 2.0**63, -(2.0**63), 2.0**64, 5e-324]),
    "text": pa.array(["", None, "a", "a\0", "\0", "12345678", "12345678\0", "a", None, ""]),
    "lists": pa.array([[], None, [0], [None], [0, 0], [1, 2], [2, 1], [0], [], None, [None]]),
    "float lists": pa.array([[0.0], [-0.0], [math.nan], [OTHER_NAN], [0.5], None]),
    "nested": pa.array([[[1], [2]], [[1, 2]], [[1, 2], []], [[]], [None], [], [[None]], [[1], [2]]]),
    "tensors": pa.array([[[1, 2]], [[2, 1]], [None], [[None, None]], [[1, 2]]], pa.list_(pa.list_(pa.int8(), 2))),
    "words": pa.array([["ab", "c"], ["a", "bc"], [""], [None], ["ab", "c"]]),
    "structs": pa.array([{"a": 1, "b": 2}, {"a": 2, "b": 1}, {"a": None, "b": None}, None, {"a": 1, "b": 2}]),
    "maps": pa.array([[("a", 1)], [("a", 2)], [], None, [("a", 1)]], pa.map_(pa.string(), pa.int8())),
    "decimals": pa.array([Decimal("0.1"), Decimal("1e30"), Decimal("1e30") * 2, None, Decimal("0.10")]),
    "times": pa.array([0, 1, None, 10**9, 1, -1], pa.duration("ns")).view(pa.int64()).cast(pa.duration("us")),
    "unions": pa.UnionArray.from_sparse(
        pa.array([0, 1, 0, 1], pa.int8()), [pa.array([1, 2, 1, 3]), pa.array(list("abcb"))]
    ),
    "nulls": pa.nulls(3),
}


def firsts(line, column, **options):
    return Chain.parse(f"{line} --cluster-as first")(pa.table({"x": column}), **options)["first"].to_pylist()


@pytest.mark.parametrize("array", VALUES.values(), ids=VALUES)
def test_equality_in_every_type(array):
    for chunk_rows in (2, 100):
        assert firsts("dedup", array, chunk_rows=chunk_rows) == first_equals(array.to_pylist())


def test_the_default_columns_and_the_counts(cli):
    columns = {"x": [[1, 2], [3], [1, 2], [1, 2]], "n": [1, 2, 3, 1]}
    assert result(cli, "dedup", columns)["n"].to_pylist() == [1, 2]
    assert (counts("x"), report()["steps"][0]["rows_removed"]) == ((7, 3, 4), 2)
    assert result(cli, "dedup -c n,x", columns)["n"].to_pylist() == [1, 2, 3]
    assert result(cli, "dedup", {"a": [1, 2, 1, 1], "b": [2, 1, 2, 3]}).to_pydict() == {"a": [1, 2, 1], "b": [2, 1, 3]}
    assert "-c x" in refusal(cli, "dedup", columns | {"y": columns["x"]}, 2)


def test_giant_tiny_and_empty_rows_together(device):
    lengths = [70_000, *[0] * 3000, *[1, 2, 3] * 900, 70_000, 1024, 31, 70_000, 1024]
    values = np.concatenate([np.arange(length, dtype=np.int32) % 1000 for length in lengths])
    values[-1025] += 1
    column = ragged(lengths, values)
    assert firsts("dedup", column, device=device) == first_equals(column.to_pylist())


@pytest.mark.parametrize(("rows", "distinct"), [(400_000, 300_000), (30_000, 20_000), (30_000, 1)])
def test_more_hashes_than_fit_in_memory(rows, distinct):
    numbers = np.random.default_rng(0).integers(distinct, size=rows)
    _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    assert firsts("dedup", numbers, memory="1M") == first[inverse].tolist()
    kept = Chain.parse("dedup")(pa.table({"x": numbers}), memory="1M")["x"]
    assert np.array_equal(kept, numbers[np.sort(first)])


def pairs_at(similarity, size, count, shared=()):
    """Neighbouring rows have this similarity as sets of `size` cells together. All rows begin with `shared`."""
    common = round(similarity * size) - len(shared)
    own = size - len(shared) - common
    cells = np.random.default_rng(0).integers(2**62, size=(count, common + own)).tolist()
    cut = common + own // 2
    return [[*shared, *row] for each in cells for row in (each[:cut], each[:common] + each[cut:])]


def share_joined(rows, threshold, **options):
    found = firsts(f"dedup --near {threshold} --ngram 1", rows, **options)
    return np.mean(np.equal(found[::2], found[1::2])), len(set(found))


@pytest.mark.parametrize("size", [20, 400])
@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.7, 0.8, 0.9])
def test_the_promised_recall_and_no_false_pair(threshold, size):
    assert share_joined(pairs_at(threshold + 0.1, size, 1000), threshold)[0] >= 0.99
    assert share_joined(pairs_at(threshold - 0.15, size, 1000), threshold) == (0, 2000)


@pytest.mark.parametrize(("threshold", "template"), [(0.8, 72), (0.5, 39)])
def test_pairs_are_found_among_many_rows_with_one_template(threshold, template):
    rows = pairs_at(threshold + 0.1, 100, 3000, shared=range(template))
    assert threshold - 0.2 < jaccard(ngrams(rows[0], 1), ngrams(rows[2], 1)) < threshold - 0.15
    share, clusters = share_joined(rows, threshold)
    assert share >= 0.99
    assert clusters == round(6000 - 3000 * share)


def test_short_empty_and_null_rows(device):
    rows = [[], None, [0], [0, 0], [1, 2], [2, 1], [], None, [1, 2], [1, 2, 3], [0] * 3, [0] * 5000, [1, 2, 3, 4]]
    assert firsts("dedup --near 0.8 --ngram 3", rows, device=device) == first_similars(rows, 0.8, 3)


def test_a_chain_of_pairs_is_one_cluster_whose_first_stays(cli):
    rows = [list(range(start, start + 100)) for start in (0, 1000, 20, 5, 15, 10)]
    assert first_similars(rows, 0.9, 5) == first_similars(rows, 0.85, 5) == [0, 1, 0, 0, 0, 0]
    assert result(cli, "dedup --near 0.82", {"x": rows})["x"].to_pylist() == rows[:2]


def test_lists_of_words():
    words = ["the", "quick", "brown", "fox", "jumps", "over", "the", "lazy", "dog", "again", "and", "again"]
    assert firsts("dedup --near 0.7 --ngram 2", [words, words[::-1], words[:-1]]) == [0, 1, 0]


def test_a_crowd_of_equal_rows_is_not_compared_pair_by_pair():
    # At 10 ns a pair, all pairs would take an hour.
    found = firsts("dedup --near 0.8", ragged([2] * 200_000, np.tile([1, 2], 200_000)))
    assert set(found) == {0}


def borderline_rows(count, longest):
    """Cuts of a few texts, so that many pairs are close to any threshold."""
    random = np.random.default_rng(1)
    texts = random.integers(50, size=(count // 50 + 1, longest), dtype=np.uint16)
    return [texts[random.integers(len(texts))][slice(*sorted(random.integers(longest, size=2)))] for _ in range(count)]


@pytest.mark.parametrize("memory", ["100K", "400K", "4M"])
def test_clusters_do_not_depend_on_the_budget(memory):
    rows = borderline_rows(3000, 100)
    wanted = firsts("dedup --near 0.8", rows, threads=1)
    assert 300 < len(set(wanted)) < 2700
    assert firsts("dedup --near 0.8", rows, memory=memory, threads=3) == wanted


@on_gpus
@pytest.mark.parametrize("ngram", [1, 5, 1024])
def test_both_devices_sketch_the_same_bits(device, ngram):
    from seqtool.compute.digests import HashableRows
    from seqtool.compute.minhash import Banding, sketch_rows
    from seqtool.data.from_arrow import arrow_column
    from seqtool.devices import choose
    from seqtool.devices.cpu import HOST

    lengths = [0, 1, 4, 5, 6, 300, 2047 + ngram, 2048 + ngram, 9000, 2, 5000]
    values = np.random.default_rng(0).integers(3000, size=sum(lengths), dtype=np.int32)
    values[-4900:] = 0
    column, sketches = arrow_column(ragged(lengths, values)), []
    for side in (HOST, choose.start_gpu("cuda", None).result()):
        with side.working():
            sketches.append(sketch_rows(side, HashableRows.of(side, column), ngram, Banding.for_similarity(0.3)))
    assert np.array_equal(*sketches)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dedup --near 0.8 -c text", "Put tokenize before"),
        ("dedup --near 0.8 -c x,text", "one column"),
        ("dedup --near 0.2", "from 0.3 to 1"),
        ("dedup --near 80", "from 0.3 to 1"),
        ("dedup --near nan", "from 0.3 to 1"),
        ("dedup --ngram 3", "--ngram needs --near"),
        ("dedup --cluster-as text", "--replace"),
    ],
)
def test_refusals(host_cli, line, message):
    assert message in refusal(host_cli, line, {"x": [[1]], "text": ["a"]}, 2)


@pytest.mark.parametrize("step", ["dedup", "dedup --near 0.8"])
def test_copies_in_other_files_are_found_for_a_folder(host_cli, step):
    rows = [list(range(start, start + 50)) for start in (0, 100, 0, 200, 100)]
    host_cli(*step.split(), write({"x": rows[:2]}, "a.arrow"), write({"x": rows[2:]}, "b.arrow"), "-o", "out/")
    assert [read(f"out/{name}.arrow")["x"].to_pylist() for name in "ab"] == [rows[:2], rows[3:4]]
