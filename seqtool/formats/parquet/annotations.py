"""Carries the logical types that pyarrow reads as bare storage, such as GEOMETRY and VARIANT, from footer to footer."""

from collections.abc import Mapping
from typing import NamedTuple

from seqtool.errors import DataError
from seqtool.formats.parquet.footer import Footer, SchemaNode
from seqtool.formats.parquet.metadata import annotated_tail
from seqtool.formats.parquet.thrift import STRUCT

# ConvertedType's ENUM, BSON and INTERVAL.
CONVERTED = (4, 20, 21)
# The members of the LogicalType union: ENUM, BSON, VARIANT, GEOMETRY and GEOGRAPHY.
LOGICAL = (4, 13, 16, 17, 18)
# How a TIME begins whose isAdjustedToUTC is true.
TIME_IN_UTC = b"\x7c\x11"


class Annotation(NamedTuple):
    leaf: int  # the node itself or its first leaf, counted within the top-level field
    height: int  # how many levels the node is above that leaf
    physical: int  # of that leaf
    converted: int
    logical: bytes


def lost_by_pyarrow(footer: Footer) -> dict[int, bytes]:
    """Return the annotations of each top-level field that has any, as text for its metadata."""
    if not any(_is_lost(*pair) for pair in footer.annotations()):
        return {}
    found: dict[int, list[str]] = {}
    for (column, leaf, height), node in _places(footer).items():
        if _is_lost(node.converted, node.logical):
            physical = footer.columns[column][leaf].form.physical
            found.setdefault(column, []).append(f"{leaf},{height},{physical},{node.converted},{node.logical.hex()}")
    return {column: " ".join(words).encode() for column, words in found.items()}


def annotated(template: Footer, texts: Mapping[int, bytes]) -> Footer:
    """Return pyarrow's footer with the annotations of `lost_by_pyarrow`, wherever the storage is the same."""
    places, data = _places(template), template.data
    changes: dict[SchemaNode, Annotation] = {}
    for column, text in texts.items():
        for own in _parsed(text):
            node = places.get((column, own.leaf, own.height))
            if node is not None and template.columns[column][own.leaf].form.physical == own.physical:
                changes[node] = own
    for node in sorted(changes, key=lambda node: -node.name_stop):
        tail, stop = annotated_tail(data, node, changes[node].converted, changes[node].logical)
        data = data[: node.name_stop] + tail + data[stop:]
    return Footer(data)


def _is_lost(converted: int, logical: bytes) -> bool:
    # Thrift gives a field's id in the high half of its first byte, or doubled in a second byte.
    member = 0
    if len(logical) >= 2:
        member = logical[1] >> 1 if logical[0] == STRUCT else logical[0] >> 4
    return converted in CONVERTED or member in LOGICAL or logical.startswith(TIME_IN_UTC)


def _places(footer: Footer) -> dict[tuple[int, int, int], SchemaNode]:
    """Return the nodes by top-level field, first leaf and height, which do not depend on how lists are spelled."""
    places: dict[tuple[int, int, int], SchemaNode] = {}
    waiting: list[SchemaNode] = []
    leaves = ((column, leaf) for column, own in enumerate(footer.columns) for leaf in range(len(own)))
    for node in footer.nodes():
        waiting.append(node)
        if node.is_leaf:
            column, leaf = next(leaves)
            places |= {(column, leaf, height): above for height, above in enumerate(reversed(waiting))}
            waiting = []
    return places


def _parsed(text: bytes) -> list[Annotation]:
    try:
        entries = [word.split(",") for word in text.decode().split()]
        return [
            Annotation(int(leaf), int(height), int(physical), int(converted), bytes.fromhex(logical))
            for leaf, height, physical, converted, logical in entries
        ]
    except ValueError:
        raise DataError(f"a column's note of its Parquet type is damaged: {text[:80]!r}") from None
