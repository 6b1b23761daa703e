"""Lets one runner's jobs share a plan, and with it the arrays that its steps have loaded and sent to the GPU."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from seqtool.data.types import Schema
from seqtool.options.run import RunOptions
from seqtool.plan.plan import Plan, Plannable, make_plan


class LatestPlan:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._latest: tuple[Sequence[Plannable], Schema, Mapping[str, Any], Plan] | None = None
        self._planning = threading.Lock()

    def of(self, verbs: Sequence[Plannable], schema: Schema, facts: Mapping[str, Any]) -> Plan:
        with self._planning:
            if self._latest is not None:
                old_verbs, old_schema, old_facts, plan = self._latest
                if old_verbs is verbs and old_facts == facts and _are_same(old_schema, schema):
                    return plan
            plan = make_plan(verbs, schema, self._options, facts)
            self._latest = verbs, schema, facts, plan
            return plan


def _are_same(one: Schema, other: Schema) -> bool:
    """Compare two schemas, with the columns' order and the fields' metadata, which `==` overlooks."""
    fields = one.untouched.items()
    is_equal = one == other and list(one.types) == list(other.types)
    return is_equal and all(field.equals(other.untouched[name], check_metadata=True) for name, field in fields)
