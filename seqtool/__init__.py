"""Pad, cut, mask and reshape ragged sequences from file to file, on the GPU or the CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from seqtool.errors import DataError, RunError, SeqtoolError, UsageError
from seqtool.verbs import VERBS, class_name, verb_class

if TYPE_CHECKING:
    from seqtool.api.chain import Chain as Chain
    from seqtool.api.ragged import Ragged as Ragged
    from seqtool.engine.report import Report as Report
    from seqtool.engine.warning import SeqtoolWarning as SeqtoolWarning
    from seqtool.verbs import *  # noqa: F403

__version__ = "0.1.0"

# Imported on first use, so that the command can set its process up before NumPy starts.
_MODULES = {"Chain": "api.chain", "Ragged": "api.ragged", "Report": "engine.report", "SeqtoolWarning": "engine.warning"}
_VERBS = {class_name(verb): verb for verb in VERBS}

__all__ = ["DataError", "RunError", "SeqtoolError", "UsageError", *_MODULES, *_VERBS]


def __getattr__(name: str) -> Any:
    if name in _VERBS:
        return verb_class(_VERBS[name])
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
