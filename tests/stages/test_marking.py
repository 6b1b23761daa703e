import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain
from seqtool.data.chunk import Chunk
from seqtool.data.column import Column
from seqtool.data.from_arrow import as_column
from seqtool.data.types import ColumnType
from seqtool.errors import DataError
from seqtool.options.kinds import POSITIVE, option
from seqtool.stages.marking import MarkingStage
from seqtool.verbs.base import Verb
from seqtool.verbs.pad import Pad
from tests.verbs.files import ragged

ROWS = 3000
TABLE = pa.table({"n": np.arange(ROWS), "x": ragged(np.arange(ROWS) % 500), "text": [str(n) for n in range(ROWS)]})


class RunningSumStage(MarkingStage):
    """Holds its marks back until it has `lag` of them, and gives them in pieces of 70 rows."""

    def __init__(self, step, lag):
        super().__init__(step, ["n"], {"sum": ColumnType(pa.int64())})
        self.lag = lag

    def describe(self):
        return "add up"

    def marks(self, keys, run):
        total, late = 0, np.empty(0, np.int64)
        for chunk in keys:
            assert list(chunk.columns) == ["n"]
            sums = total + np.cumsum(as_column(chunk.columns["n"]).values)
            total, late = sums[-1], np.concatenate([late, sums])
            if len(late) >= self.lag:
                yield from self.pieces(late)
                late = late[:0]
        yield from self.pieces(late)

    def pieces(self, sums):
        return (Chunk({"sum": Column.of_array(part)}, len(part)) for part in np.split(sums, range(70, len(sums), 70)))


class RunningSum(Verb):
    """Add up n."""

    name = "running-sum"
    lag: int = option(POSITIVE, "The rows that wait.", default=1)

    def plan(self, planner):
        planner.add(RunningSumStage(planner.step, self.lag))


@pytest.mark.parametrize("memory", ["1M", "1G"])
@pytest.mark.parametrize("lag", [1, 250, ROWS + 1])
def test_marks_meet_their_rows_however_late_they_come(device, lag, memory):
    found = Chain(RunningSum(lag=lag))(TABLE, chunk_rows=100, memory=memory, device=device)
    assert found.to_pydict() == TABLE.to_pydict() | {"sum": np.cumsum(np.arange(ROWS)).tolist()}


def test_a_later_error_names_the_row_that_waited():
    with pytest.raises(DataError) as raised:
        Chain(RunningSum(lag=ROWS + 1), Pad(to=400))(TABLE, chunk_rows=100, memory="1M")
    assert raised.value.row == 401
