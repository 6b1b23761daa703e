"""Neighbouring steps that only move cells, as one pass over each column."""

import itertools
from collections.abc import Iterable, Mapping

from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.stages.fused_pass import FusedPass
from seqtool.stages.program import MAX_OPS, Op, Program, RowNumber


class Fused(ChunkStage):
    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self.programs: dict[str, Program] = {}
        # Results that nothing uses are still measured: fusion must not hide an error.
        self.unused: list[Program] = []
        self.alignments: list[tuple[Step, dict[str, Program]]] = []

    def can_extend(self, sources: Iterable[str], operands: Iterable[str], more_ops: int) -> bool:
        """Return whether a step can join the pass. Only the next pass can read an operand that this one writes."""
        programs = [self.programs[name] for name in sources if name in self.programs]
        has_room = all(program.can_grow and len(program.ops) + more_ops <= MAX_OPS for program in programs)
        return has_room and not any(name in self.programs for name in operands)

    def assign(self, step: Step, name: str, program: Program) -> None:
        old = self.programs.get(name)
        if old is not None and (old.source != program.source or not _starts_with(program.ops, old.ops)):
            self.unused.append(old)
        self.programs[name] = program
        if step not in self.steps:
            self.fused_steps.append(step)

    def push_projection(self, needed: list[str]) -> list[str] | None:
        unneeded = [program for name, program in self.programs.items() if name not in needed]
        self.unused = [program for program in (*self.unused, *unneeded) if program.can_fail]
        self.programs = {name: program for name, program in self.programs.items() if name in needed}
        compared = [program for _, programs in self.alignments for program in programs.values()]
        everything = [*self.programs.values(), *self.unused, *compared]
        self.reads = [name for program in everything for name in program.reads]
        self.writes = {name: program.type for name, program in self.programs.items()}
        operands = (number for program in self.programs.values() for op in program.ops for number in (op.a, op.b))
        self.scope = "numbered" if any(isinstance(number, RowNumber) for number in operands) else "row"
        return super().push_projection(needed) if everything else None

    def most_cells(self, name: str, rows: int, cells: Mapping[str, int]) -> int:
        return self.programs[name].most_cells(rows, cells[self.programs[name].source])

    def run(self, context: ChunkContext) -> None:
        fused = FusedPass(context)
        # Everything is begun before anything is waited for.
        results = {name: fused.begin(program) for name, program in self.programs.items()}
        for program in self.unused:
            fused.offsets(program)
        for step, programs in self.alignments:
            fused.compare(step, programs)
        fused.raise_first_fault()
        finished = {name: fused.finish(self.programs[name], column) for name, column in results.items()}
        for name, column in finished.items():
            context[name] = column

    def describe(self) -> str:
        lines = ["one pass over each column"]
        for name, program in self.programs.items():
            ops = [*map(str, program.ops), *["inside each cell"] * (program.inner is not None)]
            ops += ["lengths"] * (not program.type.is_sequence)
            lines.append(f"{name!r} = {' > '.join([repr(program.source), *ops])}")
        return "\n".join(lines)


def _starts_with(ops: tuple[Op, ...], start: tuple[Op, ...]) -> bool:
    return all(first is second for first, second in itertools.zip_longest(ops[: len(start)], start))
