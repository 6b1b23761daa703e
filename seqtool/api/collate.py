"""Brings batches to a fixed size on a GPU with one launch for each column, and no wait.

Where no row can be refused and the result's shape is known, nothing about the launch depends on the rows' lengths. So
it is worked out once for a number of rows, which is what a training loop asks for thousands of times.
"""

from collections.abc import Mapping

from seqtool.compute.gpu_move import GpuMove
from seqtool.compute.layout import Rows
from seqtool.compute.rows import even_offsets
from seqtool.compute.steps import Move
from seqtool.data.column import AnyColumn, Column
from seqtool.data.types import MAX_ROW_CELLS
from seqtool.devices.gpu import Gpu
from seqtool.plan.plan import Plan
from seqtool.stages.fused import Fused
from seqtool.stages.program import MAX_OPS, Program

# With so few cells in a batch, and numbers so small, no row can grow past MAX_ROW_CELLS. An operator adds two at most.
MOST_CELLS = MAX_ROW_CELLS // 2
LARGEST_NUMBER = MOST_CELLS // (2 * MAX_OPS)
# What is kept for a number of rows grows with it.
MOST_ROWS = 1 << 18


class Collate:
    def __init__(self, gpu: Gpu, plan: Plan, programs: Mapping[str, Program], rows: int) -> None:
        self._gpu = gpu
        self.names = list(plan.schema.types)
        self.columns = {}
        for name, program in programs.items():
            kind, width = program.type, program.type.length or 0
            moves = [Move(op.name, op.a, op.b, op.fill.pattern if op.fill else None) for op in program.ops]
            launch = GpuMove(gpu, Rows(rows, width=width), moves, kind.cell_bytes, rows * width)
            self.columns[name] = (
                program,
                launch,
                (rows * width, *kind.cell_shape),
                kind.dtype,
                even_offsets(gpu, rows, width),
            )
        # Later calls may come on other streams.
        gpu.wait()

    @classmethod
    def of(cls, gpu: Gpu, plan: Plan, rows: int) -> "Collate | None":
        """Return the launches for that many rows, if the plan is one fused stage that can refuse no row."""
        stage = plan.stages[0] if len(plan.stages) == 1 else None
        if not isinstance(stage, Fused) or plan.prepasses or not 0 < rows <= MOST_ROWS:
            return None
        is_certain = not (stage.unused or stage.alignments) and all(map(_is_certain, stage.programs.values()))
        return cls(gpu, plan, stage.programs, rows) if is_certain else None

    def __call__(self, columns: Mapping[str, AnyColumn]) -> dict[str, AnyColumn] | None:
        """Return the results, or None if these columns need the general way."""
        gpu, results = self._gpu, dict(columns)
        for name, (program, launch, shape, dtype, offsets) in self.columns.items():
            source = columns[program.source]
            if not isinstance(source, Column) or source.nulls is not None or source.null_rows is not None:
                return None
            if len(source.values) > MOST_CELLS or gpu.address(source.values) % launch.unit:
                return None
            out = gpu.empty(shape, dtype)
            launch(Rows.between(source.offsets), None if program.is_mask else source.values, out)
            results[name] = Column(program.type, out, offsets)
        return {name: results[name] for name in self.names}


def _is_certain(program: Program) -> bool:
    numbers = [number for op in program.ops for number in (op.a, op.b)]
    is_plain = all(op.refusal is None and (op.fill is None or op.fill.nulls is None) for op in program.ops)
    is_small = all(isinstance(number, int) and abs(number) <= LARGEST_NUMBER for number in numbers)
    return bool(program.type.length and program.type.cell_bytes) and program.inner is None and is_plain and is_small
