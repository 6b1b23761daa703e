"""Reads CSV in two passes, since a fraction, a leading zero or a word may first show in the last row."""

import bisect
import codecs
import contextlib
import itertools
import json
import re
import shlex
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa

from seqtool.data import column as data
from seqtool.data.column import HostArray
from seqtool.data.types import ColumnType
from seqtool.errors import DataError
from seqtool.formats.csv import columns, plain
from seqtool.formats.csv.columns import Column
from seqtool.formats.csv.layout import SAMPLED_ROWS, Layout, find_layout
from seqtool.formats.csv.numbers import REAL, WHOLE, NumberReading, narrowed
from seqtool.formats.csv.records import MAX_RECORD_BYTES, Block, blocks_of_records, line_count
from seqtool.formats.csv.scan import BadBlock, Found, Scan, Scanner, Span, joined_spans, texts_of
from seqtool.formats.dtypes import parse_dtypes
from seqtool.formats.lookalikes import is_lookalike
from seqtool.formats.reader import Batch, Census, Opening, Piece, Reader, Request, Sniffed
from seqtool.formats.text import Text
from seqtool.options.formats import CSV_NAME
from seqtool.runtime.resources import Resources

BLOCK_BYTES = 2 << 20
# The memory for a byte of text, at worst: "1," becomes two offsets and an int64.
BYTES_PER_CHARACTER = 8
NUMBER_BYTES = 8
SAMPLE_BYTES, MAX_SAMPLE_BYTES = 64 << 10, 16 << 20
# Those who write decimal commas separate their fields with these.
SEPARATORS_BESIDE_COMMAS = (b";", b"; ", b"\t")


