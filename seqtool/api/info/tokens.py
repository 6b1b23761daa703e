"""What a column of ids holds as text: its commonest tokens, and its first rows with what the labels mask."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.data.column import Column, HostArray
from seqtool.data.from_arrow import as_column, row_offsets
from seqtool.data.types import Schema
from seqtool.text.labels import IGNORED
from seqtool.text.tokenizer import load
from seqtool.verbs.detokenize import holds_ids, ids_column

COMMONEST = 10
ROWS = 3
# Of each row.
DECODED_IDS = 4096


class TokenCounts(NamedTuple):
    counts: HostArray  # by id
    unknown: int
    masked: int


class Tokens:
    """Gathers the facts. `count` may run on any thread, and `add` gets the chunks in order."""

    def __init__(self, tokenizer: str, schema: Schema) -> None:
        self._tokenizer = load(tokenizer)
        self._decode = self._tokenizer.decoder().decode
        types = dict(schema.types)
        self._labels = "labels" if "labels" in types and len(types) > 1 and holds_ids(types["labels"]) else None
        self._column = ids_column({name: kind for name, kind in types.items() if name != self._labels})
        self._size = max(self._tokenizer.pieces) + 1
        self._total = TokenCounts(np.zeros(self._size, np.int64), 0, 0)
        self._rows: list[dict[str, Any]] = []
        self._are_aligned = True

    def count(self, chunk: Chunk) -> TokenCounts:
        ids = _cells(as_column(chunk.columns[self._column]))
        known = ids[self._tokenizer.are_known(ids)].astype(np.int64)
        masked = np.count_nonzero(_cells(as_column(chunk.columns[self._labels])) == IGNORED) if self._labels else 0
        return TokenCounts(np.bincount(known, minlength=self._size), len(ids) - len(known), int(masked))

    def add(self, chunk: Chunk, own: TokenCounts) -> None:
        total = self._total
        self._total = TokenCounts(total.counts + own.counts, total.unknown + own.unknown, total.masked + own.masked)
        if self._labels:
            ids, labels = chunk.columns[self._column], chunk.columns[self._labels]
            self._are_aligned &= np.array_equal(row_offsets(ids), row_offsets(labels))
        self._rows += [self._row(chunk.slice(at, at + 1)) for at in range(min(chunk.rows, ROWS - len(self._rows)))]

    def facts(self) -> dict[str, Any]:
        counts = self._total.counts
        commonest = [number for number in np.argsort(-counts, kind="stable")[:COMMONEST].tolist() if counts[number]]
        has_labels = self._labels is not None and self._are_aligned
        return {
            "column": self._column,
            "count": int(counts.sum()) + self._total.unknown,
            "distinct": int(np.count_nonzero(counts)),
            "vocabulary": len(self._tokenizer.pieces),
            "unknown": self._total.unknown,
            "masked": self._total.masked if has_labels else None,
            "commonest": [{"id": it, "text": self._decode([it]), "count": int(counts[it])} for it in commonest],
            "rows": self._rows,
        }

    def _row(self, row: Chunk) -> dict[str, Any]:
        """Decode a row in runs that its labels mask or keep. `masked` is None where it has no label for each id."""
        ids = _cells(as_column(row.columns[self._column]))
        labels = _cells(as_column(row.columns[self._labels])) if self._labels else None
        shown = ids[:DECODED_IDS]
        masks = [None] * len(ids) if labels is None or len(labels) != len(ids) else (labels == IGNORED).tolist()
        parts = [
            {"text": self._text([number for number, _ in run]), "masked": is_masked}
            for is_masked, run in itertools.groupby(zip(shown.tolist(), masks, strict=False), lambda pair: pair[1])
        ]
        return {"length": len(ids), "parts": parts}

    def _text(self, ids: list[int]) -> str:
        runs = itertools.groupby(ids, self._tokenizer.pieces.__contains__)
        return "".join(self._decode(list(run)) if is_known else f"<unknown {list(run)}>" for is_known, run in runs)


def _cells(column: Column) -> HostArray:
    cells: HostArray = column.values if column.nulls is None else column.values[column.nulls == 0]
    return cells
