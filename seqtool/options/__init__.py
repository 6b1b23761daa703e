"""The kinds of option, and the options of a run."""
