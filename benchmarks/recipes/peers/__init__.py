"""The other tools' recipes. Each runs in a process of its own: python -m benchmarks.recipes.peers PEER JOB RECIPE TASK

A tool does what it has operators for, and NumPy does the rest. "native" pads in the tool; "numpy-fill" does not.
"""

_BOTH = ["numpy-fill", "native"]
_SHARED = {"megatron": ["stream"], "audio": ["numpy-windows"], "densify": ["numpy-scatter"], "sparsify": ["native"]}
_TENSORS = {"mlm": ["numpy-draws"], "speech": ["numpy-by-utterance"], "forecast": ["numpy-windows"], "jets": _BOTH[:1]}

# By peer and job, the recipes that its module has, the fastest first. Only TRL can pack.
RECIPES = {
    "trl": {"pack": ["in-memory", "threads"]},
    "polars": _SHARED
    | _TENSORS
    | {"negatives": ["numpy-draws"]}
    | {"finetune": _BOTH[::-1], "history": _BOTH, "events": _BOTH},
    "duckdb": _SHARED | {"finetune": _BOTH, "history": _BOTH, "events": _BOTH},
    "awkward": _SHARED | _TENSORS | {"finetune": _BOTH[:1], "history": _BOTH[:1], "events": _BOTH},
    "numpy": {job: ["pyarrow-reads"] for job in (*_TENSORS, "negatives")},
}
