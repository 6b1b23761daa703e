"""Shares this machine's cores, memory and GPUs out among the workers of a local cluster."""

import dataclasses
import os
from contextlib import AbstractContextManager

from seqtool.devices import choose
from seqtool.errors import UsageError
from seqtool.options.run import RunOptions
from seqtool.runtime import machine
from seqtool.runtime.resources import default_memory
from seqtool.shards.local import lanes_for
from seqtool.storage.spill_folder import SpillFolder, spill_folder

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


def caller_options(options: RunOptions) -> RunOptions:
    """Return the options for what the calling process computes itself. Beside a remote cluster it needs no GPU."""
    is_remote_gpu = options.scheduler is not None and options.device.startswith("cuda")
    return dataclasses.replace(options, device="auto") if is_remote_gpu else options


def shared_folder(options: RunOptions) -> AbstractContextManager[SpillFolder]:
    """Return the folder through which the run's processes pass rows. A cluster's workers may be another user's."""
    if options.scheduler is not None and options.spill_dir is None:
        hint = "Give a folder that all machines mount at the same path, or an s3:// prefix."
        raise UsageError("with --scheduler this run needs --spill-dir, through which workers pass rows", hint=hint)
    return spill_folder(options.spill_dir, is_private=options.scheduler is None)


def visible_gpus() -> list[str]:
    """Return the visible GPUs as CUDA_VISIBLE_DEVICES spells them, without making a context."""
    count = choose.count_gpus()
    named = os.environ.get(VISIBLE)
    return [name.strip() for name in named.split(",")][:count] if named else [str(gpu) for gpu in range(count)]
