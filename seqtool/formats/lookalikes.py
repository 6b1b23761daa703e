"""Says what a file is instead, where its format cannot be read."""

import re

from seqtool.errors import DataError
from seqtool.storage.source import STANDARD_INPUT

READABLE = "seqtool reads Parquet, Arrow IPC, .npy, .npz, JSON, CSV, and Megatron, llm.c and bare token files."
FETCH_AGAIN = "Check the address that it came from, and whether that needs a login."
# What is often found in the place of data: a pattern for the first bytes, the cause, and the way out.
LOOKALIKES = (
    (rb"version https://git-lfs", "this is a Git LFS pointer, not the data", "Fetch the data with `git lfs pull`."),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|!--|\?xml)", "this is a web page, not the data", FETCH_AGAIN),
    (rb"PARE", "this Parquet file is encrypted", "Decrypt it first."),
    (rb"FEA1", "this is a Feather file of version 1", "Save it again as version 2, which is Arrow IPC."),
    (rb"\x80[\x02-\x05]", "this is a pickle, which is never loaded as it can run code", READABLE),
    (rb"\xfd7zXZ", "this file is compressed with xz", "Pipe it in through `xz -dc`."),
    (rb"\x89HDF", "this is an HDF5 file", READABLE),
    (rb"(?s).{257}ustar", "this is a tar archive", "Unpack it first."),
    (
        # But not a name in brackets, as in a header `[id],[name]`.
        rb"(\xef\xbb\xbf)?\s*\[(?![^\W\d][\w ]*\])",
        "this is a JSON array of values that are not objects",
        "`jq -c '{values: .}'` makes a row of each array, and `jq -c '{values: .[]}'` of each item.",
    ),
    (rb"(\xef\xbb\xbf)?\s*\Z", "the input is empty but for white space", None),
    (rb'[^\0-\x08]*\n\s*(\[\s*)?\{\s*"', "this is JSON but for line 1, which is no JSON object", "Remove that line."),
    (rb"\0{64}", "the data begins with nothing but zeros, as an unfinished download does", "Fetch it again."),
)
ANY_TEXT = rb"[^\0-\x08]*\Z"


def is_report(head: bytes) -> bool:
    """Return whether a file that begins with these bytes is one that --report wrote."""
    return head.startswith(b'{\n  "device": "') and b'\n  "device_description": ' in head


def is_lookalike(head: bytes) -> bool:
    return any(re.match(pattern, head) for pattern, _, _ in LOOKALIKES)


def unreadable(name: str, head: bytes, is_beside_other_formats: bool = False) -> DataError:
    """Return the error for a file that begins with `head`."""
    if not head and name == STANDARD_INPUT:
        return DataError("the input is empty", hint="If it comes from another command, that one has failed.")
    if not head:
        return DataError("the file is empty")
    for pattern, cause, hint in LOOKALIKES:
        if re.match(pattern, head):
            return DataError(cause, hint=hint)
    if re.match(ANY_TEXT, head) and is_beside_other_formats:
        return DataError("this is text, and the files beside it have another format")
    if re.match(ANY_TEXT, head):
        hint = "If it is one, give its --separator, or the --names of its columns. " * (not name.endswith(".bin"))
        return DataError("this is plain text, not a table", hint=hint + READABLE)
    if name.endswith(".bin"):
        return DataError("bare values do not say their type, and no Megatron .idx file lies beside this")
    return DataError(f"the format is not recognised; it begins with {head[:12]!r}", hint=READABLE)
