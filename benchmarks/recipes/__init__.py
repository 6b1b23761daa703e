"""The jobs of docs/recipes.md, as whole processes, beside other tools."""
