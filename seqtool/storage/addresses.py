"""Tells the places that a path can name: this machine's files, or objects in an S3 bucket."""

import re

from seqtool.errors import UsageError

S3 = "s3://"


def is_remote(path: str) -> bool:
    return path.startswith(S3)


def resolved(path: str, use: str = "read") -> str:
    """Return a local path or an s3:// address. No error repeats the address, which may hold a password."""
    uri = re.match(r"([a-zA-Z][a-zA-Z0-9+.-]+)://", path) if "://" in path else None
    if uri is None:
        return path
    if uri[1] == "file":
        from urllib.parse import unquote, urlsplit

        return unquote(urlsplit(path).path)
    if not is_remote(path):
        hint = "Use a local file, a pipe or an s3:// address."
        raise UsageError(f"{uri[0]} addresses cannot be {use}", hint=hint)
    if not re.fullmatch(r"[\w.-]+", path.removeprefix(S3).partition("/")[0]):
        hint = "Credentials come from the environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        raise UsageError("an S3 address has the form s3://BUCKET/KEY", hint=hint)
    return path
