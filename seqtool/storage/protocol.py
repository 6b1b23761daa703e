"""What seqtool asks of a file system. `local.py` and `s3/bucket.py` answer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from seqtool.storage.source import Pipe, Source

# The names in a folder, each with whether it is a folder itself.
Entries = dict[str, bool]


class Tree(ABC):
    """The questions that list a dataset. An instance lists each folder once, and does not see later changes."""

    @abstractmethod
    def entries(self, folder: str) -> Entries:
        """List a folder. A missing one is empty."""

    @abstractmethod
    def exists(self, path: str) -> bool:
        """Return whether there is a file or a folder at the path."""

    @abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def read(self, path: str, size: int | None = None) -> bytes | None:
        """Return a file's first `size` bytes, or all of them. Return None where there is no such file."""

    @abstractmethod
    def real(self, path: str) -> str:
        """Spell a path the one way that it shares with its aliases."""

    @abstractmethod
    def ancestors(self, folder: str) -> Iterator[str]:
        """Yield the real paths of the folders above this one, the nearest first."""


class FileSystem(Tree):
    """A tree whose files can be opened and removed. They are written through a `Commit`."""

    @abstractmethod
    def open(self, path: str) -> Source | Pipe:
        """Open an input. Raise UsageError if it is missing."""

    @abstractmethod
    def is_file(self, path: str) -> bool: ...

    @abstractmethod
    def absolute(self, path: str) -> str:
        """Spell a path so that it means the same from any working folder. Links stay."""

    @abstractmethod
    def stamp(self, path: str) -> tuple[int, str] | None:
        """Return the size, and a cheap text that changes when the file does. Return None for a missing file."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file if it is there, so that it stays gone after a power cut."""
