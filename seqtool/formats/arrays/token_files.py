"""Tells what kind of token file an output would replace. Megatron's, llm.c's and bare values are all named .bin."""

import os
import struct

from seqtool.storage import filesystem
from seqtool.storage.source import reading

MEGATRON_MAGIC = b"MMIDIDX\0\0"
LLMC_SIGNATURES = {"uint16": struct.pack("<ii", 20240520, 1), "uint32": struct.pack("<ii", 20240801, 7)}


def is_llmc(head: bytes) -> bool:
    return head[:8] in LLMC_SIGNATURES.values()


def head_of(path: str) -> bytes:
    """Return the first bytes of a file. Empty for anything else, such as a pipe."""
    if path == "-" or not filesystem.is_file(path):
        return b""
    with reading(path):
        return filesystem.read_bytes(path, len(MEGATRON_MAGIC)) or b""


def megatron_indexes(path: str) -> list[str]:
    """Return the indexes that describe this file's tokens, under its own name or that of its link's target."""
    names = [path, os.path.realpath(path)] if os.path.islink(path) else [path]
    indexes = [name.removesuffix(".bin") + ".idx" for name in names if name.endswith(".bin")]
    return [index for index in indexes if head_of(index) == MEGATRON_MAGIC]
