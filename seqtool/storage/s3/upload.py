"""Uploads finished files, so that each object appears whole or not at all."""

import base64
import contextlib
import hashlib
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Any

from seqtool.errors import RunError
from seqtool.storage.s3.client import connection, delete, locate, requesting

PART_BYTES = 10 << 20
PARTS_IN_FLIGHT = 6
# An upload has at most 10,000 parts.
MAX_OBJECT_BYTES = 10_000 * PART_BYTES

Upload = tuple[str, Iterable[bytes]]


def check_size(address: str, size: int) -> None:
    if size > MAX_OBJECT_BYTES:
        hint = "Write a folder, with --max-file-size 90G or less."
        raise RunError(f"it has {size:,} bytes, and an upload holds {MAX_OBJECT_BYTES:,}", hint=hint, path=address)


def publish(uploads: Sequence[Upload], obsolete: Sequence[str] = ()) -> None:
    """Of several files, the old ones go once the new ones' bulk has been sent, and before the first new one appears."""
    with contextlib.ExitStack() as unfinished:
        objects = {address: _Object(address) for address, _ in uploads}
        for address, blocks in uploads:
            unfinished.callback(objects[address].abandon)
            objects[address].send(blocks)
        if len(old := dict.fromkeys([*reversed(objects), *obsolete])) > 1:
            for address in old:
                delete(address)
        for new in objects.values():
            new.complete()


class _Object:
    """An object that stays out of sight until it is completed."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._only_part = b""
        self._upload: dict[str, str] | None = None  # names an unfinished upload in parts
        self._sending: deque[Future[dict[str, Any]]] = deque()
        self._sent: list[dict[str, Any]] = []

    def send(self, blocks: Iterable[bytes]) -> None:
        with requesting(self._address, "write") as client:
            parts = _parts(blocks)
            first = next(parts, b"")
            if len(first) < PART_BYTES:
                self._only_part = first
                return
            place = locate(self._address)
            self._upload = upload = {**place, "UploadId": client.create_multipart_upload(**place)["UploadId"]}
            for number, part in enumerate(itertools.chain([first], parts), 1):
                self._sending.append(connection().threads.submit(_send_part, client, upload, number, part))
                if len(self._sending) >= PARTS_IN_FLIGHT:
                    self._sent.append(self._sending.popleft().result())
            self._sent += [future.result() for future in self._sending]

    def complete(self) -> None:
        with requesting(self._address, "write") as client:
            if self._upload is None:
                client.put_object(**locate(self._address), Body=self._only_part, ContentMD5=_md5(self._only_part))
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
