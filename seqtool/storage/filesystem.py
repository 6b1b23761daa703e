"""Finds the file system of a path, and asks it single questions."""

from seqtool.storage.addresses import is_remote
from seqtool.storage.local import Disk
from seqtool.storage.protocol import FileSystem
from seqtool.storage.source import Pipe, Source


def of(path: str) -> FileSystem:
    """Return a fresh view of the file system that holds the path."""
    if is_remote(path):
        from seqtool.storage.s3.bucket import Bucket

        return Bucket(path)
    return Disk()


def open_source(path: str) -> Source | Pipe:
    return of(path).open(path)


def is_file(path: str) -> bool:
    return of(path).is_file(path)


def read_bytes(path: str, size: int | None = None) -> bytes | None:
    return of(path).read(path, size)


def real(path: str) -> str:
    return of(path).real(path)


def absolute(path: str) -> str:
    return of(path).absolute(path)


def stamp(path: str) -> tuple[int, str] | None:
    return of(path).stamp(path)


def remove(path: str) -> None:
    of(path).remove(path)
