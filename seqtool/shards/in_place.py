"""Keeps a folder that is changed in place from getting a chain twice, or two chains in different files.

A record is saved before its result replaces the input, and lists the chains that the file has then been through. A
file is matched with a record by its content, so a copy of the folder is known too.
"""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from seqtool.datasets.files import RECORDS
from seqtool.errors import RunError, UsageError
from seqtool.shards.fingerprint import Fingerprint
from seqtool.shards.layout import Folder, Shard, with_tokens
from seqtool.shards.records import OutputRecord, Record, content_of, load, measure_input
from seqtool.storage.output_file import OutputFile
from seqtool.storage.source import reading


def with_histories(folder: Folder, shards: Sequence[Shard], records: Mapping[str, Record]) -> list[Shard]:
    """Return the shards, each of those in place with its present stamp and the chains that it has been through."""
    if not any(shard.is_in_place for shard in shards):
        return list(shards)
    writers: dict[str, list[Record]] = {}
    for record in records.values():
        for file in record.outputs:
            writers.setdefault(file.path, []).append(record)

    by_stamp = {f"{file.bytes}-{file.stamp}": file for record in records.values() for file in record.outputs}
    other_folders = _OtherFolders(folder)

    def with_history(shard: Shard) -> Shard:
        name, stamp = shard.stem + shard.extension, measure_input(shard)[1]
        other_folders.refuse_recorded(shard)
        histories = [_history(folder, shard, stamp, record) for record in writers.get(name, [])]
        history = max(histories, key=len, default=())
        renamed = by_stamp.get(stamp.partition(" ")[0])
        if not history and renamed is not None and renamed.path != name:
            cause = f"it is an earlier run's result, which is recorded as {renamed.path}"
            hint = f"Give it that name again, or remove {folder.root}{RECORDS} to start afresh."
            raise UsageError(cause, hint=hint, path=shard.path)
        return shard._replace(stamp=stamp, history=history)

    return [with_history(shard) if shard.is_in_place else shard for shard in shards]


class _OtherFolders:
    """Finds the records that runs on a folder above or below this one keep of its files."""

    def __init__(self, folder: Folder) -> None:
        self._root = Path(folder.root).resolve()
        self._has_records = functools.cache(lambda place: (place / RECORDS).is_dir())

    def refuse_recorded(self, shard: Shard) -> None:
        path = Path(shard.path).resolve()
        if self._root not in path.parents:
            cause = f"it is a link to {path}, which a run on that file's own folder would take for unchanged"
            raise UsageError(cause, hint="Write to another folder, or run on the files themselves.", path=shard.path)
        for place in path.parents:
            if place != self._root and self._has_records(place):
                record = load(Folder(f"{place}/", ""), str(path.relative_to(place)))
                if record is not None and record.error is None:
                    cause = f"an earlier run on {place}/ wrote it, and keeps track of it there"
                    hint = f"Run on that folder, or remove {place / RECORDS} to start afresh."
                    raise UsageError(cause, hint=hint, path=shard.path)


def has_had(shard: Shard, chain: Fingerprint) -> bool:
    return any(earlier.chain == chain.chain for earlier in shard.history)


def check_histories(
    folder: Folder, shards: Sequence[Shard], own: Sequence[Shard], chain: Fingerprint, resume: bool
) -> None:
    """Refuse unless every file ends up with the same chains behind it, and with this one's steps once."""
    afresh = f"remove {folder.root}{RECORDS}, which is all that remembers the earlier run"
    for shard in own:
        if has_had(shard, chain) and not resume:
            hint = f"Add --resume to change only the other files. To apply it twice, {afresh}."
            raise UsageError("this chain has already changed the file's rows", hint=hint, path=shard.path)
        if not has_had(shard, chain) and any(chain.has_same_steps(earlier) for earlier in shard.history):
            hint = f"Repeat that command with --resume. To apply them twice, {afresh}."
            cause = "these steps have already changed the file's rows, with other run options or in other words"
            raise UsageError(cause, hint=hint, path=shard.path)

    endings: dict[tuple[str, ...], Shard] = {}
    for shard in shards:
        if shard.is_in_place:
            chains = [earlier.chain for earlier in shard.history]
            endings.setdefault(tuple(chains if has_had(shard, chain) else [*chains, chain.chain]), shard)
    if len(endings) > 1:
        behind, *_, ahead = (endings[chains] for chains in sorted(endings, key=len))
        cause = f"another chain has already changed {ahead.path} in place, and not {behind.path}"
        hint = (
            "Finish that command with --resume, or move the files that it left to another folder and run on them "
            f"there. If the files are alike all the same, {afresh}."
        )
        raise UsageError(cause, hint=hint)


def record_of_result(
    folder: Folder, shard: Shard, record: Record, chain: Fingerprint, files: Sequence[OutputFile]
) -> Record:
    """Return the record for staged files that are about to replace the shard's input."""
    if measure_input(shard)[1] != shard.stamp:
        raise RunError("it was changed during the run, perhaps by another run", hint="Run it again with --resume.")
    outputs = [OutputRecord(file.path.removeprefix(folder.root), *file.stamp()) for file in files]
    record = record._replace(outputs=outputs, applied=[list(entry) for entry in (*shard.history, chain)])
    if content_of(_result_stamp(record, shard)) != content_of(shard.stamp):
        return record
    digest = hashlib.sha256()
    for block in files[0].blocks():
        digest.update(block)
    return record._replace(digest=digest.hexdigest())


def _result_stamp(record: Record, shard: Shard) -> str:
    """Return the stamp that the shard's input has once the record's outputs have replaced it."""
    stamps = {file.path: f"{file.bytes}-{file.stamp}" for file in record.outputs}
    name = shard.stem + shard.extension
    return " ".join(stamps.get(path, "") for path in with_tokens(name))


def _history(folder: Folder, shard: Shard, stamp: str, record: Record) -> tuple[Fingerprint, ...]:
    """Return the chains that the file has been through, as far as this record tells."""
    applied = tuple(Fingerprint(*entry) for entry in record.applied) or (Fingerprint(record.chain, ""),)
    result = _result_stamp(record, shard)
    is_result, is_input = (content_of(stamp) == content_of(other) for other in (result, record.input_stamp))
    if is_result and is_input and stamp != result:
        # The chain changed neither the size nor the ends.
        is_result = stamp != record.input_stamp and _has_digest(folder, shard, record)
    return applied if is_result else applied[:-1] if is_input else ()


def _has_digest(folder: Folder, shard: Shard, record: Record) -> bool:
    if not record.digest:
        cause = "its time has changed, so it could be an earlier run's input or that run's result"
        hint = f"Write to another folder. If it is unchanged input, remove {folder.root}{RECORDS}."
        raise UsageError(cause, hint=hint, path=shard.path)
    with reading(path := folder.root + record.outputs[0].path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == record.digest
