"""From lines to arrays. pyarrow parses a block where it does so exactly; Python takes the rest, and names faults."""

import json
import math
import re
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.json

from seqtool.data.arrow_buffers import flat_values
from seqtool.data.arrow_nesting import leaf_arrays
from seqtool.data.column import HostArray
from seqtool.data.types import DTYPES
from seqtool.errors import DataError, shell_word
from seqtool.formats.jsonl.brackets import Brackets
from seqtool.formats.jsonl.inference import SCALARS
from seqtool.formats.jsonl.lines import Lines

# From here on, float64 has gaps between the integers.
EXACT_INTEGERS = 2**53
RANGES = {
    kind: range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1) for kind, dtype in DTYPES.items() if dtype.kind in "iu"
}
# The least that rounds to infinity.
FLOAT_LIMITS = {pa.float16(): 65520, pa.float32(): 2**128 - 2**103, pa.float64(): 2**1024 - 2**970}
NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
MAX_DEPTH = 64
# Rows of this size on average may be documents, whose text is sought among so many keys.
DOCUMENT_BYTES = 256
DOCUMENT_KEYS = 16
LEAVE_OUT = "leave it out with --drop or --keep"


class _Unreadable(ValueError):
    """Stands in a record for a value that has no one reading, so that only a run that needs the value fails."""


def parse(lines: Lines, schema: pa.Schema, declared: Collection[str]) -> dict[str, pa.Array]:
    """Parse the schema's columns. The values of those that --dtype has `declared` are converted to their type."""
    if columns := _parse_documents(lines, schema):
        return columns
    table = parse_fast(lines, schema, "ignore") if schema.names else None
    if table is not None:
        return {name: table[name].chunk(0) for name in schema.names}
    values: dict[str, list[Any]] = {name: [] for name in schema.names}
    types = {field.name: field.type for field in schema}
    for index in range(lines.rows):
        record = parse_line(lines, index)
        for name, kind in types.items():
            try:
                values[name].append(_fitted(record.get(name), kind, name in declared))
            except ValueError as error:
                hint = (
                    "Give the key one type on every line, "
                    f"read it as text with --dtype {shell_word(name)}=string, or {LEAVE_OUT}."
                )
                if isinstance(error, _Unreadable):
                    hint = f"Correct the value, or {LEAVE_OUT}."
                cause = f"on line {lines.numbers[index]}, {error}"
                raise DataError(cause, hint=hint, row=lines.first_row + index, column=name) from None
    return {name: pa.array(values[name], kind) for name, kind in types.items()}


def _parse_documents(lines: Lines, schema: pa.Schema) -> dict[str, pa.Array] | None:
    """Parse rows that are mostly one key's text, or return None. That text skips pyarrow, which is slow on it."""
    names = [field.name for field in schema if field.type == pa.string()]
    if not names or len(lines.text) < DOCUMENT_BYTES * lines.rows:
        return None
    first = lines.slice(0, 1)
    name = max(names[:DOCUMENT_KEYS], key=lambda key: len(taken[1]) if (taken := first.take_strings(key)) else 0)
    if (taken := lines.take_strings(name)) is None:
        return None
    rest, strings, offsets = taken
    table = parse_fast(rest, schema, "ignore")
    if table is None:
        return None
    columns = {name: table[name].chunk(0) for name in schema.names}
    validity, left, _ = columns[name].buffers()
    # A string stays behind where an escape spells its key.
    if np.frombuffer(left, np.int32)[lines.rows]:
        return None
    # A view would keep the whole block's memory, of which the budget knows nothing.
    strings = strings.copy() if 2 * len(strings) < len(lines.text) else strings
    buffers = [validity, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(strings)]
    columns[name] = pa.Array.from_buffers(pa.string(), lines.rows, buffers)
    try:
        columns[name].validate(full=True)
    except pa.ArrowInvalid:
        return None
    return columns


def parse_line(lines: Lines, index: int) -> dict[str, Any]:
    text, line, hint = lines.row_text(index), int(lines.numbers[index]), None
    try:
        record = _DECODER.decode(text.decode())
        if isinstance(record, dict) and _is_shallow(record, MAX_DEPTH):
            return record
        fault = f"nests deeper than {MAX_DEPTH} levels" if isinstance(record, dict) else "is not a JSON object"
    except UnicodeDecodeError as error:
        line += text.count(b"\n", 0, error.start)
        fault, hint = f"is not UTF-8: it has the byte {text[error.start]:#x}", "Convert the file, with iconv say."
    except UnicodeEncodeError:
        fault = "has a key with half of a character"
    except RecursionError:
        fault = f"nests deeper than {MAX_DEPTH} levels"
    except json.JSONDecodeError as error:
        line += error.lineno - 1
        fault = f"is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        if not text.endswith(b"}") or error.pos == len(error.doc) or error.msg.startswith("Unterminated"):
            hint = "The file may be cut short. If an object spans several lines, `jq -c .` puts it on one."
    except ValueError:
        fault = "has an integer of thousands of digits"
    raise DataError(f"line {line} {fault}", hint=hint, row=lines.first_row + index)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        # An escape may spell half of a character, which fails here.
        key.encode()
        if key in record and repr(record[key]) != repr(value):
            value = _Unreadable(f"an object has the key {key!r} twice, with different values")
        record[key] = value
    return record


