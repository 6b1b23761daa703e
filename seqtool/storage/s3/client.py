"""The connection to the store, which the AWS SDK sets up, and the requests that move little data."""

import contextlib
import functools
import os
import ssl
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import botocore.session  # type: ignore[import-untyped]
from botocore.config import Config  # type: ignore[import-untyped]
from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

from seqtool.errors import RunError
from seqtool.storage.addresses import S3

SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
ATTEMPTS = 5
CONNECT_SECONDS = 10
PARALLEL_REQUESTS = 32
HINT = "Check the address, the credentials, AWS_REGION and AWS_ENDPOINT_URL."


class Connection(NamedTuple):
    client: Any
    attempts: int
    threads: ThreadPoolExecutor


class Version(NamedTuple):
    size: int
    etag: str | None
    modified: str


_connecting = threading.Lock()


def connection() -> Connection:
    """Return the connection for this process and its present settings."""
    settings = tuple((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
    with _connecting:
        return _connect(settings)


@functools.lru_cache(maxsize=1)
def _connect(settings: object) -> Connection:
    """Make a client. The SDK reads the environment and the profile itself, so `settings` only renews the cache."""
    session = botocore.session.Session()
    # Of the AWS SDKs, only Python's does not read AWS_REGION.
    if region := os.environ.get("AWS_REGION"):
        session.set_config_variable("region", region)
    attempts = max(1, session.get_config_variable("max_attempts") or ATTEMPTS)
    config = Config(
        connect_timeout=CONNECT_SECONDS,
        retries={"mode": "standard", "total_max_attempts": attempts},
        max_pool_connections=2 * PARALLEL_REQUESTS,
        # A public bucket needs no credentials.
        signature_version=None if session.get_credentials() else botocore.UNSIGNED,
        # Not every store knows the newer checksums. Uploads carry an MD5.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    # The SDK's own list lacks the authorities that were added to this machine's.
    authorities = session.get_config_variable("ca_bundle") or ssl.get_default_verify_paths().cafile
    client = session.create_client("s3", config=config, verify=authorities)
    return Connection(client, attempts, ThreadPoolExecutor(PARALLEL_REQUESTS, "seqtool-s3"))


def _forget_connection() -> None:
    """Drop the connection in a forked child, which has none of its threads and must not use its sockets."""
    global _connecting
    _connecting = threading.Lock()
    _connect.cache_clear()


os.register_at_fork(after_in_child=_forget_connection)


def locate(address: str) -> dict[str, str]:
    """Return the bucket and the key, as a request names them."""
    bucket, _, key = address.removeprefix(S3).rstrip("/").partition("/")
    return {"Bucket": bucket, "Key": key}


def status_of(error: ClientError) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


@contextlib.contextmanager
def requesting(address: str, action: str = "read") -> Iterator[Any]:
    """Give the client, and make a RunError of any failure: a failing store is never bad data."""
    try:
        yield connection().client
    # The SDK raises ValueError for a malformed setting.
    except (BotoCoreError, ClientError, OSError, ValueError) as error:
        detail = " ".join(str(error).split())
        if isinstance(error, ClientError) and status_of(error) == 403:
            detail = f"ACCESS_DENIED: {detail}"
        for secret in filter(None, map(os.environ.get, SECRETS)):
            detail = detail.replace(secret, "***")
        raise RunError(f"cannot {action} it: {detail}", hint=HINT, path=address) from None


@contextlib.contextmanager
def _unless_status(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if status_of(error) not in statuses:
            raise


def version_of(address: str) -> Version | None:
    """Return an object's size, ETag and time, or None where there is no such object."""
    with requesting(address) as client, _unless_status(404):
        if locate(address)["Key"]:
            found = client.head_object(**locate(address))
            return Version(found["ContentLength"], found.get("ETag"), str(found.get("LastModified")))
    return None


def read_start(address: str, size: int | None) -> bytes | None:
    """Fetch an object's first bytes, or with None all of them. Return None where there is no such object."""
    with requesting(address) as client, _unless_status(404):
        if locate(address)["Key"]:
            # An empty object has no range.
            with _unless_status(416):
                return get(client, **locate(address), **({} if size is None else {"Range": f"bytes=0-{size - 1}"}))[0]
            return b""
    return None


def get(client: Any, **request: str) -> tuple[bytes, str | None]:
    """Return the bytes and their ETag. The SDK repeats a request only until the response begins."""
    attempts = connection().attempts
    while True:
        response = client.get_object(**request)
        try:
            with contextlib.closing(response["Body"]) as body:
                return body.read(), response.get("ETag")
        except BotoCoreError:
            attempts -= 1
            if not attempts:
                raise


def _listing(folder: str, **request: Any) -> Iterator[str]:
    """Yield the keys and common prefixes under a folder, relative to it."""
    place = locate(folder)
    prefix = f"{place['Key']}/" if place["Key"] else ""
    with requesting(folder, "list") as client, _unless_status(404):
        for page in client.get_paginator("list_objects_v2").paginate(Bucket=place["Bucket"], Prefix=prefix, **request):
            yield from (entry["Key"][len(prefix) :] for entry in page.get("Contents", ()))
            yield from (entry["Prefix"][len(prefix) :] for entry in page.get("CommonPrefixes", ()))


def keys_below(folder: str) -> list[str]:
    """Return the objects under a prefix, relative to it, without those that only mark a folder."""
    return [key for key in _listing(folder) if key and not key.endswith("/")]


def entries_of(folder: str) -> dict[str, bool]:
    """Return the names directly under a prefix, and whether each is a folder."""
    return {key.rstrip("/"): key.endswith("/") for key in _listing(folder, Delimiter="/") if key.rstrip("/")}


def exists(address: str) -> bool:
    """Return whether there is such an object, or any under such a prefix."""
    first_only = {"MaxItems": 1, "PageSize": 1}
    return version_of(address) is not None or bool(list(_listing(address, PaginationConfig=first_only)))


def delete(address: str) -> None:
    with requesting(address, "remove") as client, _unless_status(404):
        client.delete_object(**locate(address))
