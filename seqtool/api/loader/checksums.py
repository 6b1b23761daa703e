"""The CRC-32 of a part of a file, as `zlib.crc32` has it, without reading the file's holes."""

import errno
import os
import zlib

BLOCK_BYTES = 1 << 20
# Polynomials over GF(2), with x^0 in the top bit.
_MODULUS, _X_TO_THE_8, _ALL_ONES = 0xEDB88320, 1 << 23, 0xFFFFFFFF


def crc_of_range(descriptor: int, start: int, stop: int, crc: int) -> int:
    """Continue a CRC over these bytes. Any that the file no longer has count as zeros."""
    while start < stop:
        data_start = min(_next_data(descriptor, start, stop), stop)
        data = os.pread(descriptor, min(BLOCK_BYTES, stop - data_start), data_start)
        crc = zlib.crc32(data, _after_zeros(crc, data_start - start))
        start = data_start + len(data)
    return crc


def _next_data(descriptor: int, position: int, stop: int) -> int:
    try:
        return os.lseek(descriptor, position, os.SEEK_DATA)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return stop


def _after_zeros(crc: int, count: int) -> int:
    """Each zero byte multiplies the CRC's register by x^8."""
    register, power = crc ^ _ALL_ONES, _X_TO_THE_8
    while count:
        if count & 1:
            register = _product(register, power)
        power, count = _product(power, power), count >> 1
    return register ^ _ALL_ONES


def _product(left: int, right: int) -> int:
    product = 0
    for bit in reversed(range(32)):
        product ^= right * (left >> bit & 1)
        right = right >> 1 ^ _MODULUS * (right & 1)
    return product
