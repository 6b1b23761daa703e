"""Shares this machine's cores, memory and GPUs out among the workers of a local cluster."""

import dataclasses
import os

from seqtool.devices import choose
from seqtool.options.run import RunOptions
from seqtool.runtime import machine
from seqtool.runtime.resources import default_memory
from seqtool.shards.local import lanes_for

VISIBLE = "CUDA_VISIBLE_DEVICES"


def worker_environments(options: RunOptions, workers: int) -> list[dict[str, str]]:
    """Return each worker's environment, which deals it one GPU. With `--device cuda:N` all use that one."""
    gpus = visible_gpus() if options.device in ("auto", "cuda") else []
    return [{VISIBLE: gpus[worker % len(gpus)]} if gpus else {} for worker in range(workers)]


def worker_options(options: RunOptions, environments: list[dict[str, str]], shards: int) -> tuple[RunOptions, int]:
    """Return a worker's part of the run's budgets, and how many shards it has in flight."""
    workers = len(environments)
    on_one_gpu = environments.count(environments[0])
    share = dataclasses.replace(
        options,
        threads=-(-(options.threads or machine.usable_cores()) // workers),
        memory=max(1, (options.memory or default_memory()) // workers),
        device_memory=options.device_memory and max(1, options.device_memory // on_one_gpu),
    )
    return share, lanes_for(share, -(-shards // workers))


def visible_gpus() -> list[str]:
    """Return the visible GPUs as CUDA_VISIBLE_DEVICES spells them, without making a context."""
    count = choose.count_gpus()
    named = os.environ.get(VISIBLE)
    return [name.strip() for name in named.split(",")][:count] if named else [str(gpu) for gpu in range(count)]
