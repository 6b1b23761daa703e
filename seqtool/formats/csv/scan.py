"""The first pass over a table: its good rows, and what each column's values allow."""

import contextlib
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.arrow_buffers import null_mask
from seqtool.data.column import HostArray
from seqtool.errors import DataError
from seqtool.formats.csv import columns, plain
from seqtool.formats.csv.columns import Declared, Evidence
from seqtool.formats.csv.layout import Layout, encoding_fault
from seqtool.formats.csv.numbers import REAL
from seqtool.formats.csv.records import BOM, QUOTE_HINT, Block, Endless, Record, line_count
from seqtool.formats.dtypes import TimeType

SKIP_HINT = "To pass over such lines, add --bad-rows skip."
# A look at so many bytes spares most blocks with text a survey in vain.
PROBED_BYTES = 4096


class Span(NamedTuple):
    """A block as the second pass finds it again. The first three fields count what comes before it."""

    offset: int
    line: int
    row: int
    size: int
    rows: int
    facts: bytes | None  # of `plain.survey`
    kept: HostArray | None  # where some records are left out: the start and the stop of each run of the others

    def good_text(self, text: bytes) -> bytes:
        return text if self.kept is None else b"".join(text[start:stop] for start, stop in self.kept.tolist())


class Found(NamedTuple):
    """What one block holds. Its lines count from 0."""

    span: Span
    lines: int
    evidence: list[Evidence]
    bad_rows: int = 0
    first_bad_line: int = 0


class BadBlock(NamedTuple):
    """A block with a bad line, whose number is known only once the blocks before it are counted."""

    block: Block


