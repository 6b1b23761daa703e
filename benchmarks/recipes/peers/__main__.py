import importlib
import json
import os
import sys

from benchmarks.files.task import sync
from benchmarks.recipes.task import Task

peer, job, recipe, fields = sys.argv[1:]
task = Task(*json.loads(fields))
getattr(importlib.import_module(f"benchmarks.recipes.peers.with_{peer}"), job)(task, recipe)
for entry in os.scandir(os.path.dirname(task.output)):
    sync(entry.path)
