"""Announces the passes that every step over the whole dataset has, so that no stage needs to."""

import threading
from collections.abc import Generator, Iterator

from seqtool.data.chunk import Chunk
from seqtool.runtime.parallel import closing_source
from seqtool.stages.base import Advance, Run, StreamStage


class Passes:
    """Watches a stage's two ends. If it takes its last row before it gives its first, it decides, and then gives."""

    def __init__(self, stage: StreamStage, run: Run) -> None:
        self._keeps_count = stage.only_reorders or not stage.changes_rows
        self._run = run
        self._rows = 0
        self._has_all = self._has_given = False
        self._turning = threading.Lock()  # the two ends may be on two threads

    def taken(self, chunks: Iterator[Chunk]) -> Generator[Chunk, None, None]:
        with closing_source(chunks):
            for chunk in chunks:
                self._rows += chunk.rows
                yield chunk
        with self._turning:
            if not self._has_given:
                self._has_all = True
                self._run.begin_pass("deciding")

    def given(self, chunks: Iterator[Chunk]) -> Generator[Chunk, None, None]:
        advance: Advance | None = None
        with closing_source(chunks):
            for chunk in chunks:
                with self._turning:
                    if self._has_all and not self._has_given:
                        advance = self._run.begin_pass("output", self._rows if self._keeps_count else None)
                    self._has_given = True
                if advance is not None:
                    advance(chunk.rows, chunk.nbytes)
                yield chunk