class Scanner(NamedTuple):
    layout: Layout
    declared: Sequence[Declared]
    mark: str | None  # of --decimal
    skips_bad_rows: bool

    def scan(self, block: Block) -> Found | BadBlock:
        """Scan a block, on any thread."""
        try:
            return self.scan_clean(block) or self.scan_by_record(block, 0)
        except DataError:
            return BadBlock(block)

    def scan_numbers(self, text: memoryview) -> Found | None:
        """Scan lines of nothing but plain numbers, or return None.

        Those have no quote, header or encoding to look for, which holds the GIL for half as long as the survey takes.
        """
        dialect, header, count = self.layout.dialect, self.layout.header, len(self.declared)
        if dialect.byte != dialect.separator or (header and not header.strip(plain.NUMBER_BYTES + dialect.byte)):
            return None
        first_lines = text[: text[:PROBED_BYTES].tobytes().rfind(b"\n") + 1]
        for part in (first_lines or text, text):
            surveyed = plain.survey(part, dialect.byte, count)
            if surveyed is None or any(own & plain.NO_NUMBER for own in surveyed[1]):
                return None
            rows, facts = surveyed
        evidence = [own for at in range(count) if (own := self._plain_evidence(at, facts[at], rows))]
        return Found(Span(0, 0, 0, len(text), rows, facts, None), rows, evidence) if len(evidence) == count else None

    def scan_clean(self, block: Block) -> Found | None:
        """Scan a block at once, or return None if it may have records to leave out."""
        if self._may_be_clean(block):
            with contextlib.suppress(pa.ArrowInvalid):
                found, misfits = self._survey(block.text)
                if not misfits:
                    return found
        return None

    def scan_by_record(self, block: Block, line: int) -> Found:
        """Scan a block that begins on that line, and may have records to leave out."""
        good: list[Record] = []
        faults: dict[int, DataError] = {}
        for record in self.layout.dialect.records(block.text, line):
            if self._holds_nothing(record):
                continue
            if fault := self._fault(record):
                faults[record.line] = fault
            else:
                good.append(record)
        while True:
            kept = _runs(good)
            found, misfits = self._survey(Span(0, 0, 0, 0, 0, None, kept).good_text(block.text))
            if not misfits:
                break
            faults |= {good[row].line: self._misfit(good[row], column) for row, column in misfits.items()}
            good = [record for row, record in enumerate(good) if row not in misfits]
        if faults and not self.skips_bad_rows:
            raise faults[min(faults)]
        span = found.span._replace(size=len(block.text), kept=kept)
        return Found(span, line_count(block.text), found.evidence, len(faults), min(faults, default=0))

    def line_of(self, text: bytes, span: Span, row: int) -> int:
        """Return the line on which a block's row begins."""
        records = (record for record in self.layout.dialect.records(text, span.line) if record.text)
        if (kept := span.kept) is not None:
            records = (record for record in records if np.searchsorted(kept.ravel(), record.start, "right") % 2)
        return next(record.line for index, record in enumerate(records) if index == row)

    def _may_be_clean(self, block: Block) -> bool:
        text, dialect, header = block.text, self.layout.dialect, self.layout.header
        if not block.has_sound_quotes or (dialect.byte != dialect.separator and dialect.byte in text):
            return False
        # A look for its first byte is many times faster, and settles it for a block of numbers.
        if header and header[:1] in text and (text.startswith(header) or _has_line(text, header)):
            return False
        return text.isascii() or (BOM not in text and not encoding_fault(Record(text, 0, 0, 0, True)))

    def _holds_nothing(self, record: Record) -> bool:
        """Return whether this is an empty row, or the header again, as where files were joined."""
        dialect, text = self.layout.dialect, record.text
        if text == self.layout.header or not (text.strip(dialect.separator) or any(dialect.fields(text))):
            return True
        return len(self.declared) > 1 and text.isspace() and dialect.separator not in text

    def _fault(self, record: Record) -> DataError | None:
        dialect, expected = self.layout.dialect, len(self.declared)
        if not record.is_sound:
            cause = f"line {record.line} has a quote that does not close at the end of its field"
            return DataError(cause, hint=f"{QUOTE_HINT} {SKIP_HINT}")
        if (count := len(dialect.fields(record.text))) != expected:
            cause = f"line {record.line} has {count} field{'s' * (count != 1)} instead of {expected}"
            return DataError(cause, hint=f"A field with the separator in it needs quotes. {SKIP_HINT}")
        if dialect.byte != dialect.separator and dialect.byte in record.text:
            return DataError(f"line {record.line} has the control character 0x1f", hint=SKIP_HINT)
        return encoding_fault(record)

    def _misfit(self, record: Record, column: int) -> DataError:
        name, declared = self.layout.names[column], self.declared[column]
        text = self.layout.dialect.fields(record.text)[column].decode()
        hint = SKIP_HINT
        if isinstance(declared, TimeType) and not declared.spelling:
            hint = f"Give its format, as in --dtype {shlex.quote(f'{name}={declared.name}:%Y%m%d')}. {hint}"
        return DataError(f"on line {record.line}, {text[:60]!r} is no {declared}", hint=hint, column=name)

    def _survey(self, text: bytes) -> tuple[Found, dict[int, int]]:
        """Survey records with sound quotes. Also return the rows that do not fit a --dtype, each with its column.

        Raise ArrowInvalid for an empty row, and for one with too few or too many fields.
        """
        dialect, count, size = self.layout.dialect, len(self.declared), len(text)
        if not text:
            return Found(Span(0, 0, 0, 0, 0, None, None), 0, [Evidence()] * count), {}
        text = dialect.with_one_byte(text)
        surveyed = None if dialect.is_quoted(text) else plain.survey(text, dialect.byte, count)
        evidence: dict[int, Evidence] = {}
        if surveyed is None:
            texts = dialect.texts(text, count, range(count))
            rows, lines, facts = len(texts[0]), line_count(text), None
            masks = [null_mask(own) for own in texts.values()]
            if all(mask is not None for mask in masks) and np.logical_and.reduce(masks).any():  # type: ignore[arg-type]
                raise pa.ArrowInvalid("a row is empty")
        else:
            rows, facts = surveyed
            lines = rows
            evidence = {at: own for at in range(count) if (own := self._plain_evidence(at, facts[at], rows))}
            texts = dialect.texts(text, count, [at for at in range(count) if at not in evidence])
        misfits: dict[int, int] = {}
        for column, own_texts in texts.items():
            evidence[column], mask = columns.survey(own_texts, self.declared[column], self.mark)
            if mask is not None:
                misfits = dict.fromkeys(np.flatnonzero(mask).tolist(), column) | misfits
        return Found(Span(0, 0, 0, size, rows, facts, None), lines, [evidence[at] for at in range(count)]), misfits

    def _plain_evidence(self, column: int, facts: int, rows: int) -> Evidence | None:
        declared, readings = self.declared[column], plain.READINGS.get(facts)
        if declared == pa.string():
            return Evidence(frozenset())
        if readings is None or (self.mark == "," and facts & plain.FRACTION):
            return None
        if declared is None:
            return Evidence(readings, typed=rows, has_non_integers=bool(facts & plain.FRACTION))
        is_number = not isinstance(declared, TimeType) and declared != pa.bool_()
        return Evidence(frozenset(REAL[reading.decimal_mark] for reading in readings)) if is_number else None


