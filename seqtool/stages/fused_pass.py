"""One chunk's run through a fused pass: shared length passes, the first fault, and each step's counts."""

import numpy as np

from seqtool.compute.columns import first_cells, move_buffers
from seqtool.compute.layout import Rows
from seqtool.compute.move import Measurement, length_after, measure
from seqtool.compute.rows import length_at, lengths_of
from seqtool.compute.steps import Counting, Move, Operand
from seqtool.data.column import Array, Column
from seqtool.data.types import MAX_ROW_CELLS
from seqtool.devices.cpu import Cpu
from seqtool.errors import null_hint
from seqtool.stages.chunk_context import ALIGNMENT_HINT, ChunkContext
from seqtool.stages.counters import Cells, Counters, Step
from seqtool.stages.program import Number, Op, Program, RowNumber

# The row, the step, the column, the cause and the way out.
Fault = tuple[int, Step, str, str, str | None]


class FusedPass:
    def __init__(self, context: ChunkContext) -> None:
        self._context = context
        self._device = context.device
        # A column, its mask and its lengths share one length pass.
        self._measured: dict[object, tuple[Program, Measurement]] = {}
        self._faults: list[Fault] = []

    def offsets(self, program: Program) -> Array:
        self._check_nulls(program)
        measurement = self._measure(program)
        return self._context[program.source].offsets if measurement is None else measurement.offsets

    def begin(self, program: Program) -> Column:
        """Launch a program, and return its result, whose buffers may have room to spare."""
        device, source, offsets = self._device, self._context[program.source], self.offsets(program)
        if not program.type.is_sequence:
            return Column(program.type, lengths_of(device, offsets), null_rows=source.null_rows)
        cells = len(source.values)
        rows = target = Rows.between(source.offsets)
        measurement = self._measure(program)
        if measurement is not None:
            target = measurement.rows
            # A GPU would have to stop and wait for the exact number.
            exact = isinstance(device, Cpu)
            cells = measurement.cells[-1] if exact else program.most_cells(source.rows, cells)
        if program.is_mask:
            source = Column(program.type, device.empty(0, np.int8), source.offsets, source.null_rows)
        moves = [(self._move(op), op.fill) for op in program.ops]
        moved = move_buffers(device, source, rows, target, moves, cells, program.inner)
        return moved._replace(type=program.type, offsets=offsets)

    def compare(self, step: Step, programs: dict[str, Program]) -> None:
        found = self._context.misalignment({name: self.offsets(program) for name, program in programs.items()})
        if found:
            self._faults.append((found[0], step, found[1], found[2], ALIGNMENT_HINT))

    def raise_first_fault(self) -> None:
        for program, measurement in self._measured.values():
            refusal = measurement.refusal
            if refusal is not None:
                self._faults.append(self._explain(program, *refusal))
        if self._faults:
            row, step, column, cause, hint = min(self._faults, key=lambda fault: fault[:2])
            raise self._context.error(step, row, column, cause, hint)

    def finish(self, program: Program, result: Column) -> Column:
        measurement = self._measure(program)
        totals = [len(self._context[program.source].values)] if measurement is None else measurement.cells
        if not program.type.is_sequence:
            return result
        if not program.is_mask:
            self._count(program, totals)
        return first_cells(result, totals[-1])

    def _measure(self, program: Program) -> Measurement | None:
        ops = program.measured
        if not ops:
            return None
        key = (program.source, *(op[:3] for op in ops))
        if key not in self._measured:
            source = self._context[program.source]
            null_rows = None if source.null_rows is None else self._device.put(source.null_rows)
            moves = [self._move(op) for op in ops]
            width = program.type.length if null_rows is None else None
            self._measured[key] = program, measure(self._device, Rows.between(source.offsets), null_rows, moves, width)
        return self._measured[key][1]

    def _move(self, op: Op) -> Move:
        return Move(op.name, self._operand(op.a), self._operand(op.b))

    def _operand(self, number: Number) -> Operand:
        if isinstance(number, RowNumber):
            return Counting(self._context.start)
        return self._context[number].values if isinstance(number, str) else number

    def _check_nulls(self, program: Program) -> None:
        spared = self._context[program.source].null_rows
        for op in program.ops:
            if op.refuses_null_rows and spared is not None and spared.any():
                hint = "--null-rows empty pads such rows, and --null-rows drop leaves them out."
                self._faults.append((int(spared.argmax()), op.step, op.column, "the row is null", hint))
            for name in op.columns:
                nulls = self._context[name].null_rows
                if nulls is None:
                    continue
                rows = np.flatnonzero(nulls if spared is None else nulls & ~spared)
                if rows.size:
                    cause = f"{name!r} is null, where the step needs a number"
                    self._faults.append((int(rows[0]), op.step, op.column, cause, null_hint(name)))

    def _explain(self, program: Program, row: int, index: int, too_long: bool) -> Fault:
        ops = program.measured
        op = ops[index]
        if too_long or op.refusal is None:
            return row, op.step, op.column, f"a row can have at most {MAX_ROW_CELLS} cells", None
        numbers = [(self._number_at(each.a, row), self._number_at(each.b, row)) for each in ops[: index + 1]]
        earlier = [Move(each.name, _int64(a), _int64(b)) for each, (a, b) in zip(ops, numbers[:-1], strict=False)]
        length = length_after(length_at(self._device, self._context[program.source].offsets, row), earlier)
        return row, op.step, op.column, *op.refusal(length or 0, *numbers[-1])

    def _number_at(self, number: Number, row: int) -> int:
        if isinstance(number, RowNumber):
            return self._context.start + row
        return (
            int(self._device.get(self._context[number].values[row : row + 1])[0]) if isinstance(number, str) else number
        )

    def _count(self, program: Program, totals: list[int]) -> None:
        counts: Counters = {}
        position = 0
        for op in program.ops:
            before = totals[position]
            if op.is_measured:
                position += 1
            after = totals[position]
            dropped = max(0, before - after) if op.drops else 0
            padding = after - before if op.name.startswith("Fill") else 0
            key = op.step.number, op.column
            counts[key] = counts.get(key, Cells(before)).then(Cells(before, after, dropped, padding))
        self._context.counters.update(counts)


def _int64(number: int) -> int:
    return min(number, 2**63 - 1)
