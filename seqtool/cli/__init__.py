"""The command line: a thin layer over `seqtool.Chain`."""
