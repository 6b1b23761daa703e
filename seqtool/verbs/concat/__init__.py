from seqtool.verbs.concat.verb import Concat as Concat
