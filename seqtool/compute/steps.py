"""The steps of a fused chain, and how they are described to a kernel."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from seqtool._native import CONSTANT, COUNTING_FROM, COUNTING_MODULO, OP_CUTS, STEP_WORDS
from seqtool.compute.layout import integer_kind
from seqtool.data.column import Array, HostArray
from seqtool.devices.base import Device

# OP_CUTS has the most runs that each operator adds to a row, in the order of their codes.
_OP_CODES = {name: code for code, name in enumerate(OP_CUTS)}


class Counting(NamedTuple):
    """An operand that counts the rows: from `number`, or with `wraps` from 0 and modulo `number`."""

    number: int
    wraps: bool = False


# A constant, a count, or an integer array on the device with a number for each row.
Operand: TypeAlias = int | Counting | Array


class Move(NamedTuple):
    """One operator with its operands. `fill` is a Cell's pattern."""

    op: str
    a: Operand = 0
    b: Operand = 0
    fill: HostArray | None = None


COPY = Move("Trim")


class CellMap(NamedTuple):
    """Rearranges each cell. It is cut into equal parts, and `parts` names the source of each, or -1 for `fill`'s."""

    parts: HostArray  # int32
    fill: HostArray | None = None


def largest_parts(sources: HostArray) -> HostArray:
    """Return a CellMap's largest parts for a cell whose elements come from `sources`, or -1 for the fill."""
    flat = sources.reshape(-1)
    follows = np.where(flat[1:] < 0, flat[:-1] < 0, (flat[1:] == flat[:-1] + 1) & (flat[:-1] >= 0))
    run_starts = np.append(0, np.flatnonzero(~follows) + 1)
    part = math.gcd(len(flat), *run_starts.tolist(), *np.maximum(flat[run_starts], 0).tolist())
    return np.ascontiguousarray(flat[::part] // part, np.int32)


def step_words(device: Device, moves: Sequence[Move]) -> list[int]:
    """Return the Step structs of kernels/common/chain.h."""
    words: list[int] = []
    for op, a, b, fill in moves:
        words += _OP_CODES[op], *_operand(device, a), *_operand(device, b)
        words.append(0 if fill is None else device.address(device.constant(fill)))
    return words


def _operand(device: Device, operand: Operand) -> tuple[int, int]:
    if isinstance(operand, int):
        return CONSTANT, operand
    if isinstance(operand, Counting):
        return COUNTING_MODULO if operand.wraps else COUNTING_FROM, operand.number
    return integer_kind(operand.dtype), device.address(operand)


def chain_type(words: list[int]) -> str:
    """Return the Chain of kernels/cuda/chain.cuh that takes these words."""
    names = list(OP_CUTS)
    bound = (f"Bound<{names[words[at]]}, {words[at + 1]}, {words[at + 3]}>" for at in range(0, len(words), STEP_WORDS))
    return f"Chain<{', '.join(bound)}>"
