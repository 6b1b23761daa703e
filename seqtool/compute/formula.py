"""Straight-line code that runs once for each item: interpreted by blocks on the CPU, and compiled for a GPU."""

import functools
from collections.abc import Sequence

from seqtool.compute.instructions import TYPES, Instruction
from seqtool.compute.interpreter import Interpreter
from seqtool.compute.layout import Status, blocks_for
from seqtool.compute.row_index import NO_ROW_INDEX
from seqtool.compute.selection import Predicate
from seqtool.data.column import Array
from seqtool.devices.base import Argument, Device
from seqtool.devices.cpu import HOST, Cpu
from seqtool.devices.gpu import THREADS, Gpu

_STRUCT = """#include "cuda/formula.cuh"
namespace seq {{
struct Formula {{
  Fault* fault;
  RowIndex row_index;
  i64 arguments[{arguments}];

  template <int LANES> SEQ_FN u32 apply(i64 first) const {{
    u32 kept = 0;
    bool failed = false;
    RowCursor cursor;
    {before}
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) {{
      i64 item = first + lane;
{each}
    }}
    {after}
    // Only an item by itself says which check it fails, which keeps that work out of the usual path.
    if constexpr (LANES > 1) {{
#pragma unroll 1
      for (int lane = 0; failed && lane < LANES; ++lane) apply<1>(first + lane);
    }}
    return kept;
  }}
}};
}}
"""


class Formula:
    def __init__(self, instructions: Sequence[Instruction], arguments: int) -> None:
        self.instructions = instructions
        self.needs_rows = any(it.op == "Row" for it in instructions)
        self.has_checks = any(it.op == "Check" for it in instructions)
        self._arguments = arguments
        self._interpreter = Interpreter(instructions)
        # What reads or writes an array item by item, which the GPU does by whole vectors.
        self._streams = {
            number: it for number, it in enumerate(instructions) if it.op == "Store" or self._is_stream(it)
        }

    def run(
        self, device: Device, items: int, arguments: Sequence[Argument], row_index: tuple[Array, Array], status: Status
    ) -> None:
        """The status gets the lowest failed item, shifted by CHECK_BITS, with the number of its earliest check."""
        if isinstance(device, Cpu):
            self._interpreter.run(range(items), arguments, row_index, status)
        elif isinstance(device, Gpu):
            lanes = self._lanes(device, arguments)
            if lanes > 1 and all(lanes * _bits(it) < 128 for it in self._streams.values() if it.op == "Store"):
                # Narrow results are then written in larger pieces.
                lanes *= 2
            fields = (items, status.address(0), *row_index, *arguments)
            source = self._sources[False]
            device.launch(f"Evaluate<Formula, {lanes}>", blocks_for(items, THREADS * lanes), *fields, source=source)

    def as_predicate(self, gpu: Device, arguments: Sequence[Argument], status: Status) -> Predicate:
        """For a formula that needs no rows and has one Store: its value is used in place of being stored."""
        fields = (status.address(0), *NO_ROW_INDEX, *arguments)
        return Predicate("Formula", fields, self._lanes(gpu, arguments), self._sources[True])

    def registers_at(self, item: int, arguments: Sequence[Argument], row_index: tuple[Array, Array]) -> list[int]:
        """Every register's word for one item, from arguments on the host."""
        words: list[int] = self._interpreter.run(range(item, item + 1), arguments, row_index, Status(HOST, 1)).tolist()
        return words

    def _is_stream(self, it: Instruction) -> bool:
        return it.op == "Load" and self.instructions[it.b].op == "Item"

    def _lanes(self, gpu: Device, arguments: Sequence[Argument]) -> int:
        """How many items fill a vector of the widest array, or 1 if an array is not aligned."""
        if any(gpu.address(arguments[it.a]) % 16 for it in self._streams.values() if it.op == "Load"):
            return 1
        return 128 // max(map(_bits, self._streams.values()))

    @functools.cached_property
    def _sources(self) -> dict[bool, str]:
        return {is_predicate: self._source(is_predicate) for is_predicate in (False, True)}

    def _source(self, is_predicate: bool) -> str:
        """Only numbers and fixed names go into it: no text of the user's, such as a column's name."""
        before, after = [], []
        for number, (op, slot, _, kind) in self._streams.items():
            pack, first = f"Pack<{TYPES[kind]}, LANES>", f"({TYPES[kind]}*)arguments[{slot}] + first"
            if op == "Load":
                before.append(f"auto p{number} = {pack}::load({first});")
            elif not is_predicate:
                before.append(f"{pack} p{number};")
                after.append(f"p{number}.store({first});")
        statements = [self._statement(number, it, is_predicate) for number, it in enumerate(self.instructions)]
        return _STRUCT.format(
            arguments=self._arguments, before=" ".join(before), each="\n".join(statements), after=" ".join(after)
        )

    def _statement(self, number: int, it: Instruction, is_predicate: bool) -> str:
        op, a, b, c = it
        if op == "Check":
            return f"failed |= r{a} != 0; if (LANES == 1 && r{a}) fault->report(first << CHECK_BITS | {b});"
        if op == "Store":
            return (
                f"kept |= u32(r{b} != 0) << lane;"
                if is_predicate
                else f"p{number}.lanes[lane] = from_word<{TYPES[c]}>(r{b});"
            )
        if op == "Load":
            value = (
                f"to_word(p{number}.lanes[lane])"
                if number in self._streams
                else f"to_word((({TYPES[c]}*)arguments[{a}])[r{b}])"
            )
        else:
            special = {"Constant": f"i64({a % 2**64}ULL)", "Argument": f"arguments[{a}]", "Item": "item"}
            special["Row"] = f"cursor.seek(row_index, r{a})"
            value = special.get(op, f"operation::{op}(r{a}, r{b}, r{c})")
        return f"i64 r{number} = {value};"


def _bits(stream: Instruction) -> int:
    return int(TYPES[stream.c][1:])
