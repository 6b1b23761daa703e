"""The use of a column of text that would give another result if the column held numbers or times."""

from typing import NamedTuple


class TextKey(NamedTuple):
    column: str  # of the input
    step: str
    is_ordered: bool  # if not, it is hashed
