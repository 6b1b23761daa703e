"""Opens each file of an input, and finds the one schema that they have together.

What only several files, a pandas index, categories or partitions need is imported where they are met.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from seqtool.data.arrow_nesting import leaf_types
from seqtool.data.from_arrow import column_type
from seqtool.data.limits import nesting_excess, type_excess
from seqtool.data.types import Schema
from seqtool.datasets.files import DataFile, Partition, exclude_option
from seqtool.datasets.inputs import InputOptions
from seqtool.errors import DataError, UsageError
from seqtool.formats.detect import open_reader
from seqtool.formats.reader import LEAVE_OUT, Opening, Reader
from seqtool.options.run import SPLIT
from seqtool.runtime.resources import Resources
from seqtool.storage.source import reading

if TYPE_CHECKING:
    from seqtool.datasets.pandas_index import IndexColumn, RangeIndex
    from seqtool.datasets.source_types import Parts

COMPRESSED_JSON = re.compile(r"(?i)\.(jsonl?|ndjson)\.(gz|zstd?|lz4|bz2)\Z")
# A decompressor's window and buffers, at the usual levels.
CODEC_BYTES = 8 << 20


class OpenFile(NamedTuple):
    """A reader, with the columns that are not among its file's values."""

    reader: Reader
    partition: Partition
    index_column: "IndexColumn | None"

    @property
    def schema(self) -> pa.Schema:
        return self.reader.schema if self.index_column is None else self.index_column.added_to(self.reader.schema)


def open_files(
    files: Sequence[DataFile], options: InputOptions, opening: Opening
) -> tuple[list[OpenFile], DataError | None]:
    """Open the files in order. For a run that may stop early, return the error of a later one, with those before it."""
    readers: list[Reader] = []
    indexes: list[RangeIndex | None] = []
    unopened = None
    with contextlib.closing(_readers(files, options, opening)) as opened:
        for file in files:
            try:
                reader = next(opened)
            except DataError as error:
                if not file.is_named and len(files) > 1:
                    error.hint = f"{error.hint or ''}\nIf it is no data, add {exclude_option(file.path)}".lstrip()
                if not (options.may_stop_early and readers):
                    raise
                unopened = error
                break
            # pyarrow decodes a field's name only when asked, and a damaged one should name its file.
            with reading(reader.name):
                indexes.append(_settle_schema(reader, readers[-1] if readers else None))
            readers.append(reader)
    columns: list[IndexColumn | None] = [None] * len(readers)
    if any(indexes):
        from seqtool.datasets.pandas_index import index_columns

        columns = index_columns(readers, indexes, options.extra_rows[0] if options.extra_rows else 0)
    partitions = ({**file.partition, SPLIT: file.split.name} if file.split else file.partition for file in files)
    return list(map(OpenFile, readers, partitions, columns)), unopened


def _readers(files: Sequence[DataFile], options: InputOptions, opening: Opening) -> Generator[Reader, None, None]:
    """Yield each file's reader. Compressed JSON is scanned several files at once, as threads cannot share one."""

    def open_file(file: DataFile) -> Reader:
        own = opening._replace(
            is_beside_other_formats=file.is_beside_other_formats or options.is_beside_other_formats,
            file_is_row=options.listing.npy_as == "row",
        )
        return open_reader(file.path, _with_cuts(own, file, options, len(files)))

    resources = opening.resources
    if resources is None or sum(bool(COMPRESSED_JSON.search(file.path)) for file in files) < 2:
        return (open_file(file) for file in files)

    def open_alone(file: DataFile) -> Reader:
        with resources.on_this_thread():
            return open_file(file)

    return resources.map(open_alone, files, lambda _: resources.chunk_bytes + CODEC_BYTES)


def _with_cuts(opening: Opening, file: DataFile, options: InputOptions, count: int) -> Opening:
    if (where := file.lengths or options.cuts_from) is None:
        return opening
    from seqtool.formats.arrays.row_cuts import RowCuts

    are_offsets = options.lengths_from is None and options.offsets_from is not None
    return opening._replace(cuts=RowCuts(where, are_offsets, must_be_key=count > 1 and file.lengths is None))


def _settle_schema(reader: Reader, previous: Reader | None) -> "RangeIndex | None":
    """Bring the reader's schema to the form in which it is merged. Return the file's pandas range index."""
    index = None
    if _is_from_pandas(reader):
        from seqtool.datasets.pandas_index import range_index

        index = range_index(reader)
    if previous is not None:
        from seqtool.datasets.merging import is_same_schema

        if is_same_schema(reader.schema, previous.schema):
            # Thousands of shards then share one schema, whose metadata can be large.
            if index is None or _is_from_pandas(previous):
                reader.schema = previous.schema
            return index
    _set_aside_excess(reader)
    if index is None and _is_from_pandas(reader):
        from seqtool.datasets.pandas_index import without_range

        reader.schema = without_range(reader.schema)
    return index


