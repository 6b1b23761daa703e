"""What every input provides: one table, whatever its rows come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.text_key import TextKey
from seqtool.data.types import Schema
from seqtool.datasets.files import DataFile, ListingOptions
from seqtool.formats.reader import InPlace, TextOptions
from seqtool.runtime.resources import Resources


class InputOptions(NamedTuple):
    lengths_from: str | None = None
    offsets_from: str | None = None
    extra_columns: tuple[tuple[str, str], ...] = ()  # a name and an .npy file for each
    may_stop_early: bool = False  # a later file that cannot be opened then fails only a run that gets to it
    dtypes: tuple[str, ...] = ()  # TYPE or COL=TYPE
    listing: ListingOptions = ListingOptions()
    # For a run on one file of a larger input: that file's first row in the input, and the input's rows.
    extra_rows: tuple[int, int] | None = None
    # For such a run too: the `common_schema` of all the input's files.
    inferred_schema: pa.Schema | None = None
    scans: Mapping[str, object] = {}  # the `Input.scans` of an earlier opening
    text: TextOptions = TextOptions()
    is_beside_other_formats: bool = False  # for a run on one file of a larger input: as in `DataFile`
    files: Sequence[DataFile] = ()  # the `Input.files` of an earlier opening, in place of the paths
    source_as: str | None = None
    source: str = ""  # for a run on one file of a larger input: the value of that column
    on_listed: Callable[[Sequence[DataFile]], None] | None = None  # hears of the files before any is opened

    @property
    def cuts_from(self) -> str | None:
        return self.offsets_from if self.lengths_from is None else self.lengths_from


class InputSplit(NamedTuple):
    """Consecutive rows of one file, as plain data: any process that opens the same input can read them.

    `input_splits` makes those that are cheap to read, but any `start` and `stop` within the file will do.
    """

    file: int  # its place among the input's files
    path: str
    start: int = 0  # counted in the file
    stop: int | None = None  # None for a stream, whose rows are not known before its end
    rows_before_file: int | None = 0  # in the input; None after a stream


class BadRows(NamedTuple):
    """The lines that --bad-rows skip passes over."""

    lines: int = 0
    share: float = 0.0  # of all the input's rows, good and bad
    first: str | None = None  # a file and a line


class Input(ABC):
    schema: Schema
    rows: int | None  # where known cheaply
    size: int | None  # bytes on disk
    description: str
    files: Sequence[DataFile] = ()  # as listed
    file_names: Sequence[str] = ()  # as origins and input splits have them
    kind = ""  # of the first file, as `Reader.kind`
    is_inferred = False  # of the first file, as `Reader.is_inferred`
    is_untyped = False  # likewise
    stored_schema: pa.Schema | None = None  # of the first file, before any merging
    scans: Mapping[str, object] = {}  # by path: what a pass over a text file found, as plain data
    bad_rows = BadRows()

    @abstractmethod
    def chunks(
        self, names: Sequence[str], resources: Resources, limit: int | None = None
    ) -> Generator[Chunk, None, None]:
        """Yield the named columns of the first `limit` rows, in order, in chunks of the size that `resources` sets.

        No chunk is empty. Where `resources` has an offload, chunks may be larger, and have values on the GPU.
        """

    def make_rereadable(self, resources: Resources) -> None:  # noqa: B027
        """Let `chunks` be called again, for a pre-pass that only the columns' types have shown to be needed."""

    def warnings(self, names: Sequence[str]) -> list[str]:
        """Return what a user should know of how the files, and these columns of them, are understood."""
        return []

    def check_text_keys(self, keys: Iterable[TextKey]) -> None:  # noqa: B027
        """Refuse a key whose numbers or times a stray word has turned into text."""

    def input_splits(self, nbytes: int) -> list[InputSplit]:
        """Divide the rows, in order, into splits of about `nbytes` as stored. A pipe or a compressed stream is one."""
        return [InputSplit(0, self.description, 0, self.rows)]

    def only(self, splits: Sequence[InputSplit]) -> "Input":
        """Return an input of the rows of these splits, in this order. Their origins stay as they were."""
        assert list(splits) == self.input_splits(1), "an input that is not of files is one split"
        return self

    def copying(self, forms: Mapping[str, object]) -> "Input":
        """Return the same input, which passes these columns through undecoded if a file stores them in these forms."""
        return self

    def in_place(self, name: str) -> list[InPlace] | None:
        """Return where a column lies in each file, if all have it as plain values."""
        return None

    def ways(self, names: Sequence[str], resources: Resources, limit: int | None = None) -> dict[str, str]:
        """Describe how `chunks` would read each column, where a format has several ways."""
        return {}
