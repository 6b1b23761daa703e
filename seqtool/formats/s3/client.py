"""The connection to a bucket, set up from the environment, and the requests that move no data."""

import contextlib
import functools
import os
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import fs

from seqtool.errors import RunError
from seqtool.formats.addresses import S3

SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
ATTEMPTS = 5
CONNECT_SECONDS = 10
# pyarrow gives up on a connection that stalls for 3 s, which a busy store does.
STALL_SECONDS = 60
HINT = "Check the address, the credentials, AWS_REGION and AWS_ENDPOINT_URL."


def locate(address: str) -> tuple[fs.S3FileSystem, str]:
    """The file system, and the path in it."""
    path, setting = address.removeprefix(S3).rstrip("/"), os.environ.get
    endpoint = setting("AWS_ENDPOINT_URL_S3") or setting("AWS_ENDPOINT_URL") or None
    region = setting("AWS_REGION") or setting("AWS_DEFAULT_REGION")
    region = region or ("us-east-1" if endpoint else _region_of(path.partition("/")[0]))
    attempts = int(text) if (text := setting("AWS_MAX_ATTEMPTS", "")).isdecimal() else ATTEMPTS
    return _connect(endpoint, region, attempts, tuple(map(setting, (*SECRETS, "AWS_PROFILE")))), path


@functools.cache
def _region_of(bucket: str) -> str:
    return str(fs.resolve_s3_region(bucket))


@functools.lru_cache(maxsize=16)
def _connect(endpoint: str | None, region: str, attempts: int, identity: object) -> fs.S3FileSystem:
    """The client finds the credentials itself. `identity` only keeps it from being used after they change."""
    return fs.S3FileSystem(
        region=region,
        endpoint_override=endpoint,
        connect_timeout=CONNECT_SECONDS,
        request_timeout=STALL_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(attempts),
        allow_delayed_open=True,
    )


@contextlib.contextmanager
def requesting(address: str, action: str = "read") -> Iterator[None]:
    """A failing store is a failed run, never bad data."""
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        detail = str(error).strip().partition("\n")[0]
        for secret in filter(None, map(os.environ.get, SECRETS)):
            detail = detail.replace(secret, "***")
        raise RunError(f"cannot {action} it: {detail}", hint=HINT, path=address) from None


def open_object(address: str) -> pa.NativeFile | None:
    """None where there is no such object. The file holds no connection, and any thread may call its `read_at`."""
    with requesting(address):
        system, path = locate(address)
        try:
            return system.open_input_file(path) if "/" in path else None
        except FileNotFoundError:
            return None


def keys_below(folder: str) -> list[str]:
    """The objects under a prefix, relative to it."""
    with requesting(folder, "list"):
        system, path = locate(folder)
        found = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
    return [entry.path[len(path) + 1 :] for entry in found if entry.is_file]


def delete(address: str) -> None:
    with requesting(address, "remove"), contextlib.suppress(FileNotFoundError):
        system, path = locate(address)
        system.delete_file(path)
