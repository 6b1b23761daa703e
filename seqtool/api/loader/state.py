"""A loader's saved state: plain JSON, the same on every rank. Every later release reads this version."""

from collections.abc import Mapping
from typing import Any

from seqtool.errors import UsageError

VERSION = 1
_AFRESH = 'To begin its next epoch instead, call set_epoch(state["epoch"] + 1).'
# What must agree for a state to go on with the same batches, and how a message names it.
_NAMES = {
    "seed": "another seed",
    "shuffle": "another shuffle",
    "drop_last": "another drop_last",
    "global_rows": "another global batch (rows * world_size)",
    "cells": "another global batch (cells)",
    "cells_world_size": "another global batch (with cells=, the world_size)",
    "data_rows": "other data (the number of rows)",
    "data": "other data (the digest of its columns and values)",
}


def saved(epoch: int, step: int, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": VERSION, "epoch": epoch, "step": step, **settings}


def place_in(state: object, settings: Mapping[str, Any], steps: int) -> tuple[int, int]:
    """Return the state's epoch and step. Refuse one that was saved with other settings."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise UsageError("this is no state of a Loader", hint="Pass what state_dict() returned.")
    if state["version"] != VERSION:
        cause = f"the state has version {state['version']!r}, and this seqtool reads version {VERSION}"
        raise UsageError(cause, hint="Upgrade seqtool.")
    for key in ("epoch", "step", *_NAMES):
        if key not in state:
            raise UsageError(f"the state is damaged: it has no {key!r}")
    for key, name in _NAMES.items():
        if state[key] != settings[key]:
            cause = f"the state is from {name}: it has {state[key]}, and this loader {settings[key]}"
            raise UsageError(cause, hint=f"Make the loader as it was when the state was saved. {_AFRESH}")
    epoch, step = state["epoch"], state["step"]
    if not (type(epoch) is type(step) is int and 0 <= epoch < 2**63 and 0 <= step <= steps):
        raise UsageError(f"the state is damaged: it has epoch {epoch!r} and step {step!r}, of {steps} steps")
    return epoch, step
