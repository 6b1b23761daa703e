"""What each format's writer provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Generic, NamedTuple, TypeVar

from seqtool.data.chunk import Chunk
from seqtool.data.types import Schema
from seqtool.formats.commit import Commit
from seqtool.runtime.resources import Resources

Encoded = TypeVar("Encoded")


class Target(NamedTuple):
    """What one writer writes, and where."""

    path: str
    schema: Schema
    compression: str | None = None
    row_group_size: int | None = None
    lengths_out: str | None = None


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

    @abstractmethod
    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None: ...

    @abstractmethod
    def encode(self, chunk: Chunk) -> Callable[[], Encoded]: ...

    def append(self, encoded: Encoded) -> None:
        """Jobs that write at known offsets leave nothing to do here."""

    def finish(self) -> None:
        """Writes what follows from all the chunks."""
