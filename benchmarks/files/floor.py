"""Only writes and syncs: python -m benchmarks.files.floor RECIPE SAMPLE SIZE OUTPUT

The bytes are SAMPLE, the start of a real output, repeated up to that output's SIZE, so no time goes on reading.
"""

import ctypes
import mmap
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.files.task import cores

SAMPLE_BYTES = 8 << 20
SYNC_FILE_RANGE_WRITE = 2
SYNC_PAUSE = 0.005
# Which is faster depends on the disk and the file system.
RECIPES = ("plain", "early-write-back", "early-sync", "direct")


def main(recipe, sample_path, size, output):
    sample, size = memoryview(Path(sample_path).read_bytes()), int(size)
    descriptor = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    start_write_back = ctypes.CDLL(None).sync_file_range
    start_write_back.argtypes = [ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint]
    early, is_written, direct = recipe != "plain", threading.Event(), descriptor
    if recipe == "direct" and len(sample) == SAMPLE_BYTES:
        aligned = mmap.mmap(-1, SAMPLE_BYTES, flags=mmap.MAP_PRIVATE)
        aligned.madvise(mmap.MADV_HUGEPAGE)
        aligned.write(sample)
        sample, direct = memoryview(aligned), os.open(output, os.O_WRONLY | os.O_DIRECT)

    def write(offset):
        block = sample[: size - offset]
        if os.pwrite(direct if len(block) == len(sample) else descriptor, block, offset) != len(block):
            raise OSError("the disk took only part of a write")
        if early:
            start_write_back(descriptor, offset, len(block), SYNC_FILE_RANGE_WRITE)

    def keep_syncing():
        while recipe in ("early-sync", "direct") and not is_written.wait(SYNC_PAUSE):
            os.fdatasync(descriptor)

    with ThreadPoolExecutor(1) as side, ThreadPoolExecutor(min(cores(), 4) if early else 1) as pool:
        syncing = side.submit(keep_syncing)
        try:
            list(pool.map(write, range(0, size, len(sample))))
        finally:
            is_written.set()
        os.fsync(descriptor)
        syncing.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
