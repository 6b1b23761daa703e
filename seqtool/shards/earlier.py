"""Sorts out what an output folder holds already, so that `_SUCCESS` never stands over the shards of two chains."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from seqtool.datasets.files import RECORDS
from seqtool.datasets.folders.dataset import files_below
from seqtool.errors import UsageError
from seqtool.shards import claim
from seqtool.shards.job import FolderJob
from seqtool.shards.layout import Places, Shard, is_among, unnumbered
from seqtool.shards.records import Record, content_of, has_content, measure_input, source_of
from seqtool.storage import filesystem


class Earlier(NamedTuple):
    """What the folder holds beside this run's shards. Paths are below the folder."""

    staying: list[Record]  # the same chain's finished shards of other inputs
    obsolete: list[Record]  # records of other inputs that go when the folder is closed
    pruned: list[str]  # files that go then
    foreign: list[str]  # data files that seqtool did not write, which are left alone


def sort_out(
    job: FolderJob,
    shards: Sequence[Shard],
    outputs: Mapping[str, Sequence[str]],
    records: Mapping[str, Record],
    spans_files: bool,
) -> Earlier:
    """Refuse if earlier shards would be mixed with this run's or lost to them, unless --prune removes them.

    `outputs` has the files that this run writes for each input, and `records` all the folder's records by input.
    """
    present = [file.relative for file in files_below(job.folder.root)]
    _refuse_inputs_beside_outputs(job, shards, present)
    by_input = {shard.relative: shard for shard in shards}
    own = {path for paths in outputs.values() for path in paths}
    unfinished = claim.unfinished_outputs(job.folder) - own
    is_in_place = any(shard.is_in_place for shard in shards)
    staying, obsolete, pruned = [], [], []
    for record in records.values():
        shard = by_input.get(record.input)
        if shard is None:
            left = [file for file in record.outputs if file.path not in own]
        else:
            _refuse_another_source(job, shard, record)
            # A shard replaces its own earlier parts.
            families = {unnumbered(shard, path) for path in outputs[shard.relative]}
            left = [file for file in record.outputs if unnumbered(shard, file.path) not in families]
        files = [file.path for file in left if has_content(job.folder, file)]
        is_whole = bool(files) and len(files) == len(record.outputs) and record.error is None
        is_finished = shard is None and is_whole and not any(is_among(path, unfinished) for path in files)
        if is_finished and record.chain == job.chain.chain and not job.options.prune:
            staying.append(record)
            continue
        if shard is None:
            if not is_in_place:
                _refuse_another_input(job, record, own)
            obsolete.append(record)
        if files:
            whose = "another chain" if record.chain != job.chain.chain else "a run that did not finish"
            _require_prune(job, files[0], f"which {whose} wrote", is_only_copy=is_in_place or bool(record.applied))
            pruned += files

    unclaimed = [path for path in present if not is_among(path, own)]
    recorded = {file.path for record in records.values() for file in record.outputs}
    abandoned = [path for path in unclaimed if path not in recorded and is_among(path, unfinished)]
    if abandoned:
        _require_prune(job, abandoned[0], "which a run that did not finish wrote", is_only_copy=is_in_place)
    gone = {record.input for record in obsolete}
    kept = {file.path for record in records.values() if record.input not in gone for file in record.outputs}
    accounted = kept | {*pruned, *abandoned}
    foreign = [path for path in unclaimed if path not in accounted]
    _refuse_joining(job, shards, staying, spans_files)
    return Earlier(staying, obsolete, pruned + abandoned, foreign)


def _refuse_joining(job: FolderJob, shards: Sequence[Shard], staying: Sequence[Record], spans_files: bool) -> None:
    """Refuse to keep the same chain's shards of other inputs where they do not go with this run's."""
    if not staying:
        return
    root = job.folder.root
    if spans_files:
        cause = f"a step looks at all files, and would not see {staying[0].input}, whose shard the folder holds"
        hint = job.or_per_file("Name all the inputs, or add --prune to remove the others' shards")
        raise UsageError(cause, hint=hint, path=root)
    by_source = {source_of(shard): shard for shard in shards}
    gone = [record for record in staying if record.source and not filesystem.is_file(record.source)]
    # A rename keeps the file's time.
    by_stamp = {measure_input(shard)[1]: shard for shard in shards} if gone else {}
    twins = [(record, by_source.get(record.source)) for record in staying]
    for record, shard in twins + [(record, by_stamp.get(record.input_stamp)) for record in gone]:
        if shard is not None:
            output = root + record.outputs[0].path
            cause = f"its rows are in {output} already, and would be written again under another name"
            raise UsageError(cause, hint=f"Remove {output}, or add --prune.", path=shard.path)


def _require_prune(job: FolderJob, path: str, whose: str, is_only_copy: bool) -> None:
    root = job.folder.root
    cause = f"the folder also holds {path}, {whose}, and this run would not replace it"
    if is_only_copy:
        hint = f"Shards in place are never pruned. Write to another folder, or remove {root}{RECORDS}."
        raise UsageError(cause, hint=hint, path=root)
    if not job.options.prune:
        raise UsageError(cause, hint="Add --prune to remove such shards, or write to another folder.", path=root)


def _refuse_inputs_beside_outputs(job: FolderJob, shards: Sequence[Shard], present: Sequence[str]) -> None:
    """Refuse an input that would stay in the output folder, whose reader would then get its rows twice."""
    places = Places()
    inside = {places.of_name(job.folder.root + path) for path in present}
    for shard in shards:
        if not shard.is_in_place and places.of_name(shard.path) in inside:
            cause = (
                "it lies in the output folder, and its output would not replace it, so its rows would be there twice"
            )
            raise UsageError(cause, hint="Write to another folder.", path=shard.path)


def _refuse_another_source(job: FolderJob, shard: Shard, record: Record) -> None:
    """Refuse to let a new input overwrite the shard of an earlier one that had the same name in another folder."""
    is_comparable = record.source and record.error is None and record.chain == job.chain.chain
    if job.options.prune or shard.is_in_place or not is_comparable or record.source == source_of(shard):
        return
    is_moved = content_of(record.input_stamp) == content_of(measure_input(shard)[1])
    if not is_moved and any(has_content(job.folder, file) for file in record.outputs):
        raise _overwrites(job, shard.path, record)


def _refuse_another_input(job: FolderJob, record: Record, own: Collection[str]) -> None:
    """Refuse to let a new input overwrite the shard of one with another extension."""
    if job.options.prune or record.chain != job.chain.chain:
        return
    for file in record.outputs:
        if file.path in own and has_content(job.folder, file):
            raise _overwrites(job, None, record)


def _overwrites(job: FolderJob, path: str | None, record: Record) -> UsageError:
    output = os.path.join(job.folder.root, record.outputs[0].path)
    cause = f"this run would overwrite {output}, which was made from {record.source or record.input}"
    hint = (
        "To keep both, name a folder or a quoted glob above both inputs. To keep only this run's shards, add --prune."
    )
    return UsageError(cause, hint=hint, path=path)
