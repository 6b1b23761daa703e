"""Carries the logical types that pyarrow reads as bare storage, such as GEOMETRY and VARIANT, from footer to footer."""

from collections.abc import Mapping

import numpy as np

from seqtool.errors import DataError
from seqtool.formats.parquet.footer import Footer, is_lost_by_pyarrow
from seqtool.formats.parquet.thrift import I32, STRUCT, ThriftField, integer, struct

# Fields of a SchemaElement.
NAME, CONVERTED_TYPE, LOGICAL_TYPE = 4, 6, 10

# A node's top-level field, its first leaf within that field, how many levels it is above that leaf, and the leaf's
# physical type. None of them depends on how lists are spelled.
Place = tuple[int, int, int, int]


def lost_by_pyarrow(footer: Footer) -> dict[int, bytes]:
    """Return the annotations of each top-level field that has any, as text for its metadata."""
    found: dict[int, list[str]] = {}
    for (column, leaf, height, physical), node in _places(footer).items():
        converted, logical = int(node["converted"]), footer.data[node["logical_start"] : node["logical_stop"]]
        if is_lost_by_pyarrow(converted, logical):
            found.setdefault(column, []).append(f"{leaf},{height},{physical},{converted},{logical.hex()}")
    return {column: " ".join(words).encode() for column, words in found.items()}


def annotated(template: Footer, texts: Mapping[int, bytes]) -> Footer:
    """Return pyarrow's footer with the annotations of `lost_by_pyarrow`, wherever the storage is the same."""
    wanted: dict[Place, tuple[int, bytes]] = {}
    for column, text in texts.items():
        try:
            for word in text.decode().split():
                leaf, height, physical, converted, logical = word.split(",")
                wanted[column, int(leaf), int(height), int(physical)] = int(converted), bytes.fromhex(logical)
        except ValueError:
            raise DataError(f"a column's note of its Parquet type is damaged: {text[:80]!r}") from None
    data = template.data
    # From the end, so that no change moves the nodes that are still to come.
    for place, node in reversed(_places(template).items()):
        if place in wanted:
            tail, stop = _annotated_tail(data, node, *wanted[place])
            data = data[: node["name_stop"]] + tail + data[stop:]
    return Footer(data)


def _places(footer: Footer) -> dict[Place, np.void]:
    """Return the schema's nodes, in the footer's order."""
    places: dict[Place, np.void] = {}
    leaves = ((column, *leaf) for column, own in enumerate(footer.columns) for leaf in enumerate(own))
    first = 0
    for last in np.flatnonzero(footer.is_leaf).tolist():
        column, number, leaf = next(leaves)
        for index in range(first, last + 1):
            places[column, number, last - index, leaf.form.physical] = footer.nodes[index]
        first = last + 1
    return places


def _annotated_tail(footer: bytes, node: np.void, converted: int, logical: bytes) -> tuple[bytes, int]:
    """Return new bytes for what follows the name in a SchemaElement of pyarrow's, and where the old ones end."""
    fields: dict[int, ThriftField] = {}
    number, position = NAME, int(node["name_stop"])
    while header := footer[position]:
        number, start = number + (header >> 4), position + 1
        if number == LOGICAL_TYPE:
            position = int(node["logical_stop"])
        else:
            # All the others are integers, which end with a byte under 128.
            position = next(at for at in range(start, len(footer)) if footer[at] < 128) + 1
        fields[number] = (number, header & 15, footer[start:position])
    fields[CONVERTED_TYPE] = (CONVERTED_TYPE, I32, integer(converted) if converted >= 0 else b"")
    fields[LOGICAL_TYPE] = (LOGICAL_TYPE, STRUCT, logical)
    return struct(*sorted(fields.values()), last=NAME), position + 1
