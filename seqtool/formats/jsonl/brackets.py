"""Follows the strings and brackets of JSON text, without parsing it."""

import numpy as np

from seqtool import _native
from seqtool.data.column import HostArray


class Brackets:
    """Keeps its place from block to block."""

    def __init__(self, depth: int = 0) -> None:
        self._state = np.array([depth, False, False], np.int64)

    def bounds(self, block: bytes) -> HostArray:
        """Return the places where an object or an array at depth 0 begins, or has ended."""
        places = np.empty(len(block), np.int64)
        count, _ = self._follow(block, places)
        return places[:count]

    def deepest(self, block: HostArray) -> int:
        return self._follow(block, None)[1]

    def _follow(self, block: bytes | HostArray, places: HostArray | None) -> list[int]:
        found = np.zeros(2, np.int64)
        _native.call("JsonBrackets", (block, len(block), self._state, places, found))
        return list(found.tolist())
