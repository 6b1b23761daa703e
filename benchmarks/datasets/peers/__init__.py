"""The peers' recipes for each job, the fastest first."""

RECIPES = {
    "polars": {
        "csv": ["scan", "read"],
        "shuffle": ["sample", "sort-by-hash"],
        "group": ["sort-in-groups", "sort-first"],
        "dedup": ["hash", "first-distinct", "unique"],
    },
    "duckdb": {
        "csv": ["default"],
        "shuffle": ["small-groups", "default"],
        "group": ["sort-lists", "ordered-lists"],
        "dedup": ["hash", "distinct"],
    },
    "rensa": {"near": ["hashes", "shingles"]},
}
