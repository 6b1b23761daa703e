"""The stages around the draw: one finds each row's source and size, and one repeats the rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqtool.compute.key_table import Keys, KeyTable
from seqtool.data.chunk import Chunk
from seqtool.data.column import Column, HostArray
from seqtool.data.from_arrow import as_column, row_offsets
from seqtool.data.types import ColumnType
from seqtool.errors import DataError, UsageError, did_you_mean
from seqtool.options.weights import NULL
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.stages.repeat import RepeatRows
from seqtool.verbs.mix.draw import INT64, Mixture

INT32 = ColumnType(pa.int32())
_NO_WEIGHT = -1


class FindSources(ChunkStage):
    """Writes the number of each row's source, and its cells in the `sized` columns if there are any."""

    def __init__(self, step: Step, mixture: Mixture, sized: Sequence[str], source: str, size: str | None) -> None:
        super().__init__(step, [mixture.column, *sized], {source: INT32} | ({} if size is None else {size: INT64}))
        self._column, self._sized, self._source, self._size = mixture.column, sized, source, size
        self._names = [source.name for source in mixture.sources]
        values = {number: source.value for number, source in enumerate(mixture.sources) if source.value is not None}
        self._table = KeyTable(Keys.joined(list(values.values()))) if values else None
        # By a value's code in the table.
        self._numbers = np.array([_NO_WEIGHT, *values], np.int32)
        if self._table is not None and len(self._table.firsts) < len(values):
            again = int((self._table.codes != np.arange(1, len(values) + 1)).argmax())
            name = self._names[self._numbers[again + 1]]
            raise UsageError(f"--weights names the value {name} twice, in two spellings", column=mixture.column)

    def describe(self) -> str:
        return f"find each row's weight by {self._column!r}"

    def run(self, context: ChunkContext) -> None:
        keys = Keys.of(context.finish([self._column]).fetched(context.device.get).columns[self._column])
        codes = np.zeros(context.rows, np.int32) if self._table is None else self._table.find(keys)
        numbers = self._numbers[codes]
        if keys.nulls is not None and NULL in self._names:
            numbers[keys.nulls] = self._names.index(NULL)
        if (numbers == _NO_WEIGHT).any():
            raise self._unweighted(context, keys, int((numbers == _NO_WEIGHT).argmax()))
        if len(self._sized) > 1:
            context.require_aligned(self.step, self._sized)
        context[self._source] = Column(INT32, numbers)
        if self._size is not None:
            offsets = context.device.get(row_offsets(context.columns[self._sized[0]]))
            context[self._size] = Column(INT64, np.diff(offsets))

    def _unweighted(self, context: ChunkContext, keys: Keys, row: int) -> DataError:
        import shlex

        is_null = keys.nulls is not None and keys.nulls[row]
        value = keys.values[row].as_py()
        name = NULL if is_null else value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        hint = f"Add --weights {shlex.quote(f'{name}=W')}; the weight 0 leaves its rows out."
        if close := did_you_mean(name, self._names).removeprefix("Did you mean ").removesuffix("? "):
            hint = f"The closest that has one is {close}. {hint}"
        return context.error(self.step, row, self._column, f"{NULL if is_null else repr(name)} has no weight", hint)


class UseRows(RepeatRows):
    """Gives each row as often as a column says."""

    scope = "row"

    def __init__(self, step: Step, uses: str) -> None:
        super().__init__(step, [uses], {}, by_default=False)

    def describe(self) -> str:
        return "repeat each row as often as it was drawn"

    def check(self, context: ChunkContext) -> None:
        """Accept any rows, since no columns need to be aligned."""

    def counts(self, chunk: Chunk) -> HostArray:
        uses: HostArray = as_column(chunk.columns[self.reads[0]]).values
        return uses
