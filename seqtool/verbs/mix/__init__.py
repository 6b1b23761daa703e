"""The verb `mix` and its stages."""
