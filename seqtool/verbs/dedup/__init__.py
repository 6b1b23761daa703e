"""The verb `dedup` and its stages."""
