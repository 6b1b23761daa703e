"""Refuses the parts or splits of an output whose run was killed while it replaced them."""

import os
from collections.abc import Sequence

from seqtool.datasets.folders.search import Search
from seqtool.errors import DataError
from seqtool.storage.unfinished import MARKERS, markers_in


def check_no_unfinished_set(search: Search, paths: Sequence[str]) -> None:
    """Refuse a folder that lacks a marked file or holds one, and a glob that matches one."""
    tree = search.tree
    roots = [tree.real(folder) for folder in search.visited if MARKERS in tree.entries(folder)]
    roots += [folder for folder in tree.ancestors(search.root) if tree.exists(os.path.join(folder, MARKERS))]
    if not roots:
        return
    found = set(map(tree.real, paths))
    whole = tuple(os.path.join(tree.real(folder), "") for folder in search.whole)
    for root in roots:
        for listed in markers_in(root).values():
            for path in map(tree.real, listed):
                if path in found or (path.startswith(whole) and not search.is_excluded(path)):
                    cause = "a run was killed while it replaced these files, or is replacing them now"
                    hint = f"Run it again. To read what is there, remove {os.path.join(root, MARKERS)}."
                    raise DataError(cause, hint=hint, path=path)
