"""The verb `gather` and its stages."""
