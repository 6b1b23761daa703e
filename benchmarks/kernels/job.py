"""One measurement: a chain, its columns, the bytes that it must move, and the peers' ways to the same values."""

from collections.abc import Callable
from typing import NamedTuple


class Job(NamedTuple):
    chain: object  # text, or a verb
    columns: dict
    result: str
    traffic: Callable  # from the result's cells to the bytes
    plain: Callable  # from an array library and its way to adopt an array, to the result's values
    special: dict  # PyTorch's own operators, by name
    per_row: tuple | None = None  # a Moving's two formulas
    cell_shape: tuple | None = None  # of the result, where it is not the input's
    tolerance: float = 0  # relative, where the peers round differently
