import importlib
import json
import sys

from benchmarks.datasets.task import Task
from benchmarks.files.task import sync

peer, job, recipe, fields = sys.argv[1:]
task = Task(*json.loads(fields))
getattr(importlib.import_module(f"benchmarks.datasets.peers.with_{peer}"), job)(task, recipe)
sync(task.output)
