"""Rewrites a formula's float32 arithmetic for the CPU, so that it runs in lanes of 32 bits and not of 64.

No bit changes: a sum, difference, product or quotient of two float32 that is rounded to float64 and then to float32 is
the one that float32 arithmetic gives (Figueroa, "When is double rounding innocuous?", 1995).

Narrow and Widen convert a register from and to words. The other instructions are those of their names without the 32.
"""

from collections.abc import Sequence

import numpy as np

from seqtool.compute.instructions import TYPES, Instruction, without_unused

_ARITHMETIC = {f"{name}F": f"{name}32" for name in ("Add", "Subtract", "Multiply", "Divide")}
# The instructions whose register has lanes of 32 bits.
GIVE_FLOAT32 = {"Narrow", "LoadItem32", *_ARITHMETIC.values()}
_FLOAT32 = TYPES.index("f32")


def with_float32_lanes(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Return a formula with the same stores and checks. Its registers have other numbers."""
    code: list[Instruction] = []
    words: list[int] = []  # each old register's new number
    narrow: dict[int, int] = {}  # and that of its value as a float32
    is_exact: list[bool] = []

    def add(instruction: Instruction) -> int:
        code.append(instruction)
        return len(code) - 1

    def narrowed(register: int) -> int:
        if register not in narrow:
            op, a, b, _ = instructions[register]
            is_stream = op == "Load" and instructions[b].op == "Item"
            narrow[register] = add(
                Instruction("LoadItem32", a) if is_stream else Instruction("Narrow", words[register])
            )
        return narrow[register]

    def is_float32_arithmetic(register: int) -> bool:
        op, a, b, _ = instructions[register]
        return op in _ARITHMETIC and is_exact[a] and is_exact[b]

    def rounded(register: int) -> int:
        op, a, b, _ = instructions[register]
        return add(Instruction(_ARITHMETIC[op], narrowed(a), narrowed(b)))

    for number, instruction in enumerate(instructions):
        op, a, b, c = instruction
        if op == "ToFloat32F" and is_float32_arithmetic(a):
            narrow[number] = rounded(a)
            words.append(add(Instruction("Widen", narrow[number])))
        elif op == "Store" and c == _FLOAT32 and is_float32_arithmetic(b):
            words.append(add(Instruction("Store32", a, rounded(b))))
        else:
            words.append(add(instruction.reading([words[register] for register in instruction.reads])))
        is_exact.append(_is_float32(instruction, is_exact))
    return without_unused(code)[0]


def _is_float32(instruction: Instruction, earlier: list[bool]) -> bool:
    """Return whether the result, read as a float, is one that float32 holds."""
    op, a, b, c = instruction
    if op == "Constant":
        value = np.int64(a).view(np.float64)
        with np.errstate(all="ignore"):
            return bool(np.float64(np.float32(value)) == value)
    if op in ("MinimumF", "MaximumF"):
        return earlier[a] and earlier[b]
    return c == _FLOAT32 if op == "Load" else op.endswith("32") or op.startswith("ToFloat32")
