from seqtool.verbs.densify.verb import Densify as Densify
