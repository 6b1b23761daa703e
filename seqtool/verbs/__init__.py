"""The verbs, one to a module. A module is imported only when its verb is used."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from seqtool.verbs.base import Verb

# In the order of --help. The verb `gather-pad` is the class GatherPad, in gather_pad.py.
VERBS = (
    "pad",
    "unpad",
    "slice",
    "reverse",
    "roll",
    "mask",
    "filter",
    "gather",
    "densify",
    "sparsify",
    "gather-pad",
    "set",
    "cast",
    "sort",
    "concat",
    "window",
    "pack",
    "head",
    "convert",
)


def class_name(verb: str) -> str:
    return verb.title().replace("-", "")


def verb_class(verb: str) -> "type[Verb]":
    found: type[Verb] = getattr(importlib.import_module(f"{__name__}.{verb.replace('-', '_')}"), class_name(verb))
    return found
