"""The verb `decontaminate` and its stages."""
