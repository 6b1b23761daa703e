"""Tells what kind of token file an output would replace. Megatron's, llm.c's and bare values are all named .bin."""

import os
import struct

from seqtool.storage import filesystem
from seqtool.storage.filesystem import open_source
from seqtool.storage.source import Source, reading

MEGATRON_MAGIC = b"MMIDIDX\0\0"
LLMC_SIGNATURES = {"uint16": struct.pack("<ii", 20240520, 1), "uint32": struct.pack("<ii", 20240801, 7)}


def is_llmc(head: bytes) -> bool:
    return head[:8] in LLMC_SIGNATURES.values()


def head_of(path: str) -> bytes:
    """The first bytes of a file. Empty for anything else, such as a pipe."""
    if path == "-" or not filesystem.is_file(path):
        return b""
    with reading(path):
        source = open_source(path)
        return source.read_at(0, min(source.size, len(MEGATRON_MAGIC))) if isinstance(source, Source) else b""


def megatron_indexes(path: str) -> list[str]:
    """Those that describe the tokens in this file, under its own name or that of the file that it links to."""
    names = [path, os.path.realpath(path)] if os.path.islink(path) else [path]
    indexes = [name.removesuffix(".bin") + ".idx" for name in names if name.endswith(".bin")]
    return [index for index in indexes if head_of(index) == MEGATRON_MAGIC]
