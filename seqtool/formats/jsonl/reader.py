"""Reads JSON in two passes, since a key or a float may first show in the last row."""

import bisect
import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import pyarrow as pa

from seqtool.data import verbatim
from seqtool.errors import DataError, shell_word
from seqtool.formats.dtypes import parse_dtypes
from seqtool.formats.jsonl.inference import FREE_FORM, NULL, Shape, arrow_type, key_count, shape_of_type, widened
from seqtool.formats.jsonl.lines import MAX_LINE_BYTES, Lines, Place, line_blocks, split_lines, without_lines
from seqtool.formats.jsonl.objects import object_blocks
from seqtool.formats.jsonl.parsing import DOCUMENT_BYTES, parse, parse_line
from seqtool.formats.jsonl.scan import FEW_KEYS, Found, Scan, infer_block
from seqtool.formats.reader import Batch, Opening, Piece, Reader, Request, Sniffed
from seqtool.formats.text import Text
from seqtool.runtime.resources import Resources

BLOCK_BYTES = 2 << 20
# The parser's memory for a byte of text, at worst: "1," becomes an offset, an index and an int64.
BYTES_PER_CHARACTER = 8
# The same where only long texts are wanted.
DOCUMENT_COPIES = 4
# Blocks end with their lines, so those that fill a chunk may be a little more.
ROUNDING = 1.05
PRETTY_OBJECT = re.compile(rb"\{[ \t]*[\r\n]")
# Blank lines may fill all the first bytes, even at four for a character.
JSON_START = re.compile(r"\s*(\{|\[\s*(\{|\]|\Z))|\s{255,}\Z", re.ASCII)
# Tokens can spell a bracket, but hardly a key's start too.
CERTAINLY_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
# Where the first line is a bad one.
LATER_OBJECT = re.compile(rb'\A[^\0-\x08]*\n\s*\{\s*"[^"\n]*"\s*:')
# An empty file has no bytes to tell its format by. JSON has no header, so under these names it is whole.
JSON_NAME = re.compile(r"(?i)\.(jsonl?|ndjson)(?P<codec>\.(gz|zstd?|lz4|bz2))?\Z")


def open_json(file: Sniffed, opening: Opening) -> Reader | None:
    """Open the file if it begins as JSON objects do, or is empty and named as JSON."""
    dtypes = parse_dtypes(opening.dtypes)
    encoding = json.detect_encoding(file.head)
    start = file.head.decode(encoding, "replace")
    name = JSON_NAME.search(file.source.name)
    # Even nothing has a header once it is compressed.
    may_be_empty = name is not None and (file.source.size > 0 or not name["codec"])
    is_json = bool(JSON_START.match(start)) or (may_be_empty and not start.strip())
    is_json |= opening.text.skips_bad_rows and bool(LATER_OBJECT.search(file.head))
    if is_json and (name or dtypes.bare is None or CERTAINLY_JSON.match(file.head)):
        return JsonReader(Text(file.source, file.codec, encoding), opening, dtypes.columns, may_be_empty)
    return None


