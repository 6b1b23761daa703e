"""Lets one runner's jobs share a plan, and with it the arrays that its steps have loaded and sent to the GPU."""

import threading
from collections.abc import Sequence

from seqtool.data.types import Schema
from seqtool.options.run import RunOptions
from seqtool.plan.plan import Plan, Plannable, make_plan


class LatestPlan:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._latest: tuple[Sequence[Plannable], Schema, Plan] | None = None
        self._planning = threading.Lock()

    def of(self, verbs: Sequence[Plannable], schema: Schema) -> Plan:
        with self._planning:
            if self._latest is None or self._latest[0] is not verbs or not _are_same(self._latest[1], schema):
                self._latest = verbs, schema, make_plan(verbs, schema, self._options)
            return self._latest[2]


def _are_same(one: Schema, other: Schema) -> bool:
    """Plain equality overlooks the columns' order and the fields' metadata, which both reach the output."""
    fields = one.untouched.items()
    is_equal = one == other and list(one.types) == list(other.types)
    return is_equal and all(field.equals(other.untouched[name], check_metadata=True) for name, field in fields)
