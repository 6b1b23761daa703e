"""Runs a formula on the CPU, by blocks of items. What a row's or a cell's items share is worked out once."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from seqtool import _native
from seqtool._native import EACH_CELL, EACH_ITEM, EACH_ROW, ONCE, PRIMITIVES, ROW_ITEMS, SPARE_WORDS
from seqtool.compute.float32_lanes import GIVE_FLOAT32
from seqtool.compute.instructions import OPERATIONS, Instruction
from seqtool.compute.layout import Status
from seqtool.data.column import Array, HostArray
from seqtool.devices.base import Argument
from seqtool.devices.cpu import HOST

# So that a dozen registers stay in the first-level cache.
BLOCK_ITEMS = 256
# The largest cell, in items, that blocks are fitted to, and the smallest for which work is done once.
_MAX_CELL, _MIN_CELL = 1024, 8
_VECTOR_LANES = 16
# What a register varies with: the row, the place inside a cell, the cell, or the item. `|` combines them.
_ROW, _ELEMENT, _CELL, _ITEM = 0b001, 0b010, 0b101, 0b111
_SCOPES = {0: ONCE, _ELEMENT: ONCE, _ROW: EACH_ROW, _ROW | _ELEMENT: ROW_ITEMS, _CELL: EACH_CELL, _ITEM: EACH_ITEM}
# How a register gets from its scope to that of a reader, and in which scope that is done.
_SPREADS = {
    (EACH_ROW, ROW_ITEMS): (_native.ROWS_TO_ITEMS, ROW_ITEMS),
    (EACH_ROW, EACH_ITEM): (_native.ROWS_TO_ITEMS, ROW_ITEMS),
    (EACH_ROW, EACH_CELL): (_native.ROWS_TO_CELLS, EACH_CELL),
    (EACH_CELL, EACH_ITEM): (_native.CELLS_TO_ITEMS, EACH_ITEM),
}
_CODES = {name: code for code, name in enumerate(PRIMITIVES.split() + OPERATIONS)}
_DIVISIONS = {"FloorDivideU": "ItemQuotient", "ModuloU": "ItemRemainder"}


class Interpreter:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        instructions = [_of_item(instruction, instructions) for instruction in instructions]
        sizes = (it.a for op in ("ItemRow", "ItemRemainder") for it in instructions if it.op == op)
        self._cell_items = max(next(sizes, 1), 1)
        self._block_items = _block_items(self._cell_items)
        self._table = np.array(_schedule(instructions, self._block_items, self._cell_items), np.int64)

    def run(self, items: range, arguments: Sequence[Argument], offsets: Array | None, status: Status) -> HostArray:
        """Run whole cells, or one item, and return each register's first word for the last block."""
        block = min(len(items), self._block_items)
        registers = _aligned_words(len(self._table) * (block + SPARE_WORDS))
        words = np.array([HOST.address(argument) for argument in arguments], np.uint64)
        sizes, code = (items.start, items.stop, block, self._cell_items), (self._table, len(self._table))
        HOST.call("Formula", *sizes, registers, *code, status.address(0), offsets, words)
        return registers[:: block + SPARE_WORDS]


@functools.lru_cache(1024)
def result_of(op: str, words: tuple[int, int, int]) -> int:
    """Return what an operation makes of three words."""
    instructions = [*(Instruction("Constant", word) for word in words), Instruction(op, 0, 1, 2)]
    return int(Interpreter(instructions).run(range(1), [], None, Status(HOST, 1))[3])


def _block_items(cell_items: int) -> int:
    """Return at least BLOCK_ITEMS, in whole cells and whole vectors as far as the block stays small."""
    step = next(size for size in (math.lcm(cell_items, _VECTOR_LANES), cell_items, 1) if size <= _MAX_CELL)
    return -(-BLOCK_ITEMS // step) * step


def _schedule(instructions: Sequence[Instruction], block_items: int, cell_items: int) -> list[tuple[int, ...]]:
    """Return the Instruction structs. A register keeps its number, and those of Spread come after all others."""
    table: list[tuple[int, ...]] = []
    varies: list[int] = []
    spread: dict[tuple[int, int], int] = {}
    read = {register for instruction in instructions for register in instruction.reads}

    def in_scope(register: int, wanted: int) -> int:
        if (_SCOPES[varies[register]], wanted) not in _SPREADS:
            return register
        spreading, scope = _SPREADS[_SCOPES[varies[register]], wanted]
        if (register, spreading) not in spread:
            spread[register, spreading] = out = len(instructions) + len(spread)
            op = "Spread32" if instructions[register].op in GIVE_FLOAT32 else "Spread"
            table.append((_CODES[op], register, 0, spreading, out, scope))
        return spread[register, spreading]

    for number, instruction in enumerate(instructions):
        own = _varies_by_itself(instruction, block_items, cell_items)
        varies.append(functools.reduce(int.__or__, (varies[register] for register in instruction.reads), own))
        scope = _SCOPES[varies[number]]
        op, a, b, c = instruction.reading([in_scope(register, scope) for register in instruction.reads])
        if op == "ItemRow":
            # It finds out whether a block stays inside a row, so it runs for each.
            op, scope = "Row", EACH_ITEM
        table.append((_CODES[op], a, b, c, number, scope if number in read or instruction.has_effect else ONCE))
    return table


def _varies_by_itself(instruction: Instruction, block_items: int, cell_items: int) -> int:
    op, size = instruction.op, instruction.a
    if op == "ItemRow":
        return _ROW
    if op == "ItemRemainder" and block_items % size == 0:
        return _ELEMENT
    if op == "ItemQuotient" and size == cell_items >= _MIN_CELL and block_items % size == 0:
        return _CELL
    return _ITEM if "Item" in op or instruction.has_effect else 0


def _of_item(instruction: Instruction, instructions: Sequence[Instruction]) -> Instruction:
    """Return a form that uses the items being consecutive, and does not read their register, if there is one."""
    op, a, b, c = instruction
    if op == "Load" and instructions[b].op == "Item":
        return Instruction("LoadItem", a, 0, c)
    if op == "Row":
        return Instruction("ItemRow", 1 if instructions[a].op == "Item" else instructions[instructions[a].b].a)
    is_division = op in _DIVISIONS and (instructions[a].op, instructions[b].op) == ("Item", "Constant")
    if is_division and 0 < instructions[b].a < 2**30:
        return Instruction(_DIVISIONS[op], instructions[b].a)
    return instruction


def _aligned_words(count: int) -> HostArray:
    """Allocate words on a cache line's edge: a vector that lies across two takes twice as long to load."""
    words = np.empty(count + 8, np.int64)
    first = -HOST.address(words) % 64 // 8
    return words[first : first + count]
