"""Uploads finished files, so that each object appears whole or not at all."""

import base64
import contextlib
import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Any

from seqtool.errors import RunError
from seqtool.storage.s3.client import connection, delete, locate, requesting

PART_BYTES = 10 << 20
PARTS_IN_FLIGHT = 6
# An upload has at most 10,000 parts.
MAX_OBJECT_BYTES = 10_000 * PART_BYTES

Upload = tuple[str, int, Iterable[bytes]]  # an address, a size and the content


def check_size(address: str, size: int) -> None:
    if size > MAX_OBJECT_BYTES:
        hint = "Write parts, with {n} in -o and --max-file-size 90G or less."
        raise RunError(f"it has {size:,} bytes, and an upload holds {MAX_OBJECT_BYTES:,}", hint=hint, path=address)


def publish(
    uploads: Sequence[Upload], obsolete: Sequence[str] = (), before_swap: Callable[[], None] | None = None
) -> None:
    """Upload the objects. Of several, the old ones go once the bulk is sent, and before a new one appears."""
    for address, size, _ in uploads:
        check_size(address, size)
    with contextlib.ExitStack() as unfinished:
        objects = {address: _Object(address, blocks) for address, _, blocks in uploads}
        for address, size, _ in uploads:
            if size >= PART_BYTES:
                unfinished.callback(objects[address].abandon)
                objects[address].send_parts()
        if before_swap is not None:
            before_swap()
        old = dict.fromkeys([*reversed(objects), *obsolete])
        if len(old) > 1:
            for address in old:
                delete(address)
        for new in objects.values():
            new.complete()


class _Object:
    """An object that stays out of sight until it is completed."""

    def __init__(self, address: str, blocks: Iterable[bytes]) -> None:
        self._address = address
        self._blocks = blocks
        self._upload: dict[str, str] | None = None  # names an unfinished upload in parts
        self._sending: deque[Future[dict[str, Any]]] = deque()
        self._sent: list[dict[str, Any]] = []

    def send_parts(self) -> None:
        with requesting(self._address, "write") as client:
            place = locate(self._address)
            self._upload = upload = {**place, "UploadId": client.create_multipart_upload(**place)["UploadId"]}
            for number, part in enumerate(_parts(self._blocks), 1):
                self._sending.append(connection().threads.submit(_send_part, client, upload, number, part))
                if len(self._sending) >= PARTS_IN_FLIGHT:
                    self._sent.append(self._sending.popleft().result())
            self._sent += [future.result() for future in self._sending]

    def complete(self) -> None:
        with requesting(self._address, "write") as client:
            if self._upload is None:
                content = b"".join(self._blocks)
                client.put_object(**locate(self._address), Body=content, ContentMD5=_md5(content))
            else:
                client.complete_multipart_upload(**self._upload, MultipartUpload={"Parts": self._sent})
                self._upload = None

    def abandon(self) -> None:
        """Remove the parts of an unfinished upload, if the store still answers."""
        if self._upload is None:
            return
        # A part that arrived later would stay.
        wait([future for future in self._sending if not future.cancel()])
        with contextlib.suppress(RunError), requesting(self._address, "write") as client:
            client.abort_multipart_upload(**self._upload)


def _parts(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes in parts of one size, but for the last, as some stores require."""
    waiting = bytearray()
    for block in blocks:
        waiting += block
        while len(waiting) >= PART_BYTES:
            yield bytes(memoryview(waiting)[:PART_BYTES])
            del waiting[:PART_BYTES]
    if waiting:
        yield bytes(waiting)


def _send_part(client: Any, upload: dict[str, str], number: int, part: bytes) -> dict[str, Any]:
    response = client.upload_part(**upload, PartNumber=number, Body=part, ContentMD5=_md5(part))
    return {"PartNumber": number, "ETag": response["ETag"]}


def _md5(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
