"""What a stage that reorders all rows tells an executor that spreads it over several processes."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

from seqtool.data.chunk import Chunk
from seqtool.data.column import HostArray
from seqtool.stages.base import BlockingStage, Run

# The int64 column of each row's number in the stage's whole input.
INPUT_ROW = "\0input row"


class ReorderingStage(BlockingStage):
    """Gives its input's rows, whole, in an order that can be cut into partitions and found for each by itself."""

    changes_rows = True
    only_reorders = True
    # Whether its partitions follow from a sample of its `reads`, and not from the number of rows alone.
    needs_sample = False
    # Whether `finish` needs the column INPUT_ROW.
    needs_row_numbers = False

    @abstractmethod
    def locator(self, rows: int, partitions: int, sample: Chunk, run: Run) -> Callable[[Chunk], HostArray]:
        """Return the function that gives each row's partition, for a host chunk whose `start` numbers its rows.

        The input has so many `rows`. The sample has `reads` and INPUT_ROW, in the input's order. Every process must
        make the same function of these, and any thread may call it.
        """

    def finish(
        self, chunks: Iterator[Chunk], positions: range, rows: int, run: Run
    ) -> AbstractContextManager[Iterable[Chunk]]:
        """Order one partition, which comes in the input's order and fills these positions among so many rows."""
        return self.collect(chunks, run)
