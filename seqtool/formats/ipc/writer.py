"""Writes Arrow IPC files and streams. The footer or end marker is written only after the last chunk."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.source_types import Limits, SourceTypes
from seqtool.data.to_arrow import record_batch
from seqtool.formats.ipc import END_MARKER_KEY
from seqtool.formats.writer import Target, Writer
from seqtool.runtime.resources import Resources
from seqtool.storage.commit import Commit
from seqtool.storage.pipe_sink import PipeSink


class FileWriter(Writer[pa.RecordBatch]):
    kind = "Arrow IPC"
    compressions = ("zstd", "lz4", "none")
    # A file has one dictionary for a column, so values that were too many to list beforehand are written plain.
    limits = Limits(holds_categories=lambda known: known.is_complete or len(known.values) > 0, has_one_dictionary=True)

    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None:
        self._types = SourceTypes(target.schema, self.limits)
        compression = None if target.compression == "none" else target.compression
        options = pa.ipc.IpcWriteOptions(
            compression=compression,
            allow_64bit=True,
            use_threads=resources.threads > 1,
            emit_dictionary_deltas=self.limits.has_one_dictionary,
        )
        self._file = commit.create(target.path)
        self._encoder = self._open(options)

    def _open(self, options: pa.ipc.IpcWriteOptions) -> pa.ipc.RecordBatchFileWriter:
        return pa.ipc.new_file(self._file, self._types.schema, options=options)

    def encode(self, chunk: Chunk) -> Callable[[], pa.RecordBatch]:
        if self.limits.has_one_dictionary:
            return partial(record_batch, chunk, self._types.plain)
        return partial(self._types.batch, chunk)

    def append(self, encoded: pa.RecordBatch) -> None:
        self._encoder.write_batch(self._types.restored(encoded) if self.limits.has_one_dictionary else encoded)

    def finish(self) -> None:
        self._encoder.close()


class StreamWriter(FileWriter):
    kind = "Arrow stream"
    limits = Limits()

    def _open(self, options: pa.ipc.IpcWriteOptions) -> pa.ipc.RecordBatchStreamWriter:
        metadata = {**(self._types.schema.metadata or {}), END_MARKER_KEY: b"required"}
        return pa.ipc.new_stream(self._file, self._types.schema.with_metadata(metadata), options=options)

    def append(self, encoded: pa.RecordBatch) -> None:
        super().append(encoded)
        # Only the end marker has to wait. The reader can start on this batch at once.
        if isinstance(self._file, PipeSink):
            self._file.release()