class Scan:
    """What all the blocks of one version of a file hold."""

    def __init__(self, version: object, scanner: Scanner, blocks: Iterable[Found | BadBlock]) -> None:
        self.version, self.scanner = version, scanner
        self.spans: list[Span] = []  # those that have rows
        self.evidence = [Evidence()] * len(scanner.declared)
        self.rows = self.bad_rows = 0
        self.first_bad_line: int | None = None
        self._offset, self._line = scanner.layout.start, scanner.layout.line
        try:
            for found in blocks:
                # With its first line known, a bad block raises its error.
                self._add(scanner.scan_by_record(found.block, self._line) if isinstance(found, BadBlock) else found)
        except Endless as error:
            raise error.on(self._line) from None
        if self.bad_rows and not self.rows:
            hint = "Run it without --bad-rows skip, to see what is wrong with the first."
            raise DataError(f"every row is bad, from line {self.first_bad_line} on", hint=hint)

    def _add(self, found: Found) -> None:
        if found.span.rows:
            self.spans.append(found.span._replace(offset=self._offset, line=self._line, row=self.rows))
        if found.bad_rows and not self.bad_rows:
            self.first_bad_line = self._line + found.first_bad_line
        self.evidence = [known.then(new, self.rows) for known, new in zip(self.evidence, found.evidence, strict=True)]
        self.rows += found.span.rows
        self.bad_rows += found.bad_rows
        self._offset += found.span.size
        self._line += found.lines


def _has_line(text: bytes, start: bytes) -> bool:
    return b"\n" + start in text or (b"\r" in text and b"\r" + start in text)


def _runs(records: Sequence[Record]) -> HostArray:
    """Return the start and the stop of each run of neighbouring records."""
    runs: list[list[int]] = []
    for record in records:
        if runs and runs[-1][1] == record.start:
            runs[-1][1] = record.stop
        else:
            runs.append([record.start, record.stop])
    return np.array(runs, np.int64).reshape(-1, 2)


def joined_spans(spans: Iterable[Span], fits: Callable[[Span], bool]) -> Iterator[Span]:
    """Join neighbours that have the same facts and leave no record out, for as long as the result fits."""
    run: Span | None = None
    for span in spans:
        if run is not None:
            both = run._replace(size=run.size + span.size, rows=run.rows + span.rows)
            are_alike = run.facts == span.facts and run.kept is None and span.kept is None
            if are_alike and run.offset + run.size == span.offset and fits(both):
                run = both
                continue
            yield run
        run = span
    if run is not None:
        yield run


def texts_of(parts: Iterator[bytes], position: int, spans: Iterable[Span]) -> Iterator[bytes]:
    """Yield the text of each span, from the parts of a text that begin at `position`."""
    held = bytearray()
    for span in spans:
        # Only the last span ends after the text, by the line end that it was given.
        while position + len(held) < span.offset + span.size:
            held += next(parts, b"\n")
            unwanted = min(len(held), span.offset - position)
            del held[:unwanted]
            position += unwanted
        start = span.offset - position
        yield bytes(held[start : start + span.size])
