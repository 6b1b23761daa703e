"""Runs a formula on the CPU, by blocks of items. What is the same for all items, or for a row's, is worked out once."""

import functools
from collections.abc import Sequence

import numpy as np

from seqtool._native import EACH_ITEM, EACH_ROW, ONCE, PRIMITIVES, SPARE_WORDS
from seqtool.compute.instructions import OPERATIONS, Instruction
from seqtool.compute.layout import Status
from seqtool.compute.row_index import NO_ROW_INDEX
from seqtool.data.column import Array, HostArray
from seqtool.devices.base import Argument
from seqtool.devices.cpu import HOST

# So that a dozen registers stay in the first-level cache.
BLOCK_ITEMS = 256
_CODES = {name: code for code, name in enumerate(PRIMITIVES.split() + OPERATIONS)}
_DIVISIONS = {"FloorDivideU": "ItemQuotient", "ModuloU": "ItemRemainder"}


class Interpreter:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._table = np.array(_schedule(instructions), np.int64)

    def run(
        self, items: range, arguments: Sequence[Argument], row_index: tuple[Array, Array], status: Status
    ) -> HostArray:
        """Run the items, and return each register's first word for the last block."""
        block = min(len(items), BLOCK_ITEMS)
        registers = _aligned_words(len(self._table) * (block + SPARE_WORDS))
        words = np.array([HOST.address(argument) for argument in arguments], np.uint64)
        code = (self._table, len(self._table))
        HOST.call("Formula", items.start, items.stop, block, registers, *code, status.address(0), *row_index, words)
        return registers[:: block + SPARE_WORDS]


@functools.lru_cache(1024)
def result_of(op: str, words: tuple[int, int, int]) -> int:
    """Return what an operation makes of three words."""
    instructions = [*(Instruction("Constant", word) for word in words), Instruction(op, 0, 1, 2)]
    return int(Interpreter(instructions).run(range(1), [], NO_ROW_INDEX, Status(HOST, 1))[3])


def _schedule(instructions: Sequence[Instruction]) -> list[tuple[int, ...]]:
    """Return the Instruction structs. A register keeps its number, and those of Spread come after all others."""
    table: list[tuple[int, ...]] = []
    scopes: list[int] = []
    spread: dict[int, int] = {}

    quicker = [_of_item(instruction, instructions) for instruction in instructions]
    read = {register for own, other in zip(instructions, quicker, strict=True) if not other for register in own.reads}

    def for_each_item(register: int) -> int:
        if scopes[register] == EACH_ROW and register not in spread:
            spread[register] = len(instructions) + len(spread)
            table.append((_CODES["Spread"], register, 0, 0, spread[register], EACH_ITEM))
        return spread.get(register, register)

    for number, instruction in enumerate(instructions):
        scope = max((scopes[register] for register in instruction.reads), default=ONCE)
        if instruction.op == "Row":
            scope = EACH_ROW
        elif instruction.op == "Item" or instruction.has_effect:
            scope = EACH_ITEM
        operands = instruction.reading([*map(for_each_item, instruction.reads)]) if scope == EACH_ITEM else instruction
        op, a, b, c = quicker[number] or operands
        table.append((_CODES[op], a, b, c, number, ONCE if op == "Item" and number not in read else scope))
        scopes.append(scope)
    return table


def _of_item(instruction: Instruction, instructions: Sequence[Instruction]) -> Instruction | None:
    """Return a form that uses the items being consecutive, and does not read their register, if there is one."""
    op, a, b, _ = instruction
    if op == "Load" and instructions[b].op == "Item":
        return instruction._replace(op="LoadItem")
    is_division = op in _DIVISIONS and (instructions[a].op, instructions[b].op) == ("Item", "Constant")
    return Instruction(_DIVISIONS[op], instructions[b].a) if is_division and 0 < instructions[b].a < 2**30 else None


def _aligned_words(count: int) -> HostArray:
    """Allocate words on a cache line's edge: a vector that lies across two takes twice as long to load."""
    words = np.empty(count + 8, np.int64)
    first = -HOST.address(words) % 64 // 8
    return words[first : first + count]
