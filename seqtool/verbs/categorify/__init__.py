"""The verb `categorify` and its stages."""
