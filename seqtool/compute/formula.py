"""Straight-line code that runs once for each item: interpreted by blocks on the CPU, and compiled for a GPU."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqtool import _native
from seqtool.compute.finder import NO_FINDER
from seqtool.compute.layout import Status, blocks_for
from seqtool.compute.selection import Predicate
from seqtool.data.column import Array
from seqtool.devices.base import Argument, Device
from seqtool.devices.cpu import HOST, Cpu
from seqtool.devices.gpu import THREADS, Gpu

CHECK_BITS = 12  # as in kernels/common/arithmetic.h
TYPES = _native.NUMBERS.split()
_CODES = {
    name: code
    for code, name in enumerate(
        ["Constant", "Argument", "Item", "Row", "Load", "Store", "Check", *_native.OPERATIONS.split()]
    )
}
CPU_BLOCK = 512


class Instruction(NamedTuple):
    """Its result is the register of its own number. An operation of arithmetic.h reads the registers a, b and c.

    Constant  the word a               Argument  the number in argument a
    Item      the item's number        Row       the row of the cell in register a
    Load      from the array in argument a, at register b, of the type TYPES[c]
    Store     register b to the array in argument a, at the item, as TYPES[c]
    Check     reports the item and the number b if register a is not 0
    """

    op: str
    a: int = 0
    b: int = 0
    c: int = 0


class Formula:
    def __init__(self, instructions: Sequence[Instruction], arguments: int) -> None:
        self.instructions = instructions
        self.needs_rows = any(it.op == "Row" for it in instructions)
        self.has_checks = any(it.op == "Check" for it in instructions)
        self._arguments = arguments
        self._table = np.array([(_CODES[op], *rest) for op, *rest in instructions], np.int64)
        # The arrays that are read or written item by item, which the GPU does by whole vectors.
        self._streams = {it.a: TYPES[it.c] for it in instructions if it.op == "Store" or self._is_stream(it)}

    def run(
        self, device: Device, items: int, arguments: Sequence[Argument], finder: tuple[Array, Array], status: Status
    ) -> None:
        """The status gets the lowest failed item, shifted by CHECK_BITS, with the number of its earliest check."""
        if isinstance(device, Cpu):
            self._interpret(0, items, CPU_BLOCK, arguments, finder, status)
        elif isinstance(device, Gpu):
            widest = max(int(name[1:]) // 8 for name in self._streams.values())
            is_aligned = all(device.address(arguments[slot]) % 16 == 0 for slot in self._streams)
            lanes = max(4, 16 // widest) if is_aligned else 1
            fields = (items, status.address(0), *finder, *arguments)
            device.launch(
                f"Evaluate<Formula, {lanes}>", blocks_for(items, THREADS * lanes), *fields, source=self._source
            )

    def as_predicate(self, arguments: Sequence[Argument], status: Status) -> Predicate:
        """For a GPU, and a formula that needs no rows and has one Store: its value is used in place of being stored."""
        return Predicate("Formula", (status.address(0), *NO_FINDER, *arguments), self._predicate_source)

    def registers_at(self, item: int, arguments: Sequence[Argument], finder: tuple[Array, Array]) -> list[int]:
        """Every register's word for one item, from arguments on the host."""
        words: list[int] = self._interpret(item, item + 1, 1, arguments, finder, Status(HOST, 1)).tolist()
        return words

    def _interpret(
        self,
        first: int,
        end: int,
        block: int,
        arguments: Sequence[Argument],
        finder: tuple[Array, Array],
        status: Status,
    ) -> Array:
        registers = np.empty(len(self._table) * block, np.int64)
        words = np.array([HOST.address(argument) for argument in arguments], np.uint64)
        code = (self._table, len(self._table))
        HOST.call("Formula", first, end, block, registers, *code, status.address(0), *finder, words)
        return registers

    def _is_stream(self, it: Instruction) -> bool:
        return it.op == "Load" and self.instructions[it.b].op == "Item"

    @functools.cached_property
    def _source(self) -> str:
        stored = {it.a for it in self.instructions if it.op == "Store"}
        packs = {slot: f"Pack<{name}, LANES>" for slot, name in self._streams.items()}
        in_memory = {slot: f"{pack}::at(arguments[{slot}], first)" for slot, pack in packs.items()}
        return self._struct(
            "template <int LANES> SEQ_FN void apply(i64 first) const {",
            *(f"{pack} p{slot}{'' if slot in stored else ' = ' + in_memory[slot]};" for slot, pack in packs.items()),
            "RowCursor cursor;",
            "#pragma unroll",
            "for (int lane = 0; lane < LANES; ++lane) {",
            "i64 item = first + lane;",
            *(self._statement(number, it, in_packs=True) for number, it in enumerate(self.instructions)),
            "}",
            *(f"{in_memory[slot]} = p{slot};" for slot in stored),
        )

    @functools.cached_property
    def _predicate_source(self) -> str:
        statements = (self._statement(number, it, in_packs=False) for number, it in enumerate(self.instructions))
        return self._struct("SEQ_FN bool operator()(i64 item) const {", "bool kept;", *statements, "return kept;")

    def _struct(self, *method: str) -> str:
        # Only numbers and fixed names go into the source: no text of the user's, such as a column's name.
        fields = f"Fault* fault;\nRowFinder finder;\ni64 arguments[{self._arguments}];"
        lines = ['#include "cuda/formula.cuh"', "namespace seq {", "struct Formula {", fields, *method, "}", "};", "}"]
        return "\n".join(lines)

    def _statement(self, number: int, it: Instruction, in_packs: bool) -> str:
        op, a, b, c = it
        if op == "Check":
            return f"if (r{a}) fault->report(item << CHECK_BITS | {b});"
        if op == "Store":
            return f"p{a}.lanes[lane] = from_word<{TYPES[c]}>(r{b});" if in_packs else f"kept = r{b};"
        if op == "Load":
            in_pack = in_packs and self._is_stream(it)
            value = f"to_word(p{a}.lanes[lane])" if in_pack else f"to_word(((const {TYPES[c]}*)arguments[{a}])[r{b}])"
        else:
            special = {"Constant": f"i64({a % 2**64}ULL)", "Argument": f"arguments[{a}]", "Item": "item"}
            special["Row"] = f"cursor.seek(finder, r{a})"
            value = special.get(op, f"operation::{op}(r{a}, r{b}, r{c})")
        return f"i64 r{number} = {value};"
