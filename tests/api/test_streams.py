"""Results on a GPU keep their place in the caller's streams."""

import numpy as np
import pytest

from seqtool import Chain

pytestmark = pytest.mark.gpu
# About a tenth of a second, in which the host gets far ahead of the stream.
CYCLES = 200_000_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def late_sums(torch, arrays):
    """Reads each array on a stream that lags, and drops it long before the stream gets there."""
    sums = []
    with torch.cuda.stream(torch.cuda.Stream()):
        # Loading a kernel or growing a pool may wait for the whole device, so the second round is the test.
        for _ in range(2):
            sums.clear()
            torch.cuda.synchronize()
            for array in arrays():
                tensor = torch.from_dlpack(array)
                torch.cuda._sleep(CYCLES)
                sums.append(tensor.sum())
                del tensor, array
        torch.cuda.synchronize()
    return [int(total) for total in sums]


def test_a_batch_is_not_overwritten_while_pytorch_reads_it(torch, tmp_path):
    np.save(tmp_path / "in.npy", np.arange(8).repeat(1024).reshape(8, 1024))

    def arrays():
        return (batch["values"] for batch in Chain.parse("reverse").batches(tmp_path / "in.npy", 1, device="cuda"))

    assert late_sums(torch, arrays) == [1024 * row for row in range(8)]


def test_a_result_of_cupy_is_not_overwritten_while_pytorch_reads_it(torch):
    import cupy

    chain, inputs = Chain.parse("pad --to 1024 --overflow truncate"), [cupy.full((1, 1024), row) for row in range(8)]
    assert late_sums(torch, lambda: map(chain, inputs)) == [1024 * row for row in range(8)]


def test_tensors_beside_arrays_of_cupy_wait_for_both_streams(torch):
    import cupy

    chain = Chain.parse("set y=a+b")
    columns = {"a": torch.ones(1024, dtype=torch.int64, device="cuda"), "b": cupy.zeros(1024, np.int64)}
    for value in (1, 2):
        torch.cuda.synchronize()
        # PyTorch's default stream is also CuPy's.
        torch.cuda._sleep(CYCLES)
        columns["b"].fill(value)
        with torch.cuda.stream(torch.cuda.Stream()):
            assert chain(columns)["y"].tolist() == [1 + value] * 1024


def test_batches_follow_a_change_of_stream(tmp_path):
    import cupy

    np.save(tmp_path / "in.npy", np.arange(40).reshape(20, 2))
    batches = Chain.parse("reverse").batches(tmp_path / "in.npy", 2, device="cuda", chunk_rows=5)
    for first in range(0, 40, 4):
        with cupy.cuda.Stream(non_blocking=True):
            assert next(batches)["values"].tolist() == [[first + 1, first], [first + 3, first + 2]]


def test_results_do_not_come_from_the_caller_s_managed_memory(torch):
    import cupy

    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        assert Chain.parse("reverse")(torch.tensor([[1, 2]], device="cuda")).tolist() == [[2, 1]]
