"""Expressions on timestamps, dates, times of day and durations."""

from datetime import UTC, date, datetime, time, timedelta

import pyarrow as pa
import pytest

from tests.verbs.files import refusal, result

NOON = datetime(2024, 1, 2, 12)
HOUR = timedelta(hours=1)
TABLE = {
    "s": pa.array([NOON], pa.timestamp("s")),
    "ms": pa.array([NOON + HOUR], pa.timestamp("ms")),
    "utc": pa.array([NOON], pa.timestamp("s", "UTC")),
    "tokyo": pa.array([NOON + HOUR], pa.timestamp("us", "+09:00")),
    "day": pa.array([date(2024, 1, 1)]),
    "day64": pa.array([date(2024, 1, 3)], pa.date64()),
    "clock": pa.array([time(12)], pa.time32("s")),
    "d": pa.array([HOUR], pa.duration("ms")),
    "ns": pa.array([[1_700_000_000_000_000_001, None, 1_700_000_000_000_000_005]], pa.list_(pa.timestamp("ns"))),
    "n": pa.array([60], pa.uint8()),
}


@pytest.mark.parametrize(
    ("text", "expected", "kind"),
    [
        ("s + 3600", NOON + HOUR, pa.timestamp("s")),
        ("n * 2 + s - 3.72e3", NOON - HOUR, pa.timestamp("s")),
        ("utc - 3600", (NOON - HOUR).replace(tzinfo=UTC), pa.timestamp("s", "UTC")),
        ("s + d", NOON + HOUR, pa.timestamp("ms")),
        ("ms - s", HOUR, pa.duration("ms")),
        ("tokyo - utc", HOUR, pa.duration("us")),
        ("s + (ms - s) // 2", NOON + HOUR / 2, pa.timestamp("ms")),
        ("s - s % 86400", datetime(2024, 1, 2), pa.timestamp("s")),
        ("s - day", 36 * HOUR, pa.duration("s")),
        ("day + 31", date(2024, 2, 1), pa.date32()),
        ("day + d", datetime(2024, 1, 1, 1), pa.timestamp("ms")),
        ("(day + 3) - day", 3, pa.int32()),
        ("day64 - day", 48 * HOUR, pa.duration("ms")),
        ("clock - d", time(11), pa.time32("ms")),
        ("abs(-d) * 2 + d", 3 * HOUR, pa.duration("ms")),
        ("d / 1000", 3600, pa.float64()),
        ("(utc - (utc - 7200)) / d", 2, pa.float64()),
        ("s // 86400", 19724, pa.int64()),
        ("int64(day)", 19723, pa.int64()),
        ("ms > s and s > day and s + d == ms and ms in (s + 3600, s) and s > 0", True, pa.bool_()),
        ("where(n > 0, s, ms)", NOON, pa.timestamp("ms")),
        ("where(n > 0, 0, day)", date(1970, 1, 1), pa.date32()),
        ("where(n > 0, null, s)", None, pa.timestamp("s")),
        ("randint(s, s + 1)", NOON, pa.timestamp("s")),
        ("min(ns)", 1_700_000_000_000_000_001, pa.timestamp("ns")),
        ("mean(ns)", 1_700_000_000_000_000_003, pa.timestamp("ns")),
        ("sum(max(ns) - ns)", 4, pa.duration("ns")),
    ],
)
def test_the_type_and_the_value(host_cli, text, expected, kind):
    got = result(host_cli, f"set 'y={text}'", TABLE)["y"].combine_chunks()
    assert got.type == kind
    assert got.equals(pa.array([expected], kind))


def test_times_in_cells(cli):
    got = result(cli, "set 'y=ns - mean(ns) + clock'", TABLE | {"clock": pa.array([time(12)], pa.time64("us"))})
    noon = 12 * 3600 * 10**9
    assert got["y"].combine_chunks().equals(pa.array([[noon - 2, None, noon + 2]], pa.list_(pa.time64("ns"))))


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("s + ms", 2, "has no meaning"),
        ("d - s", 2, "has no meaning"),
        ("utc - s", 2, "without a zone"),
        ("s > d", 2, "a duration"),
        ("where(n > 0, clock, s)", 2, "a time of day"),
        ("s + 0.5", 2, "whole units"),
        ("s + d / 2", 2, "whole units"),
        ("clock + 50000", 3, "no time of day"),
        ("day64 + 1", 3, "whole days"),
        ("day + 3000000000", 3, "does not fit int32"),
    ],
)
def test_what_has_no_right_value_is_refused(host_cli, text, status, words):
    assert words in refusal(host_cli, f"set 'y={text}'", TABLE, status)
