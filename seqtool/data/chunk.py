"""A run of consecutive rows, which remembers where they came from."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from seqtool.data.column import AnyColumn, Array, Column, HostArray


class Origin(NamedTuple):
    """Which file's rows a chunk holds, so that an error can name them."""

    path: str | None = None
    first_row: int = 0
    # Where rows were dropped or repeated: each row's source, counted from `first_row`.
    picked: HostArray | None = None

    def file_row(self, row: int) -> int:
        return self.first_row + (row if self.picked is None else int(self.picked[row]))

    def slice(self, start: int, stop: int) -> "Origin":
        if self.picked is None:
            return self._replace(first_row=self.first_row + start)
        return self._replace(picked=self.picked[start:stop])

    def take(self, rows: HostArray) -> "Origin":
        return self._replace(picked=rows if self.picked is None else self.picked[rows])


class Chunk(NamedTuple):
    columns: Mapping[str, AnyColumn]
    rows: int
    origin: Origin = Origin()
    start: int = 0  # how many rows of the stream came before; the engine sets it

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    @property
    def is_on_device(self) -> bool:
        return any(isinstance(column, Column) and column.is_on_device for column in self.columns.values())

    def slice(self, start: int, stop: int) -> "Chunk":
        """Rows [start, stop) of a chunk whose offsets are on the host."""
        if (start, stop) == (0, self.rows):
            return self
        columns = {name: column.slice(start, stop) for name, column in self.columns.items()}
        return Chunk(columns, stop - start, self.origin.slice(start, stop), self.start + start)

    def with_columns(self, columns: Mapping[str, AnyColumn]) -> "Chunk":
        """Adds or replaces columns."""
        return self._replace(columns={**self.columns, **columns})

    def fetched(self, get: Callable[[Array], HostArray], resident: Collection[str] = ()) -> "Chunk":
        """On the host, but for the cells of the `resident` columns that are sequences and not pooled."""
        columns: dict[str, AnyColumn] = {}
        for name, it in self.columns.items():
            if isinstance(it, Column):
                stays = name in resident and it.offsets is not None and not it.type.is_dictionary
                columns[name] = it._replace(offsets=get(it.offsets)) if stays else it.map_buffers(get)
        return self.with_columns(columns)

    def only(self, names: "list[str] | tuple[str, ...]") -> "Chunk":
        return self._replace(columns={name: self.columns[name] for name in names})
