"""What can be wrong with a Parquet file's pages."""

from enum import IntEnum

from seqtool.errors import DataError


class Verdict(IntEnum):
    """What a kernel found wrong, as in kernels/cpu/parquet/scan.h."""

    SOUND = 0
    BAD_HEADER = 1
    BAD_CHECKSUM = 2
    TOO_MANY_ENTRIES = 3
    BAD_LEVELS = 4
    BAD_SHAPE = 5
    NULL_IN_REQUIRED = 6
    WRONG_ROWS = 7
    BAD_DICTIONARY = 8
    BAD_VALUES = 9
    BAD_COMPRESSION = 10


DETAILS = {
    Verdict.BAD_HEADER: "a page's header cannot be read",
    Verdict.BAD_CHECKSUM: "a page does not match its CRC checksum",
    Verdict.TOO_MANY_ENTRIES: "the pages hold more values than the footer declares",
    Verdict.BAD_LEVELS: "a page's repetition or definition levels are impossible",
    Verdict.BAD_SHAPE: "a list does not have the fixed size of its type",
    Verdict.WRONG_ROWS: "a row group does not hold the rows that the footer declares",
    Verdict.BAD_DICTIONARY: "a dictionary page is too short or out of place",
    Verdict.BAD_VALUES: "a page's values are cut short, or point outside the dictionary",
    Verdict.BAD_COMPRESSION: "a page does not decompress to its declared size",
}


class LeftToPyarrow(Exception):
    """Asks for pyarrow to read pages that differ from the footer's description, as some old writers' do."""


def damaged(detail: str) -> DataError:
    """Return the error for damaged data."""
    return DataError(f"the data is damaged: {detail}")


def check(verdict: int) -> None:
    """Raise the error for a kernel's verdict, unless that is SOUND."""
    if verdict:
        raise damaged(DETAILS[Verdict(verdict)])


def require(condition: object, otherwise: Verdict) -> None:
    """Raise the error for a verdict unless the condition holds."""
    if not condition:
        check(otherwise)
