"""Opens each file of an input, and finds the one schema that they have together."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from seqtool.data.types import ColumnType, Schema
from seqtool.datasets import pandas_index
from seqtool.datasets.files import DataFile, Partition, exclude_option
from seqtool.datasets.inputs import InputOptions
from seqtool.datasets.merging import FileSchema, is_same_schema, merged_schema, set_aside_excess, undescribed
from seqtool.datasets.pandas_index import IndexColumn, RangeIndex
from seqtool.datasets.partitions import partition_types, split_field
from seqtool.datasets.source_types import align_documents, keep_source_types
from seqtool.errors import DataError, UsageError
from seqtool.formats.detect import open_reader
from seqtool.formats.reader import Opening, Reader
from seqtool.options.run import SPLIT
from seqtool.runtime.resources import Resources
from seqtool.storage.source import reading


class OpenFile(NamedTuple):
    """A reader, with the columns that are not among its file's values."""

    reader: Reader
    partition: Partition
    index_column: IndexColumn | None

    @property
    def schema(self) -> pa.Schema:
        if self.index_column is None:
            return self.reader.schema
        return pandas_index.with_index(self.reader.schema, self.index_column)


def open_files(
    files: Sequence[DataFile], options: InputOptions, opening: Opening
) -> tuple[list[OpenFile], DataError | None]:
    """Open the files in order. For a run that may stop early, return the error of a later one, with those before it."""
    readers: list[Reader] = []
    indexes: list[RangeIndex | None] = []
    unopened = None
    for file in files:
        try:
            reader = open_reader(file.path, _with_cuts(opening, file, options, len(files)))
        except DataError as error:
            if not file.is_named and len(files) > 1:
                error.hint = f"{error.hint or ''}\nIf it is no data, add {exclude_option(file.path)}".lstrip()
            if not (options.may_stop_early and readers):
                raise
            unopened = error
            break
        # pyarrow decodes a field's name only when asked, and a damaged one should name its file.
        with reading(reader.name):
            indexes.append(pandas_index.range_index(reader))
            _settle_schema(reader, indexes[-1], readers[-1] if readers else None)
        readers.append(reader)
    columns = pandas_index.index_columns(readers, indexes, options.extra_rows[0] if options.extra_rows else 0)
    partitions = ({**file.partition, SPLIT: file.split.name} if file.split else file.partition for file in files)
    return list(map(OpenFile, readers, partitions, columns)), unopened


def _with_cuts(opening: Opening, file: DataFile, options: InputOptions, count: int) -> Opening:
    given = options.offsets_from if options.lengths_from is None else options.lengths_from
    if (where := file.lengths or given) is None:
        return opening
    from seqtool.formats.arrays.row_cuts import RowCuts

    are_offsets = options.lengths_from is None and options.offsets_from is not None
    return opening._replace(cuts=RowCuts(where, are_offsets, must_be_key=count > 1 and file.lengths is None))


def _settle_schema(reader: Reader, index: RangeIndex | None, previous: Reader | None) -> None:
    if previous is not None and is_same_schema(reader.schema, previous.schema):
        # Thousands of shards then share one schema, whose metadata can be large.
        if index is None or pandas_index.KEY in (previous.schema.metadata or {}):
            reader.schema = previous.schema
        return
    set_aside_excess(reader)
    if index is None:
        reader.schema = pandas_index.without_range(reader.schema)


def input_schema(
    opened: Sequence[OpenFile], files: Sequence[DataFile], shared: pa.Schema | None, resources: Resources | None
) -> tuple[Schema, dict[str, DataError]]:
    """Return the columns of the files and of their partitions, and why some of them cannot be read."""
    if shared is None and len(opened) == len(files) and all(_is_empty_text(file.reader) for file in opened):
        cause = "the file is empty" if len(files) == 1 else "this file is empty, and so is every other"
        raise DataError(cause, path=opened[0].reader.name)
    readers = [file.reader for file in opened]
    align_documents(readers)
    described = [
        FileSchema(file.reader.name, file.schema, file.reader.is_inferred, file.reader.faults) for file in opened
    ]
    schema, faults = merged_schema(described, shared)
    _check_related(opened, files)
    faults = keep_source_types(schema, readers, resources) | faults
    if faults and faults.keys() == schema.types.keys():
        raise next(iter(faults.values()))
    partitions = partition_types([file.partition for file in files])
    added = [name for name in partitions if name not in schema.types]
    for name in added:
        schema.types[name], schema.untouched[name] = ColumnType(partitions[name]), pa.field(name, partitions[name])
    splits = [file.split for file in files if file.split]
    if splits:
        field = split_field(splits, is_stored=SPLIT in schema.types)
        if SPLIT not in schema.types:
            schema.types[SPLIT], schema.untouched[SPLIT] = ColumnType(field.type), field
            added.append(SPLIT)
    return undescribed(schema, added), faults


def _check_related(opened: Sequence[OpenFile], files: Sequence[DataFile]) -> None:
    """Refuse a JSON file of a folder that shares no column with another file. Its rows would be nulls in theirs."""
    if not any(file.reader.is_inferred for file in opened):
        return
    readers = [(own.reader, file) for own, file in zip(opened, files, strict=False) if len(own.reader.schema)]
    holders = Counter(name for reader, _ in readers for name in reader.schema.names)
    strangers = [
        reader
        for reader, file in readers
        if reader.is_inferred and not file.is_named and all(holders[name] == 1 for name in reader.schema.names)
    ]
    if strangers and len(readers) > 1:
        path = min(strangers, key=lambda reader: reader.rows or 0).name
        hint = f"Leave it out with {exclude_option(path)}\nIf it is data, name the files one by one."
        raise UsageError("this file shares no column with the others, so it may be no data", hint=hint, path=path)


def _is_empty_text(reader: Reader) -> bool:
    return reader.is_inferred and reader.rows == 0 and not len(reader.schema)
