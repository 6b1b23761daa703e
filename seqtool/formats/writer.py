"""What each format's writer provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import ClassVar, Generic, NamedTuple, TypeVar

from seqtool.data.chunk import Chunk
from seqtool.data.types import Schema
from seqtool.errors import DataError
from seqtool.formats import marks
from seqtool.runtime.resources import Resources
from seqtool.storage.commit import Commit

Encoded = TypeVar("Encoded")


class NothingToWrite(DataError):
    """The result is empty, and the format has no empty file that its readers can open."""


class Target(NamedTuple):
    """What one writer writes, and where."""

    path: str
    schema: Schema
    compression: str | None = None
    row_group_size: int | None = None
    lengths_out: str | None = None
    is_format_stated: bool = False  # by --format, and not only by the extension


class SinkCapabilities(NamedTuple):
    """What an output takes besides decoded columns on the host."""

    on_device: Collection[str]  # columns whose values may stay on a GPU
    copied: Mapping[str, object]  # for each column, the form in which it could be copied from the input
    ways: Mapping[str, str]  # how each column is written, where a format has several ways


class EncodeJob(NamedTuple, Generic[Encoded]):
    run: Callable[[], Encoded]
    nbytes: int


class Writer(ABC, Generic[Encoded]):
    """Each chunk goes through `encode` in order, the job from that on any thread, and its result to `append` in order.

    `encode` and `append` run on two threads. A writer that fails, or is dropped, has nothing to clean up.
    """

    kind: ClassVar[str]  # the format's name, for people
    compressions: ClassVar[tuple[str, ...]] = ("none",)
    holds_one_column: ClassVar[bool] = False
    has_row_groups: ClassVar[bool] = False
    takes_lengths_out: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def check(cls, target: Target) -> None:
        """Raises UsageError for what the schema shows to be impossible."""

    @classmethod
    def main_columns(cls, schema: Schema) -> list[str]:
        """A format of one column does not count the document numbers and modes that came with Megatron's tokens."""
        if not cls.holds_one_column:
            return list(schema.types)
        beside = marks.marked(schema, marks.MEGATRON_DOCUMENTS) | marks.marked(schema, marks.MEGATRON_MODES)
        return [name for name in schema.types if name not in beside] or list(schema.types)

    @classmethod
    def capabilities(cls, target: Target) -> SinkCapabilities:
        return SinkCapabilities((), {}, {})

    @abstractmethod
    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None: ...

    @abstractmethod
    def encode(self, chunk: Chunk) -> Callable[[], Encoded]: ...

    def jobs(self, chunk: Chunk | None) -> Iterator[EncodeJob[Encoded]]:
        """A writer that gathers or cuts chunks has any number of jobs for each. None follows the last chunk."""
        if chunk is not None:
            yield EncodeJob(self.encode(chunk), chunk.nbytes)

    def append(self, encoded: Encoded) -> None:
        """Jobs that write at known offsets leave nothing to do here."""

    def finish(self) -> None:
        """Writes what follows from all the chunks."""
