"""What a run on one file must know of the larger input that the file belongs to."""

from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa


class ShardContext(NamedTuple):
    """The default describes a file that is the whole input."""

    # The types of all the files together.
    schema: pa.Schema | None = None
    # The rows of the earlier files: as read under key 0, and under key K after K stages that change the rows.
    rows_before: Mapping[int, int] = {}
    # The rows of all the files, which --with must match.
    total_rows: int | None = None
    # The planner's `surveyed`: the longest rows of all the files.
    longest: Mapping[str, int] = {}


WHOLE_INPUT = ShardContext()
