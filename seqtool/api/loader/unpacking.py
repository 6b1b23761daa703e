"""Opens a loader's source: in place where its values lie in plain arrays, and otherwise unpacked into the cache."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.api.loader.cache import Cache, Entry, Scratch
from seqtool.api.loader.columns import BufferWriter, check_storable, values_name
from seqtool.api.loader.rows import FILE_ROWS, StoredRows, spelled_schema
from seqtool.api.tables import MemoryInput
from seqtool.data.chunk import Chunk
from seqtool.data.column import offsets_of
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import Schema
from seqtool.datasets.files import DataFile, ListingOptions
from seqtool.datasets.inputs import Input
from seqtool.datasets.listing import data_files
from seqtool.engine.context import ShardContext
from seqtool.engine.executor import final_plan
from seqtool.engine.runner import Runner
from seqtool.engine.warning import warn
from seqtool.errors import UsageError, unknown_column
from seqtool.formats.reader import InPlace
from seqtool.options.run import MERGE_REFUSAL, SPLIT, RunOptions
from seqtool.plan.plan import Plan, make_plan
from seqtool.plan.planner import Planner, split_names
from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote, resolved
from seqtool.storage.source import Source, changed, reading
from seqtool.verbs.base import Verb

Opener = Callable[[Runner], contextlib.AbstractContextManager[Input]]


def open_rows(
    source: Sequence[str] | pa.Table, options: RunOptions, folder: str | None, collate: Sequence[Verb]
) -> tuple[StoredRows, Cache | Scratch]:
    """Return the source's rows, and where to keep what is worked out from them."""
    cache: Cache | Scratch = Scratch(folder)
    if hasattr(source, "__arrow_c_stream__"):
        table = MemoryInput.of_stream(source)
        entry = cache.entry("rows", _Unpacking(lambda _: contextlib.nullcontext(table), options, collate).facts)
        return _checked_rows(entry, cache, collate), cache
    files = data_files(source, ListingOptions.of(options))
    unpacking = _Unpacking(lambda runner: runner.open((), source, ShardContext(files=files)), options, collate)
    needed = _needed_files(files, options)
    if not all(
        is_remote(path) or (path != "-" and (os.path.isfile(path) or not os.path.exists(path))) for path in needed
    ):
        return _checked_rows(cache.entry("rows", unpacking.facts), cache, collate), cache

    versions = _versions(needed)

    def require_unchanged() -> None:
        for path, before, now in zip(needed, versions, _versions(needed), strict=True):
            if before != now:
                raise changed(path)

    def build(writer: BufferWriter) -> dict[str, Any]:
        facts = unpacking.facts(writer)
        require_unchanged()
        return facts

    paths = [resolved(path) for path in source]
    # Options that change no value need no cache of their own.
    meaning = dataclasses.replace(options, memory=None, spill_dir=None, threads=None, chunk_rows=None).words()
    labels = [
        [dict(file.partition), file.split and file.split.name, options.source_as and file.source] for file in files
    ]
    cache = Cache(folder, paths, [list(map(filesystem.absolute, paths)), meaning], [versions, labels])
    # Opening these is quick, and often shows that no cache is needed.
    is_plain = all(path.endswith(".npy") for path in needed) and len(needed) == len(files) and options.npy_as != "row"
    facts = unpacking.facts(None) if is_plain else {}
    entry = Entry(facts, {}) if facts else cache.entry("rows", build)
    rows = _checked_rows(entry, cache, collate)
    if entry.facts["in_place"]:
        require_unchanged()
    return rows, cache


def _checked_rows(entry: Entry, cache: Cache | Scratch, collate: Sequence[Verb]) -> StoredRows:
    rows = StoredRows(entry, cache)
    _check_collate(collate, rows.schema, entry.facts["kept_later"], entry.facts["columns"])
    warn(entry.facts["warnings"])
    return rows


def _check_collate(collate: Sequence[Verb], schema: Schema, kept_later: Sequence[str], known: Sequence[str]) -> None:
    """Plan the chain, which must make the columns of `keep` that the source lacks."""
    plan = make_plan(collate, schema, RunOptions())
    made = plan.schema.types
    for name in () if plan.is_partial else kept_later:
        if name not in made:
            raise unknown_column(name, dict.fromkeys([*known, *made]))


def _needed_files(files: Sequence[DataFile], options: RunOptions) -> list[str]:
    """Return the paths of all that the rows are read from."""
    paths = [file.path for file in files] + [resolved(entry.partition("=")[2]) for entry in options.with_]
    maybe = [file.lengths or options.lengths_from or options.offsets_from for file in files]
    for extension, other in ((".idx", ".bin"), (".bin", ".idx")):
        maybe += [file.path.removesuffix(extension) + other for file in files if file.path.endswith(extension)]
    return paths + [path for path in dict.fromkeys(map(resolved, filter(None, maybe))) if filesystem.is_file(path)]


def _versions(paths: Iterable[str]) -> list[object]:
    versions: list[object] = []
    for path in paths:
        with reading(path):
            source = filesystem.open_source(path)
        assert isinstance(source, Source), "pipes have no cache"
        versions.append([filesystem.absolute(path), repr(source.version)])
    return versions


