from seqtool.verbs.pack.verb import Pack as Pack
