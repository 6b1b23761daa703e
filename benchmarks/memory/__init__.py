"""Peak memory against the --memory budget."""
