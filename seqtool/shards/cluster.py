"""Runs shards on Dask workers. Only names, the chain and counts pass through the scheduler, never data."""

import contextlib
import dataclasses
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing import resource_tracker
from typing import Any, TypeVar

import seqtool
from seqtool.engine.runner import Observer, Runner
from seqtool.errors import RunError, UsageError
from seqtool.options.run import RunOptions
from seqtool.runtime import allocator
from seqtool.shards.job import FolderJob, ShardOutcome, ShardPool, ShardTask, Stopped, failed, known_error, run_shard
from seqtool.shards.layout import Shard
from seqtool.shards.option_paths import absolute, with_absolute_paths
from seqtool.shards.workers import worker_environments, worker_options
from seqtool.verbs.base import Verb

try:
    import distributed as distributed
except ImportError:
    raise UsageError("--workers and --scheduler need Dask", hint="pip install 'seqtool[cluster]'") from None

LOOPBACK = "127.0.0.1"
Result = TypeVar("Result")

# In a worker: the runner and the verbs of its latest run. Each task brings a copy of them, which would be planned anew.
_latest: dict[str, tuple[Runner, Sequence[Verb]]] = {}
_starting = threading.Lock()


@contextlib.contextmanager
def cluster_pool(job: FolderJob, shards: int, observer: Observer) -> Iterator[ShardPool]:
    """Give a pool of Dask workers, for a run of that many shards."""
    with connected(job.options, shards) as (client, options):
        sent = job._replace(
            verbs=[with_absolute_paths(verb) for verb in job.verbs],
            options=with_absolute_paths(options),
            folder=job.folder._replace(root=absolute(job.folder.root)),
            claim=absolute(job.claim),
            is_crowded=True,
        )
        run = os.urandom(8).hex()

        def pool(task: ShardTask, some: Sequence[Shard]) -> dict[str, ShardOutcome]:
            calls = [_Call(run, task, sent, shard._replace(path=absolute(shard.path))) for shard in some]
            return _gather(client, job, calls, observer)

        yield pool


def _gather(client: Any, job: FolderJob, calls: Sequence["_Call"], observer: Observer) -> dict[str, ShardOutcome]:
    outcomes: dict[str, ShardOutcome] = {}
    prefix = f"seqtool-{os.urandom(8).hex()}"
    futures = client.map(_run_call, calls, key=[f"{prefix}-{index}" for index in range(len(calls))])
    waiting = {future.key: (future, call) for future, call in zip(futures, calls, strict=True)}
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            call = waiting.pop(future.key)[1]
            outcome = outcomes[call.shard.relative] = _outcome(future, job, call)
            # Dask computes a result again if its worker is lost while somebody still wants it.
            future.release()
            if outcome.report is not None:
                observer.advance(outcome.report.rows_in, outcome.report.bytes_out)
            observer.end_shard()
            if outcome.error is not None and not job.options.keep_going:
                break
    finally:
        with contextlib.suppress(Exception):
            client.cancel([future for future, _ in waiting.values()])
    return outcomes


def _outcome(future: Any, job: FolderJob, call: "_Call") -> ShardOutcome:
    try:
        outcome: ShardOutcome = result_of(future.result, "Run it again with --resume.", future)
    except distributed.KilledWorker:
        error = worker_deaths("it")
        if call.task is run_shard:
            return failed(job, call.shard, error)
        return ShardOutcome(error=known_error(error, call.shard))
    return outcome


def worker_deaths(what: str) -> RunError:
    return RunError(f"each worker that ran {what} died", hint="Lower --memory, or give the workers more.")


def result_of(ask: Callable[[], Result], hint: str, future: Any = None) -> Result:
    """Ask the cluster for a result, and name the cause where the cluster fails. `hint` is for a lost connection."""
    try:
        return ask()
    except ImportError as error:
        hint = "Install seqtool wherever the scheduler and the workers run."
        raise RunError(f"the cluster cannot import {error.name}", hint=hint) from None
    except Exception as error:
        if isinstance(error, RunError) or (future is not None and future.status == "error"):
            raise
        raise RunError("the connection to the Dask cluster was lost", hint=hint) from None


