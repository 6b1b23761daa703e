"""The standard streams, as cron and daemons leave them: closed, or leading to a full disk."""

import io
import os
import sys
from typing import Any


class _Messages(io.FileIO):
    def write(self, data: Any) -> int:
        """Write, and ignore a failure: a message that cannot be shown is no reason for a run to fail."""
        try:
            return super().write(data)
        except OSError:
            return len(data)


def secure() -> None:
    """Open /dev/null in place of each closed standard stream.

    Its descriptor would else be given to the next file opened, and a library's warning would land in an output.
    Standard input and output are opened the wrong way round, so using them fails as it would have.
    """
    for descriptor, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, mode), True)
    sys.stdout = sys.stdout or io.TextIOWrapper(io.FileIO(1, "w", closefd=False))
    encoding = sys.stdout.encoding
    sys.stderr = io.TextIOWrapper(_Messages(2, "w", closefd=False), encoding, "backslashreplace", write_through=True)
