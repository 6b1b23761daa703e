"""A whole run from files to an output, with its report."""
