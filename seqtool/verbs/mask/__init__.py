"""The verb `mask` and its stages."""
