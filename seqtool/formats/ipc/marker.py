"""Arrow reads a stream that was cut between two batches as complete. Ours say that they end with an end marker."""

import pyarrow as pa

KEY = b"seqtool.end_marker"


def promising_end(schema: pa.Schema) -> pa.Schema:
    return schema.with_metadata({**(schema.metadata or {}), KEY: b"required"})


def promises_end(schema: pa.Schema) -> bool:
    return KEY in (schema.metadata or {})


def without_promise(schema: pa.Schema) -> pa.Schema:
    return schema.with_metadata({key: value for key, value in (schema.metadata or {}).items() if key != KEY})
