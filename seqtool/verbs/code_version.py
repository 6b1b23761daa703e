"""Tells one version of a user's verb from another, so that --resume does not mix their results."""

import dis
import functools
import hashlib
import inspect
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

from seqtool.verbs import plugins

_CONSTANTS = (types.NoneType, int, float, str, bytes, tuple, list, dict)


def code_version(verb: type, base: type) -> str:
    """Return the version of the package that offers the verb, and a digest of its code up to the class `base`.

    The code counts beside the version because an editable install changes without one.
    """
    package = verb.__module__.partition(".")[0]
    entries = [entry for named in plugins().values() for entry in named if entry.module.partition(".")[0] == package]
    versions = sorted({entry.dist.version for entry in entries if entry.dist})
    digest = hashlib.sha256(verb.__qualname__.encode())
    for own in verb.__mro__:
        if own not in base.__mro__:
            digest.update(_source(own))
    return " ".join([*versions, digest.hexdigest()])


def _source(cls: type) -> bytes:
    """Return the class's module. Of a script or a notebook, which hold the job too, return only what the class uses."""
    path = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
    if cls.__module__ == "__main__" or "<locals>" in cls.__qualname__ or not os.path.isfile(path):
        return "\n".join(_described(cls, cls.__module__, set())).encode()
    with open(path, "rb") as file:
        return file.read()


def _described(value: Any, module: str, seen: set[int]) -> Iterator[str]:
    """Yield the bytecode and constants that a value leads to, without leaving the module."""
    value = getattr(value, "__wrapped__", value) if callable(value) or isinstance(value, classmethod) else value
    parts: list[Any] = []
    if isinstance(value, _CONSTANTS):
        yield repr(value)
    elif isinstance(value, set | frozenset):
        yield repr(sorted(map(repr, value)))
    elif isinstance(value, types.CodeType):
        yield f"{value.co_code.hex()} {value.co_names}"
        parts = list(value.co_consts)
    elif isinstance(value, property):
        parts = [value.fget]
    elif isinstance(value, functools.cached_property):
        parts = [value.func]
    elif getattr(value, "__module__", None) == module and id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, type):
            parts = [member for name, member in vars(value).items() if not name.startswith("__")]
        elif isinstance(value, types.FunctionType):
            outer = [value.__globals__.get(name) for name in _names(value.__code__)]
            parts = [value.__code__, value.__defaults__, *outer, *inspect.getclosurevars(value).nonlocals.values()]
    for part in parts:
        yield from _described(part, module, seen)


def _names(code: types.CodeType) -> Iterator[str]:
    """Yield the global names that the code reads, in its inner functions too."""
    yield from (instruction.argval for instruction in dis.get_instructions(code) if instruction.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