def _float(text: str) -> float | _Unreadable:
    value = float(text)
    return _Unreadable(f"{text[:60]} is too large for float64") if math.isinf(value) else value


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_float)


def parse_fast(lines: Lines, schema: pa.Schema | None, other_keys: str) -> pa.Table | None:
    """Parse with pyarrow, or return None. Keys outside the schema are to `infer`, to `ignore`, or an `error`."""
    text, starts, ends = lines.text, lines.offsets[:-1], lines.offsets[1:] - 2
    # pyarrow's parser recurses for each level.
    if (text[starts] != ord("{")).any() or (text[ends] != ord("}")).any() or Brackets().deepest(text) > MAX_DEPTH:
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(pa.py_buffer(text)),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_keys),
        )
        table.validate(full=True)
        leaves = [leaf for column in table.columns for part in column.chunks for leaf in leaf_arrays(part)]
    except (pa.ArrowException, UnicodeDecodeError):
        return None
    is_whole = len(table) == lines.rows and all(column.num_chunks == 1 for column in table.columns)
    return table if is_whole and not _may_be_rounded(leaves, text) else None


def _may_be_rounded(leaves: list[pa.Array], text: HostArray) -> bool:
    """Return whether pyarrow may have made a float of a large integer, or infinity of a huge number."""
    infinities = 0
    for leaf in leaves:
        if leaf.type in FLOAT_LIMITS:
            values = flat_values(leaf, DTYPES[leaf.type])
            large = values[np.abs(values) >= np.float64(EXACT_INTEGERS)]
            if np.isfinite(large).any():
                return True
            infinities += len(large)
    return infinities > 0 and infinities != text.tobytes().count(b"Infinity")


def _is_shallow(value: Any, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_is_shallow(item, levels - 1) for item in items if isinstance(item, dict | list))


def _fitted(value: Any, kind: pa.DataType, is_declared: bool) -> Any:
    """Return the value as pyarrow takes it for that type. Raise ValueError if that would change it."""
    if value is None:
        return None
    if isinstance(value, _Unreadable):
        raise value
    if isinstance(value, list) and isinstance(kind, pa.ListType):
        item_type = kind.value_type
        return [_fitted(item, item_type, is_declared) for item in value]
    if isinstance(value, dict) and isinstance(kind, pa.StructType):
        return {field.name: _fitted(value.get(field.name), field.type, is_declared) for field in kind}
    if is_declared:
        value = _converted(value, kind)
    if type(value) is int and kind in RANGES:
        if value not in RANGES[kind]:
            reason = "" if is_declared else ", and no integer type holds all of the key's numbers"
            raise ValueError(f"{value} is outside {kind}{reason}")
        return value
    if type(value) in (int, float) and kind in FLOAT_LIMITS:
        if FLOAT_LIMITS[kind] <= abs(value) < math.inf:
            raise ValueError(f"{value} is too large for {DTYPES[kind]}")
        if type(value) is int and not is_declared and float(value) != value:
            raise ValueError(f"the integer {value} stands among floats, and float64 would change it")
        return float(value)
    if type(value) not in SCALARS or SCALARS[type(value)] != kind:
        raise ValueError(f"{_as_json(value)[:60]} stands where other values are {kind}")
    # An escape may spell half of a character, which fails here.
    return value.encode() if isinstance(value, str) else value


def _converted(value: Any, kind: pa.DataType) -> Any:
    """Apply --dtype: any value can be text, a number may be in quotes, and a whole float can be an integer."""
    if kind == SCALARS[str] and not isinstance(value, str):
        return _as_json(value)
    if isinstance(value, str) and (kind in RANGES or kind in FLOAT_LIMITS) and NUMBER.fullmatch(value):
        value = _DECODER.decode(value)
    if type(value) is float and kind in RANGES and value.is_integer() and abs(value) < EXACT_INTEGERS:
        return int(value)
    return value


def _as_json(value: Any) -> str:
    def refuse(unreadable: _Unreadable) -> NoReturn:
        raise unreadable

    return json.dumps(value, ensure_ascii=False, default=refuse)
