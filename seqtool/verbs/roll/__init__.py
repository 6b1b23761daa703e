"""The verb `roll` and its stages."""
