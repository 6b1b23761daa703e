"""Keys of field metadata by which a reader tells the writer of its format what Arrow's types cannot say."""

from seqtool.data.types import Schema

# The dtype of an array of text or times, where the Arrow type does not give it back.
NUMPY_DTYPE = b"seqtool.numpy_dtype"
# The Parquet logical types that pyarrow reads as bare storage.
PARQUET_ANNOTATIONS = b"seqtool.parquet_annotations"
# On the column of each sequence's document: how many sequences and documents the input has.
MEGATRON_DOCUMENTS = b"seqtool.megatron_documents"
MEGATRON_MODES = b"seqtool.megatron_modes"


def marked(schema: Schema, key: bytes) -> dict[str, bytes]:
    """Return the value of the key in each column that has it, and that no step has changed."""
    metadata = {name: schema.untouched[name].metadata or {} for name in schema.types if name in schema.untouched}
    return {name: own[key] for name, own in metadata.items() if key in own}
