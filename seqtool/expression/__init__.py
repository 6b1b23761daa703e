"""The expression language: text is parsed to a typed tree, which is lowered to a formula."""
