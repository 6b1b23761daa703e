"""Applies the rules to what a folder or a glob has found."""

from collections.abc import Sequence

from seqtool.datasets.folders import completeness, doubts, lengths, own_runs, unfinished
from seqtool.datasets.folders.search import Search
from seqtool.datasets.folders.splits import splits_of
from seqtool.datasets.partitions import FolderSplit


def lengths_files(runs: Sequence[own_runs.RecordedRun], paths: Sequence[str], name: str | None) -> dict[str, str]:
    """Map each file of flat values to its own lengths, by the records of the runs and by `STEM.NAME`."""
    found = set(paths)
    candidates = {path: lengths.lengths_beside(path, name or lengths.USUAL_NAME) for path in paths}
    pairs = {path: beside for path, beside in candidates.items() if beside and beside in found}
    for run in runs:
        pairs |= {path: beside for path, beside in own_runs.recorded_lengths(run).items() if path in found}
    return pairs


def check_dataset(
    search: Search, runs: Sequence[own_runs.RecordedRun], paths: Sequence[str], is_merged: bool
) -> dict[str, FolderSplit]:
    """Refuse files that are not the whole of one dataset, and return the splits of those that have one.

    `is_merged` says that their rows are read as one table. A glob is a choice of files, so only the folders that it
    matches have to be whole.
    """
    kept = set(paths)
    recorded = {path for run in runs for shard in run.shards for path in shard.outputs}
    whole = {folder: [path for path in found if path in kept] for folder, found in search.whole.items()}
    unfinished.check_no_unfinished_set(search, paths)
    own_runs.check_not_nested(search, runs, paths)
    for folder, own in whole.items():
        for run in runs:
            own_runs.check_finished(search, run, folder, own)
        completeness.check_committed(search, folder, own)
        completeness.check_numbered(search, folder, own)
    for run in runs:
        own_runs.check_one_column(run, paths)
    lengths.check_no_lengths([path for path in paths if path not in recorded])
    doubts.check_no_doubt(search.tree, paths)
    splits: dict[str, FolderSplit] = {}
    for folder, own in whole.items():
        doubts.check_no_spare_folder(folder, own)
        if is_merged:
            splits |= splits_of(search, folder, own)
            lengths.check_no_columns(folder, [path for path in own if path not in recorded])
    return splits
