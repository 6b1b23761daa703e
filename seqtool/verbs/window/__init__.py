from seqtool.verbs.window.verb import Window as Window
