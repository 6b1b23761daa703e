"""Uploads finished files, so that each object appears whole or not at all.

pyarrow's stream publishes whatever it has when it is closed or freed, and cannot be aborted from Python. So a stream
is pinned in memory until it has been closed on purpose, and one that failed stays pinned for good.
"""

import ctypes
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future

import pyarrow as pa

from seqtool.errors import RunError
from seqtool.formats.s3.client import delete, locate, requesting

# pyarrow copies what it is given and sends it in the background. Waiting this often bounds its memory.
FLUSH_BYTES = 64 << 20
# pyarrow's parts are of 10 MiB, and an upload has at most 10,000.
MAX_OBJECT_BYTES = 10_000 * (10 << 20)

Upload = tuple[str, Iterable[bytes]]


def check_size(address: str, size: int) -> None:
    if size > MAX_OBJECT_BYTES:
        hint = "Write a folder, with --max-file-size 90G or less."
        raise RunError(f"it has {size:,} bytes, and an upload holds {MAX_OBJECT_BYTES:,}", hint=hint, path=address)


def publish(uploads: Sequence[Upload], obsolete: Sequence[str] = ()) -> None:
    """Of several files, the old ones go once the new ones' bulk has been sent, and before the first new one appears."""
    done: Future[None] = Future()
    given_up = threading.Event()

    def work() -> None:
        try:
            _publish(uploads, obsolete, given_up)
            done.set_result(None)
        except BaseException as error:
            done.set_exception(error)

    # On a thread of its own, no signal can come between opening a stream and pinning it.
    threading.Thread(target=work, name="seqtool-upload", daemon=True).start()
    try:
        done.result()
    finally:
        given_up.set()


def _publish(uploads: Sequence[Upload], obsolete: Sequence[str], given_up: threading.Event) -> None:
    streams = {address: _send(address, blocks, given_up) for address, blocks in uploads}
    if given_up.is_set():
        return
    if len(old := dict.fromkeys([*reversed(streams), *obsolete])) > 1:
        for address in old:
            delete(address)
    for address, stream in streams.items():
        with requesting(address, "write"):
            stream.close()
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(stream))


def _send(address: str, blocks: Iterable[bytes], given_up: threading.Event) -> pa.NativeFile:
    with requesting(address, "write"):
        system, path = locate(address)
        stream = system.open_output_stream(path, compression=None)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(stream))
        unflushed = 0
        for block in blocks:
            if given_up.is_set():
                break
            stream.write(block)
            if (unflushed := unflushed + len(block)) >= FLUSH_BYTES:
                stream.flush()
                unflushed = 0
        stream.flush()
    return stream
