from seqtool.verbs.gather.verb import Gather as Gather
