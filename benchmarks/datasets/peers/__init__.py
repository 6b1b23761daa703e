"""The peers' recipes for each job, the fastest first."""

RECIPES = {
    "polars": {
        "shuffle": ["sample", "sort-by-hash"],
        "group": ["sort-first", "sort-in-groups"],
        "dedup": ["hash", "first-distinct", "unique"],
    },
    "duckdb": {
        "shuffle": ["small-groups", "default"],
        "group": ["sort-lists", "ordered-lists"],
        "dedup": ["hash", "distinct"],
    },
}
