"""How many cores and how much memory this process may use, inside a container too."""

import contextlib
import math
import os
from collections.abc import Iterator

CGROUP_ROOT = "/sys/fs/cgroup"
OWN_CGROUPS = "/proc/self/cgroup"


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [_words(folder, "cpu.max") for folder in _cgroup_folders("")]
    quotas += [_words(at, "cpu.cfs_quota_us") + _words(at, "cpu.cfs_period_us") for at in _cgroup_folders("cpu")]
    limits = [math.ceil(int(words[0]) / int(words[1])) for words in quotas if len(words) == 2 and words[0].isdigit()]
    return max(1, min([cores, *limits]))


def usable_memory() -> int:
    # Past memory.high a process is not killed, but slowed to a crawl.
    limits = [word for at in _cgroup_folders("") for word in _words(at, "memory.max") + _words(at, "memory.high")]
    limits += [word for folder in _cgroup_folders("memory") for word in _words(folder, "memory.limit_in_bytes")]
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(int(word) for word in limits if word.isdigit())])


def _cgroup_folders(controller: str) -> Iterator[str]:
    """Yield this process's cgroup and its ancestors, any of which may set a limit. Version 2's controller is ""."""
    with contextlib.suppress(OSError), open(OWN_CGROUPS) as lines:
        for line in lines:
            _, controllers, path = line.rstrip("\n").split(":", 2)
            if controller in controllers.split(","):
                parts = [part for part in path.split("/") if part]
                for depth in range(len(parts) + 1):
                    yield os.path.join(CGROUP_ROOT, controller, *parts[:depth])


def _words(folder: str, name: str) -> list[str]:
    try:
        with open(os.path.join(folder, name)) as file:
            return file.read().split()
    except OSError:
        return []
