"""Refuses the folders of table formats, where only a log knows which files and rows are still in the table."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence

from seqtool.datasets.folders.search import Search
from seqtool.errors import DataError, RunError
from seqtool.storage.protocol import Tree

# The folders between a table and its files: partitions, buckets, and the prefixes that spread files over a store.
INNER_FOLDER = re.compile(r".+=.*|data|bucket-\d+|_change_data|[0-9A-Za-z]{2}|[01]{4,8}")
DUCKLAKE_FILE = re.compile(r"ducklake-[0-9a-f-]{36}(-delete)?\.parquet")
ICEBERG_METADATA = re.compile(r".*\.metadata\.json(\.gz)?|version-hint\.text")


def check_no_table(search: Search, paths: Sequence[str]) -> None:
    tree = search.tree
    holders = {folder for path in paths for folder in _folders_above(search, path)}
    for folder in search.visited:
        if folder.rstrip("/") in holders or not paths:
            _check(tree, folder)
    inner = tree.real(search.root)
    for outer in tree.ancestors(search.root):
        if not INNER_FOLDER.fullmatch(os.path.basename(inner)):
            break
        # A folder above the input need not be readable.
        with contextlib.suppress(RunError):
            _check(tree, outer)
        inner = outer
    for path in paths:
        if DUCKLAKE_FILE.fullmatch(os.path.basename(path)):
            raise _refusal("a DuckLake table", os.path.dirname(path))


def _folders_above(search: Search, path: str) -> Iterator[str]:
    top = search.root.rstrip("/")
    while len(path) > len(top):
        path = path.rpartition("/")[0].rstrip("/")
        yield path


def _check(tree: Tree, folder: str) -> None:
    if table := _table_at(tree, folder):
        raise _refusal(table, folder or os.curdir)


def _table_at(tree: Tree, folder: str) -> str | None:
    def has(*names: str) -> bool:
        return all(name in entries for name in names)

    def holds(name: str, pattern: str | re.Pattern[str]) -> bool:
        inside = tree.entries(os.path.join(folder, name)) if entries.get(name) else {}
        return any(re.fullmatch(pattern, entry) for entry in inside)

    entries = tree.entries(folder)
    if has("_delta_log"):
        return "a Delta table"
    if any(name.startswith(".hoodie") for name in entries):
        return "a Hudi table"
    if holds("metadata", ICEBERG_METADATA):
        return "an Iceberg table"
    if holds("_versions", r".*\.manifest") or has("_latest.manifest") or has("_versions", "_transactions"):
        return "a Lance table"
    if holds("snapshot", r"snapshot-\d+|LATEST") or holds("schema", r"schema-\d+"):
        return "a Paimon table"
    return None


def _refusal(table: str, folder: str) -> DataError:
    cause = f"this is {table}, whose files may hold rows that were deleted, replaced or never committed"
    hint = "Export it to Parquet with its own reader. Files that you name one by one are read as they are."
    return DataError(cause, hint=hint, path=folder)
