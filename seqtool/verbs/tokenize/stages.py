"""Tokenizes each chunk's texts or chats, on the host."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.data.arrow_buffers import null_mask
from seqtool.data.column import Column
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.errors import DataError
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.text.encoding import encode, surrounded
from seqtool.text.labels import Labeller
from seqtool.text.layout import Layout, Layouts
from seqtool.text.messages import read_messages, read_tools
from seqtool.text.template import Template
from seqtool.text.tokenizer import Tokenizer

IDS = ColumnType(pa.int32(), is_sequence=True)
# Guesses for the memory budget. The engine counts a text as a cell for every 8 bytes, and a chat as one a message.
TOKENS_IN_A_TEXT_CELL = 4
TOKENS_IN_A_MESSAGE = 128


class _Tokenizing(ChunkStage):
    works_on_device = False
    # A GPU saves none of its time.
    cpu_seconds = 0.0
    tokens_in_a_cell: int

    def __init__(self, step: Step, tokenizer: Tokenizer, reads: Sequence[str], writes: Sequence[str]) -> None:
        super().__init__(step, reads, dict.fromkeys(writes, IDS))
        self._tokenizer = tokenizer
        self.chunk_bytes = tokenizer.engine_class.chunk_bytes

    def describe(self) -> str:
        engine = self._tokenizer.provenance(self._tokenizer.engine_class)["engine"]
        return f"tokenize {self.reads[0]!r} on the host with {engine}, giving {', '.join(map(repr, self.writes))}"

    def most_cells(self, name: str, rows: int, cells: Mapping[str, int]) -> int:
        return self.tokens_in_a_cell * cells.get(self.reads[0], rows)

    def run(self, context: ChunkContext) -> None:
        arrays = [as_arrow(context.columns[name]) for name in self.reads]
        try:
            columns = self.tokenized(*arrays)
        except DataError as error:
            raise context.error(self.step, error.row or 0, self.reads[0], error.cause, error.hint) from error
        for name, column in zip(self.writes, columns, strict=True):
            context[name] = column
            context.count(self.step, name, len(column.values), len(column.values))

    def tokenized(self, *arrays: pa.Array) -> list[Column]:
        """Return the written columns for those that are read. A DataError has its row in the chunk."""
        raise NotImplementedError


class TextStage(_Tokenizing):
    tokens_in_a_cell = TOKENS_IN_A_TEXT_CELL

    def __init__(
        self,
        step: Step,
        tokenizer: Tokenizer,
        column: str,
        target: str,
        before: Sequence[int],
        after: Sequence[int],
        parse_special: bool,
    ) -> None:
        super().__init__(step, tokenizer, [column], [target])
        self._before, self._after, self._parse_special = before, after, parse_special

    def open(self) -> None:
        self._engine = self._tokenizer.encoder(self._parse_special)

    def tokenized(self, *arrays: pa.Array) -> list[Column]:
        texts, null_rows = _python_values(arrays[0]), null_mask(arrays[0])
        ids = encode(self._engine, texts if null_rows is None else [text or "" for text in texts])
        return [Column(IDS, *surrounded(ids, self._before, self._after, null_rows), null_rows)]


class ChatOptions(NamedTuple):
    labels: str | None
    last_answer: bool
    parse_special: bool
    append_eos: bool
    tools: str | None


class ChatStage(_Tokenizing):
    tokens_in_a_cell = TOKENS_IN_A_MESSAGE

    def __init__(
        self,
        step: Step,
        tokenizer: Tokenizer,
        column: str,
        target: str,
        templates: Mapping[str, str],
        origin: str,
        options: ChatOptions,
    ) -> None:
        reads, writes = [column, *filter(None, [options.tools])], [target, *filter(None, [options.labels])]
        super().__init__(step, tokenizer, reads, writes)
        self._options = options

        def layouts(source: str) -> Layouts:
            template = Template(source, origin, tokenizer.named)
            return Layouts(tokenizer, template, bool(options.labels), options.parse_special, options.append_eos)

        self._plain = layouts(templates["default"])
        self._with_tools = layouts(templates["tool_use"]) if options.tools and "tool_use" in templates else self._plain

    def open(self) -> None:
        self._engine = self._tokenizer.encoder(parse_special=False)
        self._labeller = Labeller(self._tokenizer, self._options.last_answer)

    def tokenized(self, *arrays: pa.Array) -> list[Column]:
        chats, null_rows = _python_values(arrays[0]), null_mask(arrays[0])
        tools = _python_values(arrays[1]) if len(arrays) > 1 else [None] * len(chats)
        layouts = []
        for row, chat in enumerate(chats):
            try:
                layouts.append(Layout("", 0, ()) if chat is None else self._layout(chat, tools[row]))
            except DataError as error:
                error.row = row
                raise
        ids = encode(self._engine, [layout.text for layout in layouts])
        results = [ids.values, self._labeller.labels(layouts, ids)] if self._options.labels else [ids.values]
        return [Column(IDS, values, ids.offsets, null_rows) for values in results]

    def _layout(self, chat: list[Any], stored_tools: Any) -> Layout:
        tools = None if stored_tools is None else read_tools(stored_tools)
        return (self._plain if tools is None else self._with_tools).of(read_messages(chat), tools)


def _python_values(array: pa.Array) -> list[Any]:
    try:
        values: list[Any] = array.to_pylist()
    except UnicodeDecodeError:
        values = []
        for row, value in enumerate(array):
            try:
                values.append(value.as_py())
            except UnicodeDecodeError as error:
                raise DataError(f"the text is not UTF-8: {error.reason} at byte {error.start}", row=row) from None
    return values
