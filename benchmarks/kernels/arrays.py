"""The few array operations that the inputs and the peers need, spelled alike for NumPy, CuPy and PyTorch."""

import numpy as np


class Like:
    """NumPy or CuPy."""

    def __init__(self, module):
        self.module = module
        self.where, self.tile, self.take = module.where, module.tile, lambda array, at: module.take(array, at, axis=0)
        self.put, self.arange, self.minimum, self.maximum = (
            module.asarray,
            module.arange,
            module.minimum,
            module.maximum,
        )

    def adopt(self, array):
        return self.module.from_dlpack(array)

    def cast(self, array, dtype):
        return array.astype(dtype)

    def zeros(self, shape, like):
        return self.module.zeros(shape, like.dtype)

    def offsets(self, lengths):
        offsets = self.module.zeros(len(lengths) + 1, np.int64)
        self.module.cumsum(lengths, out=offsets[1:])
        return offsets

    def rows_of_cells(self, offsets, cells):
        return self.module.searchsorted(offsets, self.arange(cells), side="right") - 1

    def sort(self, array):
        return self.module.sort(array)

    def stable_order(self, array):
        return self.module.argsort(array, kind="stable")

    def equal(self, first, second):
        return first.shape == second.shape and bool((first == second).all())


class Torch(Like):
    def __init__(self, device):
        import torch

        self.module, self.device, self.where = torch, device, torch.where
        self.take = lambda array, at: array.index_select(0, at)
        self.put = lambda array: torch.from_numpy(array).to(device)
        self.arange = lambda count: torch.arange(count, device=device)
        self.tile = lambda array, times: array.repeat(times)
        self.minimum = lambda array, bound: array.clamp(max=bound)
        self.maximum = lambda array, bound: array.clamp(min=bound)

    def cast(self, array, dtype):
        return array.to(getattr(self.module, dtype))

    def zeros(self, shape, like):
        return like.new_zeros(shape)

    def offsets(self, lengths):
        offsets = lengths.new_zeros(len(lengths) + 1, dtype=self.module.int64)
        self.module.cumsum(lengths, 0, out=offsets[1:])
        return offsets

    def rows_of_cells(self, offsets, cells):
        return self.module.searchsorted(offsets, self.arange(cells), right=True) - 1

    def sort(self, array):
        return array.sort().values

    def stable_order(self, array):
        return array.argsort(stable=True)
