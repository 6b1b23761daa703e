"""What a tool is asked to do. The timed processes import this, so it imports next to nothing."""

from typing import NamedTuple

SIMILARITY, NGRAM = 0.8, 5


class Task(NamedTuple):
    files: list[str]
    output: str
    # The rows in one of the input's row groups, which is a good size for the peers' own.
    group_rows: int