@dataclasses.dataclass(frozen=True)
class _Call:
    """One task for one shard, as sent to a worker. It is no tuple, since Dask looks inside those for tasks."""

    run: str
    task: ShardTask
    job: FolderJob
    shard: Shard
    version: str = dataclasses.field(default_factory=lambda: seqtool.__version__)


def _run_call(call: _Call) -> ShardOutcome:
    check_version(call.version)
    with _starting:
        if call.run not in _latest:
            options, lanes = on_this_worker(call.job.options)
            runner = Runner(options)
            runner.resources.divide(lanes)
            # A worker cannot know how many of the shards it will get.
            runner.begin_inputs(None)
            _latest.clear()
            _latest[call.run] = runner, call.job.verbs
        runner, verbs = _latest[call.run]
    return until_cancelled(partial(call.task, call.job._replace(verbs=verbs), call.shard, runner))


def check_version(version: str) -> None:
    if version != seqtool.__version__:
        raise RunError(f"a worker has seqtool {seqtool.__version__}, and this is {version}")


def on_this_worker(options: RunOptions) -> tuple[RunOptions, int]:
    """Set this Dask worker up for a run. Return its options, and how many tasks it runs at once."""
    worker = distributed.get_worker()
    # Unless told otherwise, a worker keeps to the cores and memory that its cluster gave it.
    memory = options.memory or (worker.memory_manager.memory_limit or 0) // 2 or None
    if options.workers is not None and memory is not None:
        allocator.own_the_process()
        allocator.fit_budget(memory)
    lanes = worker.state.nthreads
    return dataclasses.replace(options, threads=options.threads or lanes, memory=memory), lanes


def until_cancelled(work: Callable[[Callable[[], bool]], Result]) -> Result:
    """Do this Dask task's work, which is given a function that says whether it was cancelled."""
    worker = distributed.get_worker()
    state = worker.state.tasks[worker.get_current_task()]
    try:
        return work(lambda: state.state == "cancelled")
    except Stopped:
        # The scheduler drops a task that nobody wants any more, and runs any other again.
        raise distributed.Reschedule from None


@contextlib.contextmanager
def connected(options: RunOptions, shards: int) -> Iterator[tuple[Any, RunOptions]]:
    """Connect to the cluster, starting a local one if asked, and give the client and its workers' options."""
    with contextlib.ExitStack() as stack:
        address = options.scheduler
        options = dataclasses.replace(options, spill_dir=options.spill_dir and absolute(options.spill_dir))
        if options.workers is not None:
            environments = worker_environments(options, min(options.workers, shards))
            options, lanes = worker_options(options, environments, shards)
            with _interrupts_held():
                address = stack.enter_context(_local_cluster(environments, lanes))
        try:
            client = stack.enter_context(distributed.Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            cause = f"no Dask scheduler answers at --scheduler ({type(error).__name__})"
            raise RunError(cause, hint="Its address looks like tcp://HOST:8786.") from None
        yield client, options


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Block SIGINT for the processes that start meanwhile, or Ctrl-C would make each worker print a traceback."""
    # Starting this helper process lifts the block, so it comes first.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _local_cluster(environments: list[dict[str, str]], lanes: int) -> Any:
    class Cluster(distributed.LocalCluster):  # type: ignore[misc]
        def new_worker_spec(self) -> dict[Any, Any]:
            ((name, spec),) = super().new_worker_spec().items()
            return {name: spec | {"options": spec["options"] | {"env": environments[name % len(environments)]}}}

    # Dask listens on every interface unless all of these are given.
    return Cluster(
        n_workers=len(environments),
        threads_per_worker=lanes,
        processes=True,
        host=LOOPBACK,
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
