"""Reductions and scans along each row, in the fixed order of kernels/common/folds.h."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from seqtool._native import FAN, NARROW_RUN, WIDE_RUN
from seqtool.compute.layout import Status, blocks_for, template, type_name
from seqtool.data.column import Array
from seqtool.devices.base import Argument, Device
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import THREADS, Gpu

_SOURCE = '#include "cuda/folds.cuh"\n'
# A GPU's thread reduces a whole segment of tensors, so those are short. Changing this changes the last bits of sums.
_REDUCED_TENSOR_RUNS = 8
# The size of each fold's State, at most, in words.
_STATE_WORDS = {"Variance": 4}


class _Fields(NamedTuple):
    """The struct FoldArguments."""

    rows: int
    offsets: Array
    elements: int
    values: Array
    nulls: Array | None
    out: Array
    overflowed: int
    out_nulls: Array | None
    segment_cells: int


def fold_rows(
    device: Device, how: str, offsets: Array, values: Array, nulls: Array | None, dtype: DTypeLike, status: Status
) -> Array:
    """Reduce each row to one cell, skipping nulls. `how` is OrderedSum, Variance, ArgMin or ArgMax."""
    out = device.empty((len(offsets) - 1, *values.shape[1:]), dtype)
    elements, run = math.prod(values.shape[1:]), _run_cells(values.dtype.itemsize)
    segment = run * (FAN if elements == 1 else _REDUCED_TENSOR_RUNS)
    _fold(device, how, _Fields(len(out), offsets, elements, values, nulls, out, status.address(0), None, segment), run)
    return out


def scan_rows(
    device: Device, how: str, offsets: Array, values: Array, nulls: Array | None, dtype: DTypeLike, status: Status
) -> tuple[Array, Array | None]:
    """Return a result for each value, and their nulls. `how` is RunningSum or LastValue.

    The status gets the lowest row in which a sum does not fit int64.
    """
    out, out_nulls = device.empty(values.shape, dtype), None if nulls is None else device.empty(values.shape, np.uint8)
    elements, run = math.prod(values.shape[1:]), _run_cells(out.dtype.itemsize)
    fields = _Fields(len(offsets) - 1, offsets, elements, values, nulls, out, status.address(0), out_nulls, run * FAN)
    _fold(device, how, fields, run, is_scan=True)
    return out, out_nulls


def _run_cells(value_bytes: int) -> int:
    return WIDE_RUN if value_bytes == 8 else NARROW_RUN


def _fold(device: Device, how: str, fields: _Fields, run: int, is_scan: bool = False) -> None:
    if fields.out.size == 0:
        return
    types = (fields.values.dtype, fields.out.dtype) if how.endswith("Sum") else (fields.values.dtype,)
    fold = template(how, *map(type_name, types))
    if isinstance(device, Cpu):
        device.call(f"{'ScanRows' if is_scan else 'FoldRows'}<{fold}>", *fields)
    elif isinstance(device, Gpu):
        _launch(device, fold, _STATE_WORDS.get(how, 2), fields, run, is_scan)


def _launch(gpu: Gpu, fold: str, state_words: int, fields: _Fields, run: int, is_scan: bool) -> None:
    def for_each(functor: str, count: int, *arguments: Argument) -> None:
        gpu.launch(f"ForEach<{functor}>", blocks_for(count, THREADS), count, *arguments, source=_SOURCE)

    cells, elements = len(fields.values), fields.elements
    slot_cells, step = (run, THREADS - FAN) if elements == 1 else (fields.segment_cells, 1)
    steps = blocks_for(cells // slot_cells + fields.rows, step)
    slot_rows = gpu.empty(steps + 1, np.int64)
    for_each("FindSlotRow", steps + 1, fields.rows, fields.offsets, slot_cells, step, slot_rows)
    segments = blocks_for(cells, fields.segment_cells)
    partials = gpu.empty((2 * segments + 2, elements, state_words), np.uint64)
    # A State may be a number of any size, so the array is passed by its address.
    arguments = (*fields, gpu.address(partials))

    def go_through_cells(which: str) -> None:
        parameters = (fold, f"Pass::{which}", fields.nulls is not None)
        if elements == 1:
            gpu.launch(template("FoldScalars", *parameters), steps, *arguments, slot_rows, source=_SOURCE)
        else:
            for_each(template("FoldTensors", *parameters, elements), steps * elements, *arguments, slot_rows)

    def join_segments(stride: int) -> None:
        if segments > stride:
            for_each(template("JoinSegments", fold, is_scan), segments * elements, *arguments, stride)

    if not is_scan:
        go_through_cells("REDUCE")
        join_segments(1)
        join_segments(FAN)
        return
    if segments > 1:
        go_through_cells("SCAN_TOTALS")
    join_segments(1)
    go_through_cells("SCAN")