def open_csv(file: Sniffed, opening: Opening) -> Reader | None:
    """Open the file if it is text that forms a table, or that its name or the options say is one."""
    name, options = CSV_NAME.search(file.source.name), opening.text
    if opening.is_beside_other_formats or file.source.name.endswith(".bin") or (file.head and is_lookalike(file.head)):
        return None
    if parse_dtypes(opening.dtypes).bare is not None and not name:
        return None
    encoding: str = json.detect_encoding(file.head)
    # A byte order mark knows better.
    if options.encoding and encoding not in ("utf-8-sig", "utf-16", "utf-32"):
        encoding = codecs.lookup(options.encoding).name
    start = file.head.decode(encoding, "replace").replace(options.separator or " ", " ")
    # A table by its name may have a stray control character.
    if len(re.findall(r"[\0-\x08]", start)) > (len(start) // 8 if name else 0):
        return None
    # An empty pipe or stream is what a failed writer leaves.
    if not file.head and (not name or (name["codec"] and not file.source.size)):
        return None
    text = Text(file.source, file.codec, encoding)
    earlier = opening.scans.get(file.source.name)
    if isinstance(earlier, Scan) and earlier.version == file.source.version:
        return CsvReader(text, earlier)
    usual = name and (b"," if name["kind"].lower() == "csv" else b"\t")
    layout = find_layout(*_sample(text), options, parse_dtypes(opening.dtypes).columns, usual)
    return None if layout is None else CsvReader(text, _scan(text, layout, opening))


class CsvReader(Reader):
    kind = "CSV"
    is_inferred = is_untyped = True
    scan: Scan

    def __init__(self, text: Text, scan: Scan) -> None:
        super().__init__(text.source.name, text.source.size)
        self._text, self.scan, self._layout = text, scan, scan.scanner.layout
        self.rows, self.bad_rows, self.first_bad_line = scan.rows, scan.bad_rows, scan.first_bad_line
        self._columns: dict[str, tuple[int, Column]] = {}
        fields, faults = [], {}
        shown = {mark for index in range(len(scan.evidence)) for mark in self._proven_mark(index)}
        for index, (name, evidence) in enumerate(zip(self._layout.names, scan.evidence, strict=True)):
            # Separators at the ends of the lines make no column.
            if not name and evidence == columns.Evidence():
                continue
            name = column_name(name, index)
            try:
                if evidence.marks == {","} and not self._proven_mark(index) and shown != {","}:
                    raise columns.numbers_or_lists(name, ",")
                column = columns.settle(name, evidence, scan.scanner.declared[index], self._mark(shown, evidence))
                if column.reading == WHOLE["."] and self._may_be_hundreds(index):
                    raise columns.numbers_or_lists(name, ".")
            except DataError as error:
                error.path, column = self.name, Column(pa.null())
                faults[name] = error
            self._columns[name] = index, column
            fields.append((name, column.kind))
        self.schema, self.faults = pa.schema(fields), faults

    def _proven_mark(self, index: int) -> set[str]:
        """Return the decimal mark that a column proves, if any. Only between semicolons does 1,2 prove the comma."""
        scanner, evidence = self.scan.scanner, self.scan.evidence[index]
        is_told = scanner.mark or scanner.declared[index] or self._layout.dialect.separator.startswith(b";")
        may_be_lists = evidence.marks == {","} and evidence.may_be_lists and not is_told
        is_proof = len(evidence.marks) == 1 and not may_be_lists and not self._may_be_hundreds(index)
        return evidence.marks if is_proof else set()

    def _may_be_hundreds(self, index: int) -> bool:
        """Return whether a column of integers has commas, and only in values such as 101,102,103."""
        evidence = self.scan.evidence[index]
        has_commas = {*WHOLE.values()} & (evidence.readings or frozenset()) == {WHOLE["."]}
        return has_commas and evidence.may_be_hundreds and not self.scan.scanner.mark

    def _mark(self, shown: set[str], evidence: columns.Evidence) -> str | None:
        """Return the decimal mark for numbers that read two ways. `shown` are those that other columns prove."""
        if self.scan.scanner.mark or shown:
            return self.scan.scanner.mark or (next(iter(shown)) if len(shown) == 1 else None)
        may_have_commas = self._layout.dialect.separator in SEPARATORS_BESIDE_COMMAS or "," in (evidence.marked or "")
        return None if may_have_commas else "."

    def warnings(self, names: Sequence[str]) -> list[str]:
        found = []
        if lines := self._layout.title_lines:
            which = f"line {lines[0]} is" if len(lines) == 1 else f"lines {lines[0]} to {lines[-1]} are"
            found.append(f"{self.name}: {which} taken for a title, and passed over")
        for name in self._columns.keys() & names:
            census = self.census(name)
            if census.typed > census.others > 0:
                found.append(
                    f"{self.name}: column {name!r} has mostly numbers or times, but is text, since "
                    f"{self.stray_word(name)}. Choose with --dtype {shlex.quote(name)}=TYPE; "
                    "--bad-rows skip then passes over the lines that do not fit."
                )
        return sorted(found)

    def census(self, name: str) -> Census:
        if name not in self._columns:
            return Census()
        evidence = self.scan.evidence[self._columns[name][0]]
        return Census(evidence.typed, evidence.others, evidence.has_non_integers)

    def stray_word(self, name: str) -> str:
        first_other = self.scan.evidence[self._columns[name][0]].first_other
        assert first_other is not None
        return f"line {self._line_of(first_other[0])} has {first_other[1][:60]!r}"

    def boundaries(self) -> list[int] | None:
        return [*(span.row for span in self.scan.spans), self.scan.rows] if self._text.is_seekable else None

    def pieces(self, request: Request) -> Iterator[Piece]:
        wanted = {name: self._widened(name, kind.arrow) for name, kind in request.types.items()}
        first = bisect.bisect_left(self.scan.spans, request.start, key=lambda span: span.row)
        spans = [span for span in self.scan.spans[first:] if request.limit is None or span.row < request.limit]
        most_bytes = request.resources.chunk_bytes
        spans = list(joined_spans(spans, lambda span: self._weight(span, wanted) <= most_bytes))
        for span, text in zip(spans, self._streamed(spans), strict=False):
            yield Piece(span.rows, self._weight(span, wanted), partial(self._load, span, text, wanted))

    def _weight(self, span: Span, wanted: Mapping[str, Column]) -> int:
        """Return the memory for loading a span, which is known where all that is wanted are plain numbers."""
        if all(_plain_type(span, self._columns[name][0], column) for name, column in wanted.items()):
            return span.size + NUMBER_BYTES * span.rows * len(wanted)
        return BYTES_PER_CHARACTER * span.size

    def _widened(self, name: str, kind: pa.DataType) -> Column:
        """Return how to read a column, where other files may have shown a wider type."""
        place, column = self._columns[name]
        if kind in (pa.string(), columns.ONLY_NULL_WORDS):
            return Column(pa.string())
        if kind == pa.float64() and isinstance(column.reading, NumberReading) and column.reading.is_whole:
            reading = REAL[column.reading.decimal_mark]
            if reading not in (self.scan.evidence[place].readings or ()):
                cause = "its integers have over 15 digits, and another file has fractions, so float64 may change them"
                as_text, as_floats = (shlex.quote(f"{name}={own}") for own in ("string", "float64"))
                raise DataError(cause, hint=f"Choose with --dtype {as_text} or --dtype {as_floats}.", column=name)
            return Column(kind, reading)
        return column._replace(kind=kind) if pa.types.is_timestamp(kind) and kind.unit in ("us", "ns") else column

    def _streamed(self, spans: list[Span]) -> Iterator[bytes | None]:
        """Yield each span's text if the file has to be read in order, and else None."""
        return itertools.repeat(None) if self._text.is_seekable else texts_of(self._text.blocks(BLOCK_BYTES), 0, spans)

    def _read(self, span: Span, text: bytes | None) -> bytes:
        if text is None:
            text = self._text.read_at(span.offset, span.size)
        return text.ljust(span.size, b"\n")

    def _line_of(self, row: int) -> int:
        span = self.scan.spans[bisect.bisect_right(self.scan.spans, row, key=lambda span: span.row) - 1]
        return self.scan.scanner.line_of(self._read(span, next(self._streamed([span]))), span, row - span.row)

    def _load(self, span: Span, text: bytes | None, wanted: Mapping[str, Column]) -> list[Batch]:
        dialect, count = self._layout.dialect, len(self._layout.names)
        places = {name: self._columns[name][0] for name in wanted}
        text = dialect.with_one_byte(span.good_text(self._read(span, text))) if wanted else b""
        types = {places[name]: kind for name in wanted if (kind := _plain_type(span, places[name], wanted[name]))}
        numbers = plain.read_plain(text, dialect.byte, count, span.rows, types)
        texts = dialect.texts(text, count, [place for place in places.values() if place not in numbers])
        arrays: dict[str, pa.Array | data.Column] = {}
        for name, column in wanted.items():
            place = places[name]
            misfits: HostArray | None
            if place in numbers:
                values, misfits = narrowed(numbers[place], column.kind)
                arrays[name] = data.Column(ColumnType(column.kind), values)
            else:
                arrays[name], misfits = columns.convert(texts[place], column)
            if misfits is not None and misfits.any():
                row = int(misfits.argmax())
                value = dialect.texts(text, count, [place])[place][row].as_py()
                cause = f"on line {self._line_of(span.row + row)}, {value[:60]!r} does not fit {column.kind}"
                hint = f"Give it another type, as with --dtype {shlex.quote(f'{name}=string')}."
                raise DataError(cause, hint=hint, row=span.row + row, column=name)
        return [Batch(arrays, span.rows)]


def column_name(name: str, index: int) -> str:
    return name or f"column_{index + 1}"


def _plain_type(span: Span, place: int, column: Column) -> pa.DataType | None:
    if span.facts is None or not isinstance(column.reading, NumberReading):
        return None
    is_grouped = column.reading.decimal_mark == "," and span.facts[place] & plain.FRACTION
    return None if is_grouped else plain.plain_type(span.facts[place], column.kind)


def _sample(text: Text) -> tuple[bytes, bool]:
    """Return enough of the text to find its layout, and whether that is all of it."""
    parts, lines = [], 0
    for part in text.blocks(SAMPLE_BYTES):
        parts.append(part)
        lines += line_count(part)
        if (len(parts) > 1 and lines > SAMPLED_ROWS) or len(parts) * SAMPLE_BYTES > MAX_SAMPLE_BYTES:
            return b"".join(parts), False
    return b"".join(parts), True


def _scan(text: Text, layout: Layout, opening: Opening) -> Scan:
    dtypes, options, resources = parse_dtypes(opening.dtypes), opening.text, opening.resources
    declared = {**dtypes.columns, **dtypes.times}
    types = [declared.get(column_name(name, index)) for index, name in enumerate(layout.names)]
    scanner = Scanner(layout, types, options.decimal_mark, options.skips_bad_rows)
    if not layout.names:
        return Scan(text.source.version, scanner, [])
    with contextlib.closing(_scanned_blocks(text, scanner, resources)) as blocks:
        return Scan(text.source.version, scanner, blocks)


def _scanned_blocks(
    text: Text, scanner: Scanner, resources: Resources | None
) -> Generator[Found | BadBlock, None, None]:
    """Scan the blocks. Threads read their own, up to the first that is not clean; the rest is cut in order."""
    offset, size = scanner.layout.start, _block_bytes(resources)
    if text.is_seekable and resources is not None:
        starts = range(offset, text.size, size)
        scan = partial(_scan_lines, text, scanner, size)
        with contextlib.closing(resources.map(scan, starts, lambda _: BYTES_PER_CHARACTER * size)) as results:
            for found in results:
                if found is None:
                    break
                offset += found.span.size
                yield found
            else:
                return
    parts = text.blocks(size, offset) if text.is_seekable else _after(text.blocks(size), offset)
    blocks = blocks_of_records(parts, scanner.layout.dialect, resources.memory if resources else MAX_RECORD_BYTES)
    if resources is None:
        yield from map(scanner.scan, blocks)
    else:
        yield from resources.map(scanner.scan, blocks, lambda block: BYTES_PER_CHARACTER * len(block.text))


def _scan_lines(text: Text, scanner: Scanner, size: int, start: int) -> Found | None:
    """Scan the lines about so many bytes from `start`, if they are clean records.

    They begin with a record only if the lines before them were whole records too.
    """
    lines = text.lines_at(start, size, is_line_start=start == scanner.layout.start)
    if lines is None:
        return None
    if found := scanner.scan_numbers(lines):
        return found
    block = lines.tobytes()
    end, is_sound = scanner.layout.dialect.whole_records(block)
    return scanner.scan_clean(Block(block, is_sound)) if end == len(block) else None


def _after(parts: Iterator[bytes], offset: int) -> Iterator[bytes]:
    for part in parts:
        yield part[offset:]
        offset = max(0, offset - len(part))


def _block_bytes(resources: Resources | None) -> int:
    return (
        BLOCK_BYTES if resources is None else min(BLOCK_BYTES, max(1024, resources.chunk_bytes // BYTES_PER_CHARACTER))
    )
