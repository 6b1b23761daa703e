"""Random Arrow tables."""

import numpy as np
import pyarrow as pa
from hypothesis import settings
from hypothesis import strategies as st

from seqtool.data.types import DTYPES

# The profile in conftest.py seeds them.
some_examples = settings(max_examples=60)

numbers = st.sampled_from(list(DTYPES))
leaves = numbers | st.sampled_from([pa.string(), pa.large_string(), pa.binary(), pa.timestamp("us"), pa.date32()])


def _containers(items):
    return st.one_of(
        items.map(pa.list_),
        items.map(pa.large_list),
        st.builds(pa.list_, items, st.integers(1, 3)),
        st.builds(lambda first, second: pa.struct([("a", first), ("b.c", second)]), items, items),
    )


types = st.recursive(leaves, _containers, max_leaves=3)


def values(kind, nulls=True):
    if isinstance(kind, pa.StructType):
        present = st.fixed_dictionaries({field.name: values(field.type, nulls) for field in kind})
    elif isinstance(kind, pa.FixedSizeListType):
        present = st.lists(values(kind.value_type, nulls), min_size=kind.list_size, max_size=kind.list_size)
    elif kind.num_fields:
        present = st.lists(values(kind.value_type, nulls), max_size=4)
    elif pa.types.is_integer(kind):
        present = st.integers(np.iinfo(DTYPES[kind]).min, np.iinfo(DTYPES[kind]).max)
    elif pa.types.is_floating(kind):
        present = st.floats(width=kind.bit_width).map(DTYPES[kind].type)
    elif pa.types.is_temporal(kind):
        present = st.integers(-1000, 100_000)
    else:
        present = {pa.bool_(): st.booleans(), pa.binary(): st.binary(max_size=3)}.get(kind, st.text(max_size=3))
    return st.one_of(present, present.map(lambda value: value), st.none()) if nulls else present


@st.composite
def tables(draw, column_types=types, nulls=True, max_columns=3):
    """Each column is a slice of a longer array."""
    count, skipped = draw(st.integers(0, 9)), draw(st.integers(0, 2))
    columns = {}
    for index, kind in enumerate(draw(st.lists(column_types, min_size=1, max_size=max_columns))):
        items = draw(st.lists(values(kind, nulls), min_size=count + skipped, max_size=count + skipped))
        columns[f"c{index}"] = pa.array(items, kind).slice(skipped)
    return pa.table(columns)
