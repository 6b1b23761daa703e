"""Prints the extra that suits this machine's NVIDIA driver, cuda12 or cuda13, or nothing if it has no usable GPU."""

import ctypes
import sys

COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR = 75, 76
# CUDA 13's compiler has dropped older cards, though drivers that report CUDA 13 still run them.
OLDEST_CARD_FOR_CUDA_13 = (7, 5)


def ask(function, *arguments):
    answer = ctypes.c_int()
    function(ctypes.byref(answer), *arguments)
    return answer.value


def main():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    if status := driver.cuInit(0):
        print(f"The NVIDIA driver offers no GPU (CUDA error {status}), so the CPU will do the work.", file=sys.stderr)
        return
    version = ask(driver.cuDriverGetVersion) // 1000
    if version < 12:
        print(f"The NVIDIA driver has CUDA {version}; seqtool needs 12, so the CPU will do the work.", file=sys.stderr)
        return
    device = ask(driver.cuDeviceGet, 0)
    card = tuple(
        ask(driver.cuDeviceGetAttribute, part, device) for part in (COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR)
    )
    print("cuda13" if version >= 13 and card >= OLDEST_CARD_FOR_CUDA_13 else "cuda12")


if __name__ == "__main__":
    main()
