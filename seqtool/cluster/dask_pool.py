"""Runs tasks on Dask workers."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import seqtool
from seqtool.cluster.tasks import Job, Outcome, Task
from seqtool.cluster.worker import Worker
from seqtool.errors import SeqtoolError
from seqtool.shards.cluster import (
    check_version,
    connected,
    distributed,
    on_this_worker,
    result_of,
    until_cancelled,
    worker_deaths,
)
from seqtool.storage.spill_folder import SpillFolder

AGAIN = "Run it again."
# In a worker: what it keeps for its latest run, by that run's folder.
_workers: dict[str, Worker] = {}
_starting = threading.Lock()


@contextlib.contextmanager
def dask_pool(job: Job) -> Iterator["DaskPool"]:
    # A task uses all of a local worker's threads and memory, so each has one at a time.
    with connected(job.options, job.options.workers or 1) as (client, options):
        found = result_of(lambda: client.run(_fault, job.folder.root, seqtool.__version__), AGAIN)
        for error in filter(None, found.values()):
            raise error
        try:
            yield DaskPool(client, dataclasses.replace(job, options=options))
        finally:
            if job.options.scheduler is not None:
                with contextlib.suppress(Exception):
                    client.run(_forget, job.folder.root, wait=True, callback_timeout=5)


class DaskPool:
    def __init__(self, client: Any, job: Job) -> None:
        self._client = client
        self._prefix = f"seqtool-{os.urandom(8).hex()}"
        # A task and no scattered value, so that it is sent once and yet outlives any worker.
        self._job = client.submit(_same, job, key=f"{self._prefix}-job")
        # A cluster that scales with its work may have no worker yet.
        self.slots: int = max(2, sum(client.nthreads().values()))

    def outcomes(self, tasks: Sequence[Task], ahead: int) -> Generator[Outcome, None, None]:
        prefix = f"{self._prefix}-{os.urandom(4).hex()}"
        running: dict[str, tuple[int, Any]] = {}
        ended: dict[int, Outcome] = {}
        completed, begun = distributed.as_completed(loop=self._client.loop), 0
        try:
            for wanted in range(len(tasks)):
                while begun < min(len(tasks), wanted + ahead):
                    future = self._submit(tasks[begun], f"{prefix}-{begun}", -begun)
                    running[future.key] = begun, future
                    completed.add(future)
                    begun += 1
                while wanted not in ended:
                    number, future = running.pop(next(completed).key)
                    ended[number] = _outcome(future)
                    # Dask computes a result again if its worker is lost while somebody still wants it.
                    future.release()
                yield ended.pop(wanted)
        finally:
            with contextlib.suppress(Exception):
                self._client.cancel([future for _, future in running.values()])

    def _submit(self, task: Task, key: str, priority: int) -> Any:
        call = (_do, self._job, task, seqtool.__version__)
        return result_of(lambda: self._client.submit(*call, key=key, priority=priority), AGAIN)


def _outcome(future: Any) -> Outcome:
    try:
        outcome: Outcome = result_of(future.result, AGAIN, future)
    except distributed.KilledWorker:
        return Outcome(error=worker_deaths("a task"))
    return outcome


def _same(job: Job) -> Job:
    return job


def _fault(root: str, version: str) -> SeqtoolError | None:
    """Return why this worker cannot take part. One that joins later finds out with its first task."""
    try:
        check_version(version)
        SpillFolder(root).check_shared()
    except SeqtoolError as error:
        return error.with_traceback(None)
    return None


def _forget(root: str) -> None:
    _workers.pop(root, None)


def _do(job: Job, task: Task, version: str) -> Outcome:
    check_version(version)
    with _starting:
        worker = _workers.get(job.folder.root)
        if worker is None:
            _workers.clear()
            worker = _workers[job.folder.root] = Worker(job, *on_this_worker(job.options))
    return until_cancelled(lambda is_stopped: worker.do(task, is_stopped))
