"""The folder of a Spark stream, whose log lists the files that it has committed."""

import os
import re
from collections.abc import Sequence
from urllib.parse import unquote

from seqtool.datasets.folders.search import Search
from seqtool.storage import filesystem
from seqtool.storage.source import reading

LOG = "_spark_metadata"
BATCH = re.compile(r"[0-9]+(\.compact)?")
ENTRY = re.compile(r'"path"\s*:\s*"([^"]+)"')


def committed_only(search: Search, paths: Sequence[str]) -> list[str]:
    """Leave out the files of batches that failed or are still running. Spark writes their rows again."""
    kept = list(paths)
    for folder in search.visited:
        if search.tree.entries(folder).get(LOG):
            # The log has absolute addresses, which a copy of the folder outdates. The names are unique.
            committed, start = _logged_names(search, os.path.join(folder, LOG)), os.path.join(folder, "")
            kept = [path for path in kept if not path.startswith(start) or os.path.basename(path) in committed]
    return kept


def _logged_names(search: Search, log: str) -> set[str]:
    names: set[str] = set()
    for batch in filter(BATCH.fullmatch, search.tree.entries(log)):
        path = os.path.join(log, batch)
        with reading(path):
            text = (filesystem.read_bytes(path) or b"").decode()
        names.update(unquote(os.path.basename(address)) for address in ENTRY.findall(text))
    return names