@dataclasses.dataclass
class _Unpacking:
    open: Opener
    options: RunOptions
    collate: Sequence[Verb]

    def facts(self, writer: BufferWriter | None) -> dict[str, Any]:
        """Write the buffers, and return the facts of `StoredRows`. Without a writer, return none if it needs one."""
        with Runner(self.options) as runner, self.open(runner) as source:
            plan, kept_later = self._plan(runner, source)
            types = plan.schema.types
            found = {name: None if plan.stages else source.in_place(name) for name in types}
            in_place = {name: parts for name, parts in found.items() if parts}
            unpacked = [name for name in types if name not in in_place]
            ragged = [name for name, parts in in_place.items() if parts[0].lengths is not None]
            if writer is None and (unpacked or ragged):
                return {}
            numbers = {name: number for number, name in enumerate(types)}
            rows, files = _files_of(next(iter(in_place.values()), []))
            if writer is not None:
                for name in ragged:
                    _write_offsets(writer, str(numbers[name]), in_place[name])
                if unpacked:
                    pipeline = plan.main if plan.stages else plan.main._replace(reads=list(unpacked))
                    drops_rows = any(stage.changes_rows for stage in plan.stages)
                    with runner.results(pipeline, source, ShardContext()) as chunks:
                        rows, files = _write(writer, chunks, {name: numbers[name] for name in unpacked}, drops_rows)
            extents = {
                values_name(numbers[name], types[name]): [[os.path.abspath(part.path), *part[1:3]] for part in parts]
                for name, parts in in_place.items()
            }
            return {
                "rows": rows,
                "schema": spelled_schema(plan.schema),
                "files": files,
                "in_place": extents,
                "columns": list(source.schema.types),
                "kept_later": kept_later,
                "warnings": source.warnings(plan.reads) + plan.warnings + _losses(source, rows),
            }

    def _plan(self, runner: Runner, source: Input) -> tuple[Plan, list[str]]:
        """Plan the reading. Also return the names in `keep` that are not the source's."""
        schema = source.schema
        names = split_names(self.options.keep, schema.types)
        if SPLIT not in names and not self.options.drops_split:
            _refuse_splits(schema)
        later = [name for name in names if not _is_column(name, schema)]
        own = [name for name in names if name not in later]
        options = dataclasses.replace(self.options, keep=own, output_cells="arrays where even")
        plan = final_plan(
            lambda facts: make_plan((), schema, options, facts),
            lambda prepass: runner.aggregate(prepass, source, ShardContext()),
        )
        _check_collate(self.collate, plan.schema, later, list(schema.types))
        for name, kind in plan.schema.types.items():
            check_storable(name, kind.arrow)
        return plan, later


def _refuse_splits(schema: Schema) -> None:
    """Refuse a folder of splits. A training loop would not notice the column that tells its test rows apart."""
    field = schema.untouched.get(SPLIT)
    if field is not None and (refusal := (field.metadata or {}).get(MERGE_REFUSAL)):
        cause, _, hint = refusal.decode(errors="surrogateescape").partition("\0")
        raise UsageError(cause, hint=f"{hint}\nOr name {SPLIT} in keep=, or merge them with drop={SPLIT!r}.")


def _is_column(name: str, schema: Schema) -> bool:
    try:
        Planner(schema, {}).names([name])
    except UsageError:
        return False
    return True


def _losses(source: Input, rows: int) -> list[str]:
    bad, dropped = source.bad_rows, (source.rows or rows) - rows
    passed_over = [f"bad rows were passed over: {bad.lines:,} in all, from {bad.first} on"] if bad.lines else []
    return passed_over + ([f"null rows were dropped: {dropped:,} of {source.rows:,}"] if dropped else [])


def _files_of(parts: Sequence[InPlace]) -> tuple[int, list[tuple[int, str | None]]]:
    firsts = offsets_of(np.array([part.rows for part in parts], np.int64)).tolist()
    return firsts[-1], [(first, part.path) for first, part in zip(firsts, parts, strict=False) if part.rows]


def _write_offsets(writer: BufferWriter, path: str, parts: Sequence[InPlace]) -> None:
    for part in parts:
        assert part.lengths is not None, "files of one ragged type all have lengths"
        with reading(part.path):
            for lengths in part.lengths.blocks():
                writer.append_offsets(path, offsets_of(lengths))


def _write(
    writer: BufferWriter, chunks: Iterable[Chunk], numbers: dict[str, int], drops_rows: bool
) -> tuple[int, list[tuple[int, str | None]]]:
    rows, last_row = 0, -1
    files: list[tuple[int, str | None]] = []
    for chunk in chunks:
        origin = chunk.origin
        # A file may be named twice.
        if not files or files[-1][1] != origin.path or origin.file_row(0) <= last_row:
            files.append((rows, origin.path))
        for name, number in numbers.items():
            writer.append_array(str(number), as_arrow(chunk.columns[name]))
        if drops_rows:
            picked = np.arange(chunk.rows) if origin.picked is None else origin.picked
            writer.append(FILE_ROWS, np.add(picked, origin.first_row, dtype=np.int64))
        rows, last_row = rows + chunk.rows, origin.file_row(chunk.rows - 1)
    return rows, files
