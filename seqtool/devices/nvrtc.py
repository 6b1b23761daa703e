"""Compiling CUDA sources with NVRTC, which needs no GPU.

CuPy finds and loads it, and is imported only for a kernel that the cache lacks. CuPy's own compile path flushes
subnormals to zero, which the CPU does not do, so NVRTC is called directly.
"""

import functools
import hashlib
import importlib.util
import os
from types import ModuleType

from seqtool.devices import cache
from seqtool.devices.gpu import kernel_folder
from seqtool.errors import RunError

OPTIONS = ("--std=c++17", "--ftz=false", "--fmad=false", "--prec-div=true", "-lineinfo")
# These steer the search for NVRTC, so a cron job may not find the one that a shell does.
SEARCHED = ("LD_LIBRARY_PATH", "CONDA_PREFIX", "CUDA_PATH", "CUDA_HOME")


def import_cupy() -> ModuleType:
    _cupy_file()
    cache.give_cupy_a_folder()
    try:
        import cupy
    except (ImportError, OSError, RuntimeError) as error:
        raise RunError(f"CuPy does not load: {' '.join(str(error).split())[:300]}") from error
    module: ModuleType = cupy
    return module


def _cupy_file() -> str:
    spec = importlib.util.find_spec("cupy")
    if spec is None or spec.origin is None:
        raise RunError("CuPy is not installed", hint="Install seqtool[cuda13], or seqtool[cuda12] for an older driver.")
    return spec.origin


@functools.cache
def version() -> tuple[int, int]:
    """Return NVRTC's version, which the cache keeps for one state of the packages beside CuPy and of `SEARCHED`."""
    packages = os.path.dirname(os.path.dirname(_cupy_file()))
    key = _key(packages, os.stat(packages).st_mtime_ns, os.uname().nodename, *map(os.environ.get, SEARCHED))
    known = cache.load(key)
    if known is None:
        known = bytes(loaded_version())
        cache.store(key, known)
    return known[0], known[1]


def loaded_version() -> tuple[int, int]:
    try:
        major, minor = import_cupy().cuda.nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError) as error:
        hint = "It comes with seqtool[cuda13] and seqtool[cuda12]."
        raise RunError(f"NVRTC does not load: {' '.join(str(error).split())[:300]}", hint=hint) from error
    return major, minor


def _key(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def compiled(source: str, capability: int) -> bytes:
    """Compile the source for one compute capability, such as 90, or take the binary from the cache."""
    key = _key(source, capability, version(), OPTIONS, headers_digest())
    binary = cache.load(key)
    if binary is None:
        binary = compile_source(source, capability)
        cache.store(key, binary)
    return binary


def compile_source(source: str, capability: int) -> bytes:
    major, _ = loaded_version()
    nvrtc = import_cupy().cuda.nvrtc
    supported = nvrtc.getSupportedArchs()
    if capability < min(supported):
        raise RunError(f"NVRTC {major} no longer supports this GPU", hint="Install seqtool[cuda12] instead.")
    # For a card newer than NVRTC, the driver finishes the job from PTX.
    is_native = capability in supported
    target = f"sm_{capability}" if is_native else f"compute_{max(arch for arch in supported if arch < capability)}"
    program = nvrtc.createProgram(source, "seqtool.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*OPTIONS, f"-arch={target}", f"-I{kernel_folder()}"))
        # CuPy takes the last byte for the end of a string, and cuts it off.
        return bytes(nvrtc.getCUBIN(program) if is_native else nvrtc.getPTX(program)) + b"\0"
    except nvrtc.NVRTCError as error:
        raise RunError(f"a GPU kernel does not compile:\n{nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


@functools.cache
def headers_digest() -> bytes:
    """Return a hash of all the kernels' sources."""
    digest = hashlib.sha256()
    for part in ("common", "cuda"):
        for folder, _, names in sorted(os.walk(os.path.join(kernel_folder(), part))):
            for name in sorted(names):
                with open(os.path.join(folder, name), "rb") as file:
                    digest.update(name.encode() + file.read())
    return digest.digest()
