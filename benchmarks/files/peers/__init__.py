"""The other tools' recipes. Each runs in a process of its own: python -m benchmarks.files.peers PEER JOB RECIPE TASK"""

# By peer and job, the recipes that its module has, the fastest first.
RECIPES = {
    "polars": {"pad": ["stream", "numpy-fill", "collect"], "ends": ["small-groups", "default-groups"]},
    "duckdb": {"pad": ["stream", "numpy-fill"], "ends": ["small-groups", "default-groups"]},
    "awkward": {"pad": ["numpy-fill", "threads", "whole"], "ends": ["threads", "whole"]},
}
