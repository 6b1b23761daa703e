import pytest

from seqtool import Chain, Head, Slice, UsageError


@pytest.mark.parametrize(
    ("word", "count"),
    [
        ("2k", 2000),
        ("100M", 100_000_000),
        ("1e6", 1_000_000),
        ("1.5G", 1_500_000_000),
        ("10B", 10**10),
        ("2.5e3", 2500),
        ("9007199254740.993k", 2**53 + 1),
        (1e6, 1_000_000),
        (1e18, 10**18),
    ],
)
def test_a_count_may_have_a_power_of_ten(word, count):
    rows = Head(rows=word).rows
    assert (rows, type(rows)) == (count, int)


@pytest.mark.parametrize("word", ["1.5", "1.2345k", "1e-3", "2Ki", "2m", "k", "1e99", "-1k", 0.5, float("inf")])
def test_what_is_no_whole_count_is_refused(word):
    with pytest.raises(UsageError, match="--rows takes a whole number"):
        Head(rows=word)


def test_a_count_is_told_from_a_column():
    assert (Slice(first="2k").first, Slice(first="k2").first) == (2000, "k2")
    assert str(Chain.parse("pad --to 2k")) == "pad --to 2000"
