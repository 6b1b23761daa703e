"""The salt of a call's random numbers."""

import itertools
import os

from seqtool.errors import UsageError
from seqtool.options.kinds import SEED


class FreshSalts:
    """Gives a salt that no other call has, in this process or any other.

    It comes from the system's entropy: ranks are often seeded alike, and so are a DataLoader's workers in each epoch.
    """

    def __init__(self) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self._numbers = itertools.count(int.from_bytes(os.urandom(16)))

    def take(self) -> str:
        return hex(next(self._numbers))


fresh_salt = FreshSalts().take


def salt_of(seed: object) -> str:
    """Return the salt for a caller's seed. Seed 0 has the command's, and so its numbers."""
    try:
        number = SEED.convert(seed)
    except (TypeError, ValueError) as error:
        raise UsageError(f"seed takes {error}, not {seed!r}") from None
    return f"seed {number}" if number else ""
