import importlib
import json
import sys

from benchmarks.files.task import Task, sync

peer, job, recipe, fields = sys.argv[1:]
task = Task(*json.loads(fields))
getattr(importlib.import_module(f"benchmarks.files.peers.with_{peer}"), job)(task, recipe)
sync(task.output)
