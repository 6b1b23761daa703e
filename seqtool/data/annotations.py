"""What a table remembers of the expressions that made it, in its schema's metadata."""

import dataclasses
from collections.abc import Iterable, Mapping

import pyarrow as pa

from seqtool.data.types import ColumnType

KEY = b"seqtool.expressions"
_BEYOND_LOST_DRAWS = 1 << 32


@dataclasses.dataclass
class Annotations:
    # For each stream of random numbers, how many calls have drawn from it.
    draws: dict[str, int] = dataclasses.field(default_factory=dict)
    # Columns with one tensor for each row, such as a mean of frames. Arrow stores them like a sequence.
    row_tensors: set[str] = dataclasses.field(default_factory=set)
    # Columns that were set to a bare number. It only decides types: the values are always read from the column.
    literals: dict[str, int | float] = dataclasses.field(default_factory=dict)
    # Named times of a type that Parquet stores in another unit, which would change what `t + 1` means.
    recast_times: set[str] = dataclasses.field(default_factory=set)
    # Columns of a fixed length that a step has made as sequences, and which are therefore no row tensors.
    sequences: set[str] = dataclasses.field(default_factory=set)

    @classmethod
    def read(cls, metadata: Mapping[bytes, bytes]) -> "Annotations":
        """Parse a schema's metadata. A missing or damaged entry gives no annotations."""
        if KEY not in metadata:
            return cls()
        import json

        try:
            entry = json.loads(metadata[KEY])
            draws = {stream: int(count) for stream, count in entry["draws"].items()}
            literals = {name: _number(text) for name, text in entry["literals"].items()}
            row_tensors, recast_times = (set(map(str, entry[key])) for key in ("row_tensors", "recast_times"))
            return cls(draws, row_tensors, literals, recast_times, set(map(str, entry.get("sequences", ()))))
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            return cls()

    @classmethod
    def merged(cls, files: Iterable["Annotations"]) -> "Annotations":
        """Combine those of several files that are read as one table."""
        first, *others = files
        result = first.copy()
        for other in others:
            result.draws |= {stream: max(count, result.draws.get(stream, 0)) for stream, count in other.draws.items()}
            result.row_tensors |= other.row_tensors
            result.recast_times &= other.recast_times
            result.sequences &= other.sequences
            # Compared as text, since NaN differs from itself and 1 equals 1.0.
            agreed = [
                name for name, number in result.literals.items() if repr(other.literals.get(name)) == repr(number)
            ]
            result.literals = {name: result.literals[name] for name in agreed}
        return result

    def copy(self) -> "Annotations":
        return Annotations(**dataclasses.asdict(self))

    def written_into(self, metadata: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
        """Return the metadata with these annotations in place of any that it had."""
        others = {key: value for key, value in metadata.items() if key != KEY}
        if self == Annotations():
            return others
        import json

        literals = {name: repr(number) for name, number in self.literals.items()}
        entry = {"draws": self.draws, "row_tensors": sorted(self.row_tensors), "literals": literals}
        entry |= {"recast_times": sorted(self.recast_times), "sequences": sorted(self.sequences)}
        return others | {KEY: json.dumps(entry, sort_keys=True).encode()}

    def of_columns(self, columns: Mapping[str, ColumnType]) -> "Annotations":
        """Keep what describes these columns or their fields. All draws stay, so that none is made again."""

        def is_kept(name: str) -> bool:
            return name in columns or any(name.startswith(column + ".") for column in columns)

        literals = {name: number for name, number in self.literals.items() if is_kept(name)}
        row_tensors, recast_times = set(filter(is_kept, self.row_tensors)), set(filter(is_kept, self.recast_times))
        # Only a sequence that could be taken for one of the table's tensors is worth a mention.
        tensors = {kind.row_shape if name in row_tensors else kind.cell_shape for name, kind in columns.items()}
        sequences = {
            name
            for name in self.sequences & columns.keys()
            if any(spreads_over(columns[name].row_shape, shape) for shape in tensors)
        }
        return Annotations(dict(self.draws), row_tensors, literals, recast_times, sequences)

    def note_result(self, name: str, kind: ColumnType, sources: Mapping[str, ColumnType]) -> None:
        """Carry the sources' annotations over to a step's result, as far as its type lets them hold."""
        is_fixed = kind.length is not None
        is_row_tensor = is_fixed and bool(sources) and self.row_tensors.issuperset(sources)
        # A step that keeps the shape, such as a cast, does not settle what the first axis means.
        stays_open = {source.row_shape for source in sources.values()} == {kind.row_shape} and not (
            self.sequences.intersection(sources)
        )
        is_recast = is_recast_by_parquet(kind.element) and not self.recast_times.isdisjoint(sources)
        self.literals.pop(name, None)
        for names, belongs in (
            (self.row_tensors, is_row_tensor),
            (self.sequences, is_fixed and not is_row_tensor and not stays_open),
            (self.recast_times, is_recast),
        ):
            if belongs:
                names.add(name)
            else:
                names.discard(name)

    def note_row_tensor(self, name: str) -> None:
        self.row_tensors.add(name)
        self.sequences.discard(name)

    def copy_column(self, source: str, target: str, before: "Annotations") -> None:
        """Give `target` what `source` had `before` the step."""
        if source in before.literals:
            self.literals[target] = before.literals[source]
        if source in before.recast_times:
            self.recast_times.add(target)

    def next_draw(self, stream: str, replaces_column: bool = False) -> str:
        """Count a call that draws from the stream, and return a name that no other call has.

        A column that the call replaces may have been drawn by a command whose count was lost with the metadata.
        """
        count = self.draws.get(stream, _BEYOND_LOST_DRAWS if replaces_column else 0)
        self.draws[stream] = count + 1
        return f"{stream}\0{count}"


def spreads_over(row_shape: tuple[int, ...], cell_shape: tuple[int, ...]) -> bool:
    """Return whether a row of this fixed shape would go with such cells, if it were one tensor."""
    return bool(row_shape) and cell_shape[: len(row_shape)] == row_shape


def is_recast_by_parquet(element: pa.DataType) -> bool:
    """Return whether Parquet changes the type: it stores seconds as milliseconds, and date64 as date32."""
    has_unit = pa.types.is_timestamp(element) or pa.types.is_time(element)
    return bool(element.unit == "s" if has_unit else element == pa.date64())


def merged_metadata(merged: Mapping[bytes, bytes], files: Iterable[Mapping[bytes, bytes]]) -> dict[bytes, bytes]:
    """Return `merged` with the combined annotations of the files' metadata."""
    distinct = {metadata.get(KEY): metadata for metadata in files}
    return Annotations.merged(map(Annotations.read, distinct.values())).written_into(merged)


def _number(text: str) -> int | float:
    return int(text) if text.removeprefix("-").isdigit() else float(text)