def _is_from_pandas(reader: Reader) -> bool:
    return b"pandas" in (reader.schema.metadata or {})


def _set_aside_excess(reader: Reader) -> None:
    """Make a fault of each column whose type is past the limits, so that nothing else has to look into it."""
    for index, field in enumerate(reader.schema):
        name = field.name  # pyarrow decodes it only now, where a damaged one still names its file
        if cause := nesting_excess(field.type) or type_excess(column_type(field.type)):
            fault = DataError(cause, hint=f"{LEAVE_OUT}.", path=reader.name, column=name)
            reader.faults = {**reader.faults, name: fault}
            reader.schema = reader.schema.set(index, pa.field(name, pa.null()))


def input_schema(
    opened: Sequence[OpenFile], files: Sequence[DataFile], shared: pa.Schema | None, resources: Resources | None
) -> tuple[Schema, dict[str, DataError]]:
    """Return the columns of the files and of their partitions, and why some of them cannot be read."""
    readers = [file.reader for file in opened]
    if shared is None and len(opened) == len(files) and all(map(_is_empty_text, readers)):
        cause = "the file is empty" if len(files) == 1 else "this file is empty, and so is every other"
        raise DataError(cause, path=readers[0].name)
    if sum(reader.kind == "Megatron" for reader in readers) > 1:
        from seqtool.formats.arrays.megatron import align

        align(readers)
    schema, faults = _stored_schema(opened, shared)
    _check_related(readers, files)
    if special := _special_columns(readers):
        from seqtool.datasets.source_types import keep_source_types

        faults = keep_source_types(schema, special, resources) | faults
    if faults and faults.keys() == schema.types.keys():
        raise next(iter(faults.values()))
    if any(file.partition or file.split for file in files):
        from seqtool.datasets.partitions import with_partitions

        schema = with_partitions(schema, files)
    return schema, faults


def _stored_schema(opened: Sequence[OpenFile], shared: pa.Schema | None) -> tuple[Schema, dict[str, DataError]]:
    """Return the files' merged schema and its faults. One file whose columns all differ in name needs no merging."""
    first = opened[0].schema
    fields = {field.name: field for field in first}
    if len(opened) == 1 and shared is None and len(fields) == len(first):
        types = {name: column_type(field.type) for name, field in fields.items()}
        return Schema(types, first.metadata or {}, fields), dict(opened[0].reader.faults)
    from seqtool.datasets.merging import FileSchema, merged_schema

    each = [
        FileSchema(file.reader.name, file.schema, file.reader.is_inferred, file.reader.is_untyped, file.reader.faults)
        for file in opened
    ]
    return merged_schema(each, shared)


def _special_columns(readers: Sequence[Reader]) -> "dict[str, Parts]":
    """Return each file's field, for the columns with metadata, a dictionary or an extension type in any file."""
    # Equal schemas are one object, however many files there are.
    schemas = {id(reader.schema): reader.schema for reader in readers}
    names = {field.name for schema in schemas.values() for field in schema if _is_special(field)}
    fields = {key: {field.name: field for field in schema if field.name in names} for key, schema in schemas.items()}
    found: dict[str, Parts] = {}
    for reader in readers:
        for name, field in fields[id(reader.schema)].items():
            if not pa.types.is_null(field.type):
                found.setdefault(name, []).append((reader, field))
    return found


def _is_special(field: pa.Field) -> bool:
    kinds = (pa.DictionaryType, pa.BaseExtensionType)
    return bool(field.metadata) or any(isinstance(leaf, kinds) for _, leaf in leaf_types(field.type))


def _check_related(readers: Sequence[Reader], files: Sequence[DataFile]) -> None:
    """Refuse a JSON file of a folder that shares no column with another file. Its rows would be nulls in theirs."""
    if not any(reader.is_inferred for reader in readers):
        return
    holders = Counter(name for reader in readers for name in reader.schema.names)
    found = [reader for reader, file in zip(readers, files, strict=False) if reader.is_inferred and not file.is_named]
    strangers = [reader for reader in found if {holders[name] for name in reader.schema.names} == {1}]
    if strangers and sum(len(reader.schema) > 0 for reader in readers) > 1:
        path = min(strangers, key=lambda reader: reader.rows or 0).name
        hint = f"Leave it out with {exclude_option(path)}\nIf it is data, name the files one by one."
        raise UsageError("this file shares no column with the others, so it may be no data", hint=hint, path=path)


def _is_empty_text(reader: Reader) -> bool:
    return reader.is_inferred and reader.rows == 0 and not len(reader.schema)
