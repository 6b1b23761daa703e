"""`seqtool doctor`: tries a small job on each device, and says why one does not work."""

import json
import platform
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool import __version__
from seqtool.cli.options import DoctorOptions
from seqtool.cli.terminal import say, size_text
from seqtool.compute.layout import Rows
from seqtool.compute.move import move
from seqtool.compute.steps import Move
from seqtool.devices import cache, choose, driver, nvcomp, nvrtc, probe
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST
from seqtool.errors import RunError, UsageError
from seqtool.runtime import machine


def run(given: dict[str, Any], words: list[str]) -> None:
    if words:
        raise UsageError(f"doctor takes no {words[0]!r}", hint="See seqtool doctor --help.")
    findings = examine()
    say(json.dumps(findings, indent=2) if DoctorOptions(**given).json else _text(findings))


def examine() -> dict[str, Any]:
    versions = {
        "seqtool": __version__,
        "Python": platform.python_version(),
        "NumPy": np.__version__,
        "pyarrow": pa.__version__,
    }
    cores = f"{machine.usable_cores()} usable cores, {size_text(machine.usable_memory())} of memory"
    devices = [_finding("cpu", lambda: (HOST, cores))]
    try:
        cupy = nvrtc.import_cupy()
        count = driver.gpu_count()
        if count == 0:
            raise RunError("CUDA sees no GPU", hint="Check CUDA_VISIBLE_DEVICES, and nvidia-smi.")
        versions |= {"CuPy": cupy.__version__, "NVRTC": ".".join(map(str, nvrtc.loaded_version()))}
        versions["nvCOMP"] = "missing, so the CPU takes zstd" if nvcomp.library() is None else "6"
        devices += [_finding(f"cuda:{index}", partial(_gpu, index)) for index in range(count)]
    except RunError as error:
        no_driver = "" if choose.has_driver() or "driver" in error.cause else "there is no NVIDIA driver, and "
        devices.append({"name": "cuda", "works": False, "detail": no_driver + error.cause, "hint": error.hint})
    return {"versions": versions, "devices": devices, "kernel_cache": cache.cache_folder()}


def _gpu(index: int) -> tuple[Device, str]:
    gpu = choose.open_gpu(index)
    probe.require_usable(gpu)
    return gpu, f"{gpu.description}, {size_text(gpu.memory)}, compute capability {gpu.capability / 10}"


def _finding(name: str, start: Callable[[], tuple[Device, str]]) -> dict[str, Any]:
    try:
        device, detail = start()
        with device.working():
            rows, values = Rows(2, width=500), np.arange(1000, dtype=np.int32)
            result = device.get(move(device, rows, rows, device.put(values), [Move("Reverse")], len(values)))
        if not np.array_equal(result, values.reshape(2, -1)[:, ::-1].ravel()):
            raise RunError("a test kernel gives a wrong result")
    except (RunError, MemoryError) as error:
        cause, hint = (error.cause, error.hint) if isinstance(error, RunError) else ("its memory is full", None)
        return {"name": name, "works": False, "detail": cause, "hint": hint}
    return {"name": name, "works": True, "detail": detail, "hint": None}


def _text(findings: dict[str, Any]) -> str:
    lines = [", ".join(f"{name} {version}" for name, version in findings["versions"].items())]
    for device in findings["devices"]:
        lines.append(f"{device['name']:8}{'works' if device['works'] else 'does not work'}: {device['detail']}")
        lines += [f"{'':8}{device['hint']}"] if device["hint"] else []
    lines.append(f"compiled kernels are kept in {findings['kernel_cache'] or 'no folder: none is writable'}")
    return "\n".join(lines)
