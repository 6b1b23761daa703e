"""The expression language: text is parsed to a typed tree, lowered to a formula, and evaluated on a chunk."""
