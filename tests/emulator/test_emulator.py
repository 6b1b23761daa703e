"""The emulator computes what CUDA defines, and catches what a GPU would not allow."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.emulator import EmulatedGpu, KernelError

gpu = EmulatedGpu()
THREAD = np.arange(512)
LANE, WARP = THREAD % 32, THREAD // 32 * 32
POISON = np.frombuffer(b"\xa5" * 8, np.int64)[0]

VALUES = {
    "__shfl_sync(ALL, i64(t) << 33, 35)": (WARP + 3) << 33,
    "__shfl_sync(ALL, t * 0.5f, 1, 8) * 2": THREAD // 8 * 8 + 1,
    "__shfl_up_sync(ALL, t, 3)": np.where(LANE < 3, THREAD, THREAD - 3),
    "__shfl_down_sync(ALL, t, 3, 16)": np.where(LANE % 16 > 12, THREAD, THREAD + 3),
    "__shfl_xor_sync(ALL, f64(t), 5)": THREAD ^ 5,
    "__ballot_sync(ALL, t % 4 == 1)": 0x22222222,
    "__any_sync(ALL, t == 40) + 2 * __all_sync(ALL, t > 70)": (WARP == 32) + 2 * (WARP > 70),
    "__match_any_sync(ALL, t / 8)": 255 << LANE // 8 * 8,
    "__reduce_add_sync(ALL, t)": WARP * 32 + 496,
    "__reduce_min_sync(ALL, 5 - t)": -26 - WARP,
    "__reduce_max_sync(ALL, u32(5 - t))": 2**32 - np.maximum(WARP - 5, 1),
    "__reduce_and_sync(ALL, t) + __reduce_or_sync(ALL, t) + __reduce_xor_sync(ALL, t)": 2 * WARP + 31,
    "t % 2 ? __reduce_add_sync(0xaaaaaaaa, 1) : __reduce_add_sync(0x55555555, 2)": 32 - THREAD % 2 * 16,
    "t % 32 < 3 ? __activemask() : 0": 7 * (LANE < 3),
    "block_exclusive_sum(2, total)": THREAD % 256 * 2,
    "__clz(0) + __clzll(1) + __ffs(8) + __ffsll(1LL << 40) + __popcll(~0ULL)": 32 + 63 + 4 + 41 + 64,
    "__brev(6)": 0x60000000,
    "__funnelshift_l(0x12345678, 0x9abcdef0, 40)": 0xBCDEF012,
    "__funnelshift_r(0x12345678, 0x9abcdef0, 8)": 0xF0123456,
    "__byte_perm(0x33221100, 0x77665544, 0x0527)": 0x00552277,
    "__umulhi(1u << 31, 6) + __umul64hi(1ULL << 63, 20)": 13,
    "__dp4a(0x01ff, 0x0302, 10) + __dp4a(0x01ffu, 0x0302u, 0u)": 11 + 513,
    "__vcmpeq4(0x01020304, 0x01000300)": 0xFF00FF00,
    "__vcmplts2(0xffff0002, 0x00010001) + __vcmpltu2(0xffff0001, 0x00010002)": 0xFFFFFFFF,
}
FAULTS = {
    "out[0] = *(i64*)((char*)out + 4 * t)": "misaligned address",
    "*(uint4*)(out + 1) = {1, 2, 3, 4}": "misaligned address",
    "out[0] = __ldg((uint4*)(out + 1)).x": "misaligned address",
    "__shared__ int few[255]; few[threadIdx.x] = 1; out[t] = few[0]": "out of bounds in block 0, thread 255 at ",
    "out[t + 1] = 0": "write past the end",
    "out[t - 1] = 0": "write before the start",
    "out[t] = *(i64*)(8L * t + 8)": "illegal address 0x8",
    "out[t] = 7 / t": "division by zero",
    "out[t] = 1u << t": "shift out of range in block 0, thread 32",
    "__syncwarp(1)": "not in its own mask",
    "if (t) __syncthreads(); else __syncwarp()": "deadlock.*waits for lanes",
    "if (t) __syncthreads();\nelse __syncthreads()": "deadlock.*barriers",
    "while (__any_sync(ALL, t == 0)) {}": "deadlock.*spinning",
}


def run(body, out, case=0):
    source = f"""#include "common/numbers.h"
    #include "cuda/block.cuh"
    namespace seq {{ struct Test {{
      i64* out;
      i64 which;
      static constexpr u32 ALL = ALL_LANES;
      void run() const {{ int t = blockIdx.x * blockDim.x + threadIdx.x, total; {body}; }}
    }}; }}"""
    gpu.launch("Test", 2, out, case, source=source)
    return gpu.get(out)


def run_one_of(bodies, body):
    """They share a kernel, so that there is one to compile."""
    cases = "\n".join(f"if (which == {at}) {{ {case}; }}" for at, case in enumerate(bodies))
    return run(cases, gpu.empty(512, np.int64), bodies.index(body))


def evaluate(expression):
    return run_one_of([f"out[t] = {case}" for case in VALUES], f"out[t] = {expression}")


@pytest.mark.parametrize("expression", VALUES)
def test_built_in(expression):
    np.testing.assert_array_equal(evaluate(expression), VALUES[expression])


@pytest.mark.parametrize("body", FAULTS)
def test_fault_is_caught_and_the_next_launch_works(body):
    with pytest.raises(KernelError, match=FAULTS[body]):
        run_one_of(list(FAULTS), body)
    np.testing.assert_array_equal(evaluate("__reduce_add_sync(ALL, t)"), WARP * 32 + 496)


def test_launches_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        for result, expected in zip(pool.map(evaluate, [*VALUES] * 8), [*VALUES.values()] * 8, strict=True):
            np.testing.assert_array_equal(result, expected)


def test_exited_threads_are_not_waited_for():
    out = run("if (t % 32 > 4) return; __syncthreads(); out[t] = __ballot_sync(ALL, 1)", gpu.empty(512, np.int64))
    np.testing.assert_array_equal(out, np.where(LANE > 4, POISON, 31))


def test_shared_memory_is_poisoned_for_each_block():
    body = "__shared__ i64 word; out[t] = word; __syncthreads(); word = 1"
    np.testing.assert_array_equal(run(body, gpu.zeros(512, np.int64)), POISON)


def test_atomics():
    body = """u64* at = (u64*)out; atomicAdd(at, 2); atomicMax(out + 1, t); atomicMin(out + 2, -t);
    atomicOr(at + 3, t); atomicAnd(at + 4, ~t); if (!atomicCAS(at + 5, 0, 9)) atomicAdd(at + 6, 1);
    atomicAdd(at + 8, atomicExch(at + 7, 1))"""
    out = gpu.put(np.array([0, 0, 0, 0, 1023, 0, 0, 0, 0]))
    assert run(body, out).tolist() == [1024, 511, -511, 511, 512, 9, 1, 1, 511]


def test_compile_error():
    with pytest.raises(KernelError, match="no_such_name"):
        run("no_such_name", gpu.empty(1, np.int64))


def test_device_arrays():
    host = np.arange(12, dtype=np.int32).reshape(6, 2)
    array = gpu.put(host)
    assert gpu.put(array) is array and gpu.get(host) is host
    host[:] = gpu.get(array)[:] = 0
    part = array[2:4].view(np.uint32).reshape(-1)
    assert gpu.get(part).tolist() == [4, 5, 6, 7]
    assert (gpu.address(array) % 256, gpu.address(part) - gpu.address(array)) == (0, 16)
    assert gpu.get(gpu.zeros((0, 3), np.int8)).shape == (0, 3)


@pytest.mark.parametrize("misuse", [np.asarray, np.sum, bool, lambda a: a + 1, lambda a: a == 1, lambda a: a[::2]])
def test_the_host_cannot_compute_with_a_device_array(misuse):
    with pytest.raises(TypeError):
        misuse(gpu.zeros(4, np.int64))


def test_a_kernel_refuses_a_host_array():
    with pytest.raises(TypeError, match="not ndarray"):
        gpu.for_each("Count", 4, 1, np.zeros(4, np.int64))
