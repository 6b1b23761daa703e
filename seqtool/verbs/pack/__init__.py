"""The verb `pack` and its stages."""
