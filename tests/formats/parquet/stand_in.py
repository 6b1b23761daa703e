"""nvCOMP's batched C API for the emulator, built on pyarrow's codecs.

Where nvCOMP's behaviour would be undefined, this raises.
"""

import ctypes
import functools

import numpy as np
import pyarrow as pa

ALIGNMENTS = {"snappy": 1, "zstd": 8}
SCRATCH_BYTES = {"snappy": 0, "zstd": 1000}


class UndefinedBehaviour(Exception):
    pass


def words(address, count, kind=ctypes.c_int64):
    return np.ctypeslib.as_array((kind * count).from_address(address))


class StandIn:
    def __getattr__(self, name):
        codec = "snappy" if "Snappy" in name else "zstd"
        method = getattr(type(self), name.removeprefix(f"nvcompBatched{codec.title()}"))

        @functools.wraps(method)
        def call(*arguments):
            method(codec, *(it.value if isinstance(it, ctypes.c_size_t) else it for it in arguments))
            return 0

        return call

    def CompressGetMaxOutputChunkSize(codec, size, options, bound):
        bound.contents.value = size + size // 6 + 64

    def CompressGetTempSize(codec, count, largest, options, size, total, stream):
        size.contents.value = SCRATCH_BYTES[codec] * count

    DecompressGetTempSize = CompressGetTempSize

    def CompressAsync(codec, inputs, sizes, largest, count, scratch, scratch_size, outputs, made, options, status, _):
        assert scratch_size >= SCRATCH_BYTES[codec] * count and largest == words(sizes, count).max() <= 1 << 24
        for chunk, (at, size, target) in enumerate(
            zip(*(words(it, count).tolist() for it in (inputs, sizes, outputs)), strict=True)
        ):
            assert at % ALIGNMENTS[codec] == target % ALIGNMENTS[codec] == 0
            stream = pa.compress(ctypes.string_at(at, size), codec, asbytes=True)
            ctypes.memmove(target, stream, len(stream))
            words(made, count)[chunk], words(status, count, ctypes.c_int32)[chunk] = len(stream), 0

    def DecompressAsync(codec, inputs, sizes, room, made, count, scratch, scratch_size, outputs, options, status, _):
        assert scratch_size >= SCRATCH_BYTES[codec] * count
        columns = (words(it, count).tolist() for it in (inputs, sizes, room, outputs))
        for chunk, (at, size, plain, target) in enumerate(zip(*columns, strict=True)):
            assert at % ALIGNMENTS[codec] == target % ALIGNMENTS[codec] == 0
            try:
                data = pa.decompress(ctypes.string_at(at, size), plain, codec, asbytes=True)
            except OSError as error:
                raise UndefinedBehaviour(f"corrupt {codec} reached nvCOMP") from error
            ctypes.memmove(target, data, plain)
            words(made, count)[chunk], words(status, count, ctypes.c_int32)[chunk] = plain, 0
