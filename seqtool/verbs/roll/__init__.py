from seqtool.verbs.roll.verb import Roll as Roll
