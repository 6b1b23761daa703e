"""Tokenizes each chunk's texts or chats, on the host."""

import functools
import os
import threading
from collections.abc import Mapping, Sequence

import pyarrow as pa

from seqtool.data.arrow_buffers import null_mask
from seqtool.data.column import Column
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.errors import DataError
from seqtool.runtime.processes import Processes
from seqtool.runtime.resources import Resources
from seqtool.stages.base import ChunkStage, Run
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.text.columns import TextSettings, Tokenizing, build_engine, set_up
from seqtool.text.layout import ChatSettings
from seqtool.text.tokenizer import Tokenizer

IDS = ColumnType(pa.int32(), is_sequence=True)
# Guesses for the memory budget. The engine counts a text as a cell for every 8 bytes, and a chat as one a message.
TOKENS_IN_A_TEXT_CELL = 4
TOKENS_IN_A_MESSAGE = 128
# fastokens holds the GIL for a fifth of its time, to take strings and give ids. A template holds it throughout.
TEXT_THREADS = 4
CHAT_THREADS = 1
# A byte of a chat takes about so many times as long as one of a text.
CHAT_SLOWDOWN = 4
# Threads would take a second or more over an input of this size, so processes take it from the start.
LARGE_TEXT_BYTES = 256 << 20
LARGE_CHAT_BYTES = 32 << 20
# A process with its chunk, and its tables for each byte of a tokenizer.json: GPT-2 has 1.4 MB, XLM-RoBERTa 9.
PROCESS_BYTES = 256 << 20
TABLE_GROWTH = 32


class TokenizeStage(ChunkStage):
    works_on_device = False

    def __init__(
        self,
        step: Step,
        tokenizer: Tokenizer,
        settings: TextSettings | ChatSettings,
        reads: Sequence[str],
        writes: Sequence[str],
    ) -> None:
        super().__init__(step, reads, dict.fromkeys(writes, IDS))
        self._tokenizer, self._is_chat = tokenizer, isinstance(settings, ChatSettings)
        self._work = Tokenizing(tokenizer.name, tokenizer.digest, settings)
        self.chunk_bytes = tokenizer.engine_class.chunk_bytes // (CHAT_SLOWDOWN if self._is_chat else 1)
        self._useful_threads = CHAT_THREADS if self._is_chat else TEXT_THREADS
        # A wrong template is a usage error.
        set_up(self._work)

    def describe(self) -> str:
        engine = self._tokenizer.provenance(self._tokenizer.engine_class)["engine"]
        return f"tokenize {self.reads[0]!r} on the host with {engine}, giving {', '.join(map(repr, self.writes))}"

    def most_cells(self, name: str, rows: int, cells: Mapping[str, int]) -> int:
        return (TOKENS_IN_A_MESSAGE if self._is_chat else TOKENS_IN_A_TEXT_CELL) * cells.get(self.reads[0], rows)

    def open(self) -> None:
        _processes(os.getpid())

    def prepare(self, run: Run) -> None:
        if _first_processes(self._tokenizer, self._is_chat, run.input_bytes or 0, run.resources):
            _processes(os.getpid()).expect_much_work()
        else:
            set_up(self._work).open()

    def run(self, context: ChunkContext) -> None:
        arrays = {name: as_arrow(context.columns[name]) for name in self.reads}
        most = context.processes(_process_bytes(self._tokenizer))
        if most > self._useful_threads:
            # A slice would be sent with all the rows that it was cut from.
            arrays = {name: pa.concat_arrays([array, array[:0]]) for name, array in arrays.items()}
        try:
            results = _processes(os.getpid()).call(self._useful_threads, most, self._work.tokenize, arrays)
        except DataError as error:
            raise context.error(self.step, error.row or 0, self.reads[0], error.cause, error.hint) from error
        for name, (values, offsets) in zip(self.writes, results, strict=True):
            context[name] = Column(IDS, values, offsets, null_mask(arrays[self.reads[0]]))
            context.count(self.step, name, len(values), len(values))


def warm_up(tokenizer: Tokenizer, is_chat: bool, parse_special: bool, input_bytes: int, resources: Resources) -> None:
    """Begin to build the engine where it will be used. That takes half a second, mostly without the GIL."""
    work = functools.partial(build_engine, tokenizer.name, parse_special and not is_chat)
    if count := _first_processes(tokenizer, is_chat, input_bytes, resources):
        work = functools.partial(_processes(os.getpid()).start, count, work)
    threading.Thread(target=work, name="seqtool-warm-up").start()


def _first_processes(tokenizer: Tokenizer, is_chat: bool, input_bytes: int, resources: Resources) -> int:
    """Return how many processes take an input from its start."""
    large, useful_threads = (LARGE_CHAT_BYTES, CHAT_THREADS) if is_chat else (LARGE_TEXT_BYTES, TEXT_THREADS)
    most = resources.processes(_process_bytes(tokenizer))
    return most if input_bytes >= large and most > useful_threads else 0


def _process_bytes(tokenizer: Tokenizer) -> int:
    return PROCESS_BYTES + TABLE_GROWTH * tokenizer.size


@functools.cache
def _processes(_owner: int) -> Processes:
    """Return the processes that all steps and shards share. A fork gets its own."""
    return Processes()
