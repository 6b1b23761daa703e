from seqtool.verbs.gather_pad.verb import GatherPad as GatherPad