class JsonReader(Reader):
    """JSON Lines, an array of objects, or pretty-printed objects one after the other."""

    is_inferred = True
    scan: Scan

    def __init__(self, text: Text, opening: Opening, dtypes: Mapping[str, pa.DataType], may_be_empty: bool) -> None:
        super().__init__(text.source.name, text.source.size)
        start = text.start()
        is_pretty = bool(PRETTY_OBJECT.match(start))
        self._text = text
        self._is_array = start.startswith(b"[")
        self._has_lines = not (self._is_array or is_pretty)
        self.kind = "JSON Lines" if self._has_lines else "JSON"
        self.scan = scan = self._scanned(opening)
        if scan.bad_lines:
            self.bad_rows, self.first_bad_line = len(scan.bad_lines), scan.bad_lines[0]
        if scan.bad_lines and not scan.rows:
            # A file without one good line is not JSON at all.
            parse_line(next(self._blocks(BLOCK_BYTES, MAX_LINE_BYTES, Place())), 0)
        if not (scan.rows or self._is_array or may_be_empty):
            raise DataError("the input is empty but for white space")
        if is_pretty and scan.rows == 1:
            _check_is_one_row(scan.columns)
        self._declared = set(dtypes)
        self._shapes = dict(scan.columns)
        faults = {}
        for name, shape in scan.columns.items():
            if name in dtypes:
                self._shapes[name] = _with_items(shape, dtypes[name])
            elif scan.has_free_form_keys(name):
                faults[name] = self._free_form(name)
                self._shapes[name] = NULL
            elif _has_tools(shape):
                self._shapes[verbatim.PREFIX + name] = pa.string()
        self.schema = pa.schema([(name, arrow_type(shape)) for name, shape in self._shapes.items()])
        self.rows, self.faults = scan.rows, faults

    def boundaries(self) -> list[int] | None:
        if not (self._has_lines and self._text.is_seekable):
            return None
        return [*(place.row for place in self.scan.places), self.scan.rows]

    def pieces(self, request: Request) -> Iterator[Piece]:
        self._check_keys(list(request.types))
        # Other files may have shown wider types.
        types = {name: widened(self.schema.field(name).type, kind.arrow) for name, kind in request.types.items()}
        for name, kind in types.items():
            if kind == FREE_FORM:
                raise self._free_form(name)
        schema = pa.schema(types)
        block_bytes, memory = _sizes(request.resources)
        # A key that a row lacks takes about the memory of a character.
        keys = key_count(shape_of_type(pa.struct(types)))
        step = max(1, max(block_bytes, BLOCK_BYTES // 4) // max(1, keys))
        place = self.scan.places[bisect.bisect_left(self.scan.places, request.start, key=lambda place: place.row)]
        if self._has_lines and self._text.is_seekable and not self.bad_rows:
            for end, nbytes in self._stretches(place, request, keys, set(types.values()) <= {pa.string()}):
                yield Piece(end.row - place.row, nbytes, partial(self._load_between, place, end, schema))
                place = end
            if place.offset == self._text.size:
                return
        blocks = self._blocks(block_bytes, memory, place)
        for lines in without_lines(blocks, self.scan.bad_lines) if self.bad_rows else blocks:
            if request.limit is not None:
                lines = lines.slice(0, max(0, request.limit - lines.first_row))
            for start in range(0, lines.rows, step):
                part = lines.slice(start, start + step)
                nbytes = max(_weight(part), BYTES_PER_CHARACTER * keys * part.rows)
                yield Piece(part.rows, nbytes, partial(self._load, part, schema))
            if not lines.rows:
                return

    def _stretches(self, start: Place, request: Request, keys: int, are_texts: bool) -> Iterator[tuple[Place, int]]:
        """Yield the ends and weights of stretches that a thread can read alone, up to the first that has to be cut."""
        chunk_bytes, last = request.resources.chunk_bytes, Place(self.scan.rows, offset=self._text.size)

        def weigh(end: Place) -> int:
            rows, size = end.row - start.row, end.offset - start.offset
            copies = DOCUMENT_COPIES if are_texts and size >= DOCUMENT_BYTES * rows else BYTES_PER_CHARACTER
            return max(copies * size, BYTES_PER_CHARACTER * keys * rows)

        limit = self.scan.rows if request.limit is None else request.limit
        ends = [end for end in (*self.scan.places, last) if start.row < end.row <= limit]
        for end, following in itertools.zip_longest(ends, ends[1:]):
            if following is None or weigh(following) > chunk_bytes * ROUNDING:
                if weigh(end) > 2 * chunk_bytes:
                    return
                yield end, weigh(end)
                start = end

    def _load_between(self, start: Place, end: Place, schema: pa.Schema) -> list[Batch]:
        lines, _ = split_lines(self._text.read_at(start.offset, end.offset - start.offset), start)
        return self._load(lines, schema)

    def _load(self, lines: Lines, schema: pa.Schema) -> list[Batch]:
        hidden = [name for name in schema.names if name.startswith(verbatim.PREFIX)]
        columns = parse(lines, pa.schema([field for field in schema if field.name not in hidden]), self._declared)
        if hidden:
            keys = [name.removeprefix(verbatim.PREFIX) for name in hidden]
            texts = parse(lines, pa.schema([(key, pa.string()) for key in keys]), keys)
            columns |= zip(hidden, texts.values(), strict=True)
        return [Batch(columns, lines.rows)]

    def _blocks(self, block_bytes: int, memory: int, place: Place) -> Iterator[Lines]:
        if self._has_lines:
            return line_blocks(self._text, block_bytes, memory, place)
        return object_blocks(self._text, self._is_array, block_bytes, memory)

    def _scanned(self, opening: Opening) -> Scan:
        """Scan the file, unless an earlier opening has scanned this version of it."""
        version, resources = self._text.source.version, opening.resources
        earlier = opening.scans.get(self.name)
        if isinstance(earlier, Scan) and earlier.version == version:
            return earlier
        infer = partial(infer_block, skips_bad_rows=opening.text.skips_bad_rows and self._has_lines)
        if resources is None:
            return Scan(version, map(infer, self._blocks(BLOCK_BYTES, MAX_LINE_BYTES, Place())))
        return Scan(version, self._inferred(infer, resources))

    def _inferred(self, infer: Callable[[Lines], Found], resources: Resources) -> Iterator[Found]:
        """Yield what each block holds. Threads read their own lines, up to a very long one, and then one cuts."""
        (size, memory), place = _sizes(resources), Place()

        def infer_at(start: int) -> tuple[Found, Place] | None:
            block = self._text.lines_at(start, size, is_line_start=not start)
            if block is None:
                return None
            # All that is known here of the rows before is whether there are any.
            lines, end = split_lines(block, Place(row=min(start, 1)))
            return (infer(lines), end) if lines.rows else None

        if self._has_lines and self._text.is_seekable:
            results = resources.map(infer_at, range(0, self._text.size, size), lambda _: BYTES_PER_CHARACTER * size)
            with contextlib.closing(results):
                for result in results:
                    if result is None:
                        break
                    found, end = result
                    yield found._replace(place=place, bad_lines=[place.line + line for line in found.bad_lines])
                    rows = found.rows + len(found.bad_lines)
                    place = Place(place.row + rows, place.line + end.line, place.offset + end.offset)
            if place.offset == self._text.size:
                return
        yield from resources.map(infer, self._blocks(size, memory, place), _weight)

    def _free_form(self, name: str) -> DataError:
        cause = f"its objects have free-form keys, over {FEW_KEYS:,} in all, and each would be a field of every row"
        hint = f"Read it as JSON text with --dtype {shell_word(name)}=string, or leave it out with --drop or --keep."
        return DataError(cause, hint=hint, path=self.name, column=name)

    def _check_keys(self, names: list[str]) -> None:
        keys = key_count({name: self._shapes[name] for name in names})
        if self.scan.are_free_form(keys) or (self.scan.lacks_columns and len(names) > FEW_KEYS):
            cause = f"its rows have free-form keys, over {FEW_KEYS:,} in all, and each would be a column of every row"
            raise DataError(cause, hint="Name the columns that you need with --keep.")


def _check_is_one_row(columns: Mapping[str, Shape]) -> None:
    """Refuse a lone object that may as well be a table: its values the columns, or one of them the rows."""
    nested = [shape for shape in columns.values() if isinstance(shape, list | dict)]
    holds_rows = any(isinstance(shape, list) and isinstance(shape[0], list | dict) for shape in nested)
    if holds_rows or len(nested) == len(columns):
        hint = "`jq -c .` makes it one row, and `jq -c '.KEY[]'` makes rows of the objects under KEY."
        raise DataError("the file is a single JSON object, which may be one row or a whole table", hint=hint)


def _has_tools(shape: Shape) -> bool:
    item = shape[0] if isinstance(shape, list) else None
    return isinstance(item, dict) and any(isinstance(item.get(key), list | dict) for key in verbatim.FREE_KEYS)


def _with_items(shape: Shape, kind: pa.DataType) -> Shape:
    """Return the same levels of arrays, around values of this type."""
    return [_with_items(shape[0], kind)] if isinstance(shape, list) else kind


def _sizes(resources: Resources) -> tuple[int, int]:
    """Return the most bytes of a block, and of a row."""
    return min(BLOCK_BYTES, max(1024, resources.chunk_bytes // BYTES_PER_CHARACTER)), resources.memory


def _weight(lines: Lines) -> int:
    return BYTES_PER_CHARACTER * len(lines.text)
