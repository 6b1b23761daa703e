import contextlib
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from seqtool.cluster import runner
from seqtool.cluster.worker import Worker
from tests.shards.conftest import distributed, minio, s3

__all__ = ["distributed", "minio", "s3"]


class ThreadPool:
    """Stands in for Dask: two workers in this process, which get and give only what can be pickled."""

    slots = 2

    def __init__(self):
        self.tasks, self.sent_bytes, self.most_files = [], 0, 0
        self.attempts = 1  # of each task, as after a lost worker
        self.before_task = lambda task: None

    @contextlib.contextmanager
    def start(self, job):
        self.job = job
        with contextlib.ExitStack() as stack:
            self._workers = [stack.enter_context(Worker(self._sent(job), job.options, 1)) for _ in range(self.slots)]
            self._threads = stack.enter_context(ThreadPoolExecutor(self.slots))
            yield self

    def outcomes(self, tasks, ahead):
        futures = []
        try:
            for wanted in range(len(tasks)):
                futures += [self._threads.submit(self._do, task) for task in tasks[len(futures) : wanted + ahead]]
                yield futures[wanted].result()
        finally:
            for future in futures:
                future.cancel()

    def _do(self, task):
        self.before_task(task)
        for _ in range(self.attempts):
            self.tasks.append(task)
            outcome = self._workers[len(self.tasks) % self.slots].do(self._sent(task), lambda: False)
        if os.path.isdir(self.job.folder.root):
            self.most_files = max(self.most_files, len(os.listdir(self.job.folder.root)))
        return self._sent(outcome)

    def _sent(self, value):
        data = pickle.dumps(value)
        self.sent_bytes += len(data)
        return pickle.loads(data)


@pytest.fixture
def pool(monkeypatch):
    threads = ThreadPool()
    monkeypatch.setattr(runner, "start_pool", threads.start)
    return threads
