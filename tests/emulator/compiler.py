"""Compiles CUDA sources with g++, into a cache that parallel test workers share."""

import ctypes
import functools
import hashlib
import os
import subprocess
import threading
from pathlib import Path

from seqtool.devices.gpu import kernel_folder

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[1] / "build" / "emulator"
COMMAND = ("g++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-fno-exceptions", "-fno-strict-aliasing", f"-I{HERE}")
KERNEL_OPTIONS = (
    *("-O1", "-mpopcnt", "-fwrapv", "-ffp-contract=off", "-fvisibility=hidden", "-fno-gnu-unique"),
    # g++ guards even the empty initialization of a shared array of f16, through a library that is not linked.
    "-fno-threadsafe-statics",
    *("-fsanitize=alignment,bounds-strict,integer-divide-by-zero,shift-exponent", "-fno-sanitize-recover=all"),
    *("-include", "shim.h", f"-I{kernel_folder()}", "-nostdlib", "-Wl,-z,defs"),
)
EPILOGUE = """
#include "cpu/fields.h"
template <class Kernel> void list_fields_of(void (*)(Kernel), char* kinds) { seq::list_fields<Kernel>(kinds); }
extern "C" __attribute__((visibility("default"))) void list_fields(char* kinds) { list_fields_of(entry, kinds); }
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
extern "C" const char* emulator_launch(void (*)(const void*), const void*, unsigned, char*, char*);
extern "C" __attribute__((visibility("default"))) const char* emulate(const void* fields, unsigned blocks) {
  return emulator_launch([](const void* own) { emulator::call(entry, own); }, fields, blocks, __bss_start, _end);
}
"""


class KernelError(Exception):
    """A kernel does not compile, or did what a GPU does not allow."""


def compile_kernel(source):
    """Return a function of the fields and the number of blocks, which returns what went wrong or an empty text."""
    emulate = _library(source).emulate
    emulate.argtypes, emulate.restype = (ctypes.c_char_p, ctypes.c_uint), ctypes.c_char_p
    return emulate


def field_kinds(source, words):
    """Return the kind of each of a kernel's fields, as kernels/cpu/fields.h numbers them."""
    kinds = ctypes.create_string_buffer(words)
    _library(source).list_fields(kinds)
    return kinds.raw


@functools.cache
def _library(source):
    return ctypes.CDLL(_build(source + EPILOGUE, *KERNEL_OPTIONS, _runtime(), "-lm", "-lc", "-lgcc"))


@functools.cache
def _runtime():
    return _build((HERE / "runtime.cpp").read_text(), "-O2", "-fcf-protection=none")


@functools.cache
def _headers_digest():
    kernels = Path(kernel_folder())
    headers = sorted([*HERE.glob("*.h"), *kernels.glob("common/**/*.h"), *kernels.glob("cuda/**/*.cuh")])
    headers.append(kernels / "cpu" / "fields.h")
    return hashlib.sha256(repr([(path.name, path.read_bytes()) for path in headers]).encode()).digest()


def _build(source, *options):
    key = hashlib.sha256(repr((source, COMMAND, options, _headers_digest())).encode()).hexdigest()
    library = CACHE / f"{key[:32]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        command = [*COMMAND, "-xc++", "-", "-xnone", *options, "-o", partial]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        if done.returncode:
            raise KernelError(f"a kernel does not compile:\n{done.stderr}")
        partial.replace(library)
    return str(library)
