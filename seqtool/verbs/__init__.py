"""The verbs, one to a module. A module is imported only when its verb is used."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    # For type checkers, which cannot follow a lazy import.
    from seqtool.verbs.base import Verb
    from seqtool.verbs.cast import Cast as Cast
    from seqtool.verbs.concat.verb import Concat as Concat
    from seqtool.verbs.convert import Convert as Convert
    from seqtool.verbs.densify.verb import Densify as Densify
    from seqtool.verbs.filter import Filter as Filter
    from seqtool.verbs.gather.verb import Gather as Gather
    from seqtool.verbs.gather_pad.verb import GatherPad as GatherPad
    from seqtool.verbs.head import Head as Head
    from seqtool.verbs.mask.verb import Mask as Mask
    from seqtool.verbs.pack.verb import Pack as Pack
    from seqtool.verbs.pad import Pad as Pad
    from seqtool.verbs.reverse import Reverse as Reverse
    from seqtool.verbs.roll.verb import Roll as Roll
    from seqtool.verbs.set import Set as Set
    from seqtool.verbs.slice import Slice as Slice
    from seqtool.verbs.sort.verb import Sort as Sort
    from seqtool.verbs.sparsify import Sparsify as Sparsify
    from seqtool.verbs.unpad import Unpad as Unpad
    from seqtool.verbs.window.verb import Window as Window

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
