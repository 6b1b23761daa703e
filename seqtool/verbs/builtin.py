"""The built-in verbs, one a line, in the order of --help. The class GatherPad is the verb `gather-pad`.

Type checkers follow these imports. At run time the lines are only read, so that a verb is imported when it is used.
"""
# ruff: noqa: I001

from seqtool.verbs.pad import Pad as Pad
from seqtool.verbs.unpad import Unpad as Unpad
from seqtool.verbs.slice import Slice as Slice
from seqtool.verbs.reverse import Reverse as Reverse
from seqtool.verbs.roll.verb import Roll as Roll
from seqtool.verbs.mask.verb import Mask as Mask
from seqtool.verbs.filter import Filter as Filter
from seqtool.verbs.gather.verb import Gather as Gather
from seqtool.verbs.densify import Densify as Densify
from seqtool.verbs.sparsify import Sparsify as Sparsify
from seqtool.verbs.gather_pad import GatherPad as GatherPad
from seqtool.verbs.set import Set as Set
from seqtool.verbs.cast import Cast as Cast
from seqtool.verbs.sort import Sort as Sort
from seqtool.verbs.concat import Concat as Concat
from seqtool.verbs.stack import Stack as Stack
from seqtool.verbs.sample import Sample as Sample
from seqtool.verbs.window import Window as Window
from seqtool.verbs.pack.verb import Pack as Pack
from seqtool.verbs.shuffle import Shuffle as Shuffle
from seqtool.verbs.group import Group as Group
from seqtool.verbs.explode import Explode as Explode
from seqtool.verbs.dedup.verb import Dedup as Dedup
from seqtool.verbs.decontaminate.verb import Decontaminate as Decontaminate
from seqtool.verbs.split import Split as Split
from seqtool.verbs.mix.verb import Mix as Mix
from seqtool.verbs.categorify.verb import Categorify as Categorify
from seqtool.verbs.tokenize.verb import Tokenize as Tokenize
from seqtool.verbs.detokenize import Detokenize as Detokenize
from seqtool.verbs.head import Head as Head
from seqtool.verbs.convert import Convert as Convert
