"""What a run on one file must know of the larger input that the file belongs to."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from seqtool.datasets.files import DataFile

if TYPE_CHECKING:
    from seqtool.engine.stored_marks import StoredMarks


class ShardContext(NamedTuple):
    """The default describes a file that is the whole input."""

    # The types of all the files together.
    schema: pa.Schema | None = None
    # The rows of the earlier files: as read under key 0, and under key K after K stages that change the rows.
    rows_before: Mapping[int, int] = {}
    # The rows of all the files, which --with must match.
    total_rows: int | None = None
    # What the pre-passes over all the files have found.
    facts: Mapping[str, Any] = {}
    # This file's part of the marks that steps such as dedup have found for all the files.
    marks: "Sequence[StoredMarks]" = ()
    # Salts the random numbers, such as with the path of a file that is a whole input by itself.
    salt: str = ""
    # What an earlier opening found in a pass over this file's text, as `Input.scans`.
    scans: Mapping[str, object] = {}
    # For --source-as: the input that found this file, as the user wrote it.
    source: str = ""
    # Its folder has Parquet, JSON or the like, so it is not read as CSV.
    is_beside_other_formats: bool = False
    # The input's files as another process has listed them, in place of the paths.
    files: Sequence[DataFile] = ()


WHOLE_INPUT = ShardContext()
