from seqtool.verbs.sort.verb import Sort as Sort
