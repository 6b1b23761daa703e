from seqtool.verbs.mask.verb import Mask as Mask
