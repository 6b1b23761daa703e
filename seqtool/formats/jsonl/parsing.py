"""From lines to arrays. pyarrow parses a block where it does so exactly; Python takes the rest, and names faults."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from seqtool.data.arrow_buffers import flat_values
from seqtool.errors import DataError
from seqtool.formats.jsonl.inference import as_written, type_of, widened
from seqtool.formats.jsonl.lines import Lines

# From here on, float64 has gaps between the integers.
EXACT_INTEGERS = 2**53
RANGES = {pa.int64(): range(-(2**63), 2**63), pa.uint64(): range(2**64)}
MAX_DEPTH = 64
NO_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def row_type(lines: Lines) -> pa.StructType:
    """A type for all the lines that parse. The others raise their error only if a run gets that far."""
    if (table := _parse_fast(lines, None)) is not None:
        return as_written(pa.struct(table.schema))
    kind = pa.struct([])
    for index in range(len(lines.texts)):
        with contextlib.suppress(DataError, UnicodeEncodeError):
            kind = widened(kind, type_of(parse_line(lines, index)))
    return kind


def parse(lines: Lines, schema: pa.Schema) -> dict[str, pa.Array]:
    if schema.names and (table := _parse_fast(lines, schema)) is not None:
        return {name: table[name].chunk(0) for name in schema.names}
    columns: dict[str, list[Any]] = {name: [] for name in schema.names}
    for index in range(len(lines.texts)):
        record = parse_line(lines, index)
        for field in schema:
            try:
                columns[field.name].append(_fitted(record.get(field.name), field.type))
            except ValueError as error:
                hint = "Give the key one type on every line, or leave it out with --drop or --keep."
                cause = f"on line {lines.numbers[index]}, {error}"
                raise DataError(cause, hint=hint, row=lines.first_row + index, column=field.name) from None
    return {field.name: pa.array(columns[field.name], field.type) for field in schema}


def parse_line(lines: Lines, index: int) -> dict[str, Any]:
    text, hint = lines.texts[index], None
    try:
        record = json.loads(text.decode())
        if isinstance(record, dict) and _is_shallow(record, MAX_DEPTH):
            return record
        fault = f"nests deeper than {MAX_DEPTH} levels" if isinstance(record, dict) else "is not a JSON object"
    except UnicodeDecodeError as error:
        fault, hint = f"is not UTF-8: it has the byte {text[error.start]:#x}", "Convert the file, with iconv say."
    except RecursionError:
        fault = f"nests deeper than {MAX_DEPTH} levels"
    except ValueError as error:
        fault = f"is not JSON: {error}".replace("line 1 column", "column")
        if not text.endswith(b"}"):
            hint = "The file may be cut short. If an object spans several lines, `jq -c .` puts it on one."
    raise DataError(f"line {lines.numbers[index]} {fault}", hint=hint, row=lines.first_row + index)


def _parse_fast(lines: Lines, schema: pa.Schema | None) -> pa.Table | None:
    text = b"\n".join(lines.texts)
    if not all(line.startswith(b"{") and line.endswith(b"}") for line in lines.texts) or _is_deep(text):
        return None
    unexpected = "infer" if schema is None else "ignore"
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=unexpected),
        )
        table.validate(full=True)
        leaves = [leaf for column in table.columns for part in column.chunks for leaf in _leaves(part)]
    except (pa.ArrowException, UnicodeDecodeError):
        return None
    is_whole = len(table) == len(lines.texts) and all(column.num_chunks == 1 for column in table.columns)
    return table if is_whole and not any(map(_may_be_rounded, leaves)) else None


def _is_deep(text: bytes) -> bool:
    """pyarrow's parser, and what walks its types, recurse for each level."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(text.translate(None, NO_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~(is_quote | np.logical_xor.accumulate(is_quote))]
    opens = (brackets == ord("[")) | (brackets == ord("{"))
    return bool(np.cumsum(np.where(opens, 1, -1)).max(initial=0) > MAX_DEPTH)


def _leaves(array: pa.Array) -> Iterator[pa.Array]:
    if isinstance(array.type, pa.StructType):
        for index in range(len(array.type)):
            yield from _leaves(array.field(index))
    elif isinstance(array.type, pa.ListType):
        yield from _leaves(array.values)
    else:
        yield array


def _may_be_rounded(leaf: pa.Array) -> bool:
    """pyarrow makes a float of an integer that is past int64, or stands among floats."""
    if leaf.type != pa.float64():
        return False
    values = flat_values(leaf, np.float64)
    return bool(((np.abs(values) >= EXACT_INTEGERS) & np.isfinite(values)).any())


def _is_shallow(value: Any, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_is_shallow(item, levels - 1) for item in items if isinstance(item, dict | list))


def _fitted(value: Any, kind: pa.DataType) -> Any:
    """The value as pyarrow takes it for that type. ValueError if it would not come through unchanged."""
    if value is None:
        return None
    if isinstance(value, list) and isinstance(kind, pa.ListType):
        item_type = kind.value_type
        return [_fitted(item, item_type) for item in value]
    if isinstance(value, dict) and isinstance(kind, pa.StructType):
        return {field.name: _fitted(value.get(field.name), field.type) for field in kind}
    if type(value) is int and kind in RANGES:
        if value not in RANGES[kind]:
            raise ValueError(f"{value} is outside {kind}, and no integer type holds all of the key's numbers")
        return value
    if type(value) is int and kind == pa.float64():
        if value.bit_length() > 1023 or float(value) != value:
            raise ValueError(f"the integer {value} stands among floats, and float64 would change it")
        return float(value)
    if type_of(value) != kind:
        raise ValueError(f"{json.dumps(value)[:60]} stands where other values are {kind}")
    # An escape may spell half of a character, which fails here.
    return value.encode() if isinstance(value, str) else value
