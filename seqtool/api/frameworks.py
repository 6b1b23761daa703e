"""The caller's arrays as ours and back, with no copy. PyTorch is used only if the caller has imported it."""

import contextlib
import sys
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.api.streams import cupy, cupy_stream, torch_stream, working_on
from seqtool.data.column import Array
from seqtool.data.types import BFLOAT16, DTYPES
from seqtool.devices import choose
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST
from seqtool.errors import UsageError

_ELEMENTS = {dtype: element for element, dtype in DTYPES.items()}
_DLPACK_CUDA = 2
_DLPACK_NO_WAIT = -1


class Place(NamedTuple):
    """Whose arrays these are, and where. Any library but PyTorch gets NumPy or CuPy arrays back."""

    is_torch: bool = False
    gpu: int | None = None

    @classmethod
    def of(cls, array: Any) -> "Place":
        if isinstance(array, np.ndarray | pa.Array) or not hasattr(array, "__dlpack_device__"):
            return cls()
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(array, torch.Tensor):
            return cls(True, array.device.index if array.is_cuda else None)
        kind, index = array.__dlpack_device__()
        return cls(False, index if kind == _DLPACK_CUDA else None)

    def __str__(self) -> str:
        return "cpu" if self.gpu is None else f"cuda:{self.gpu}"

    @property
    def device(self) -> Device:
        return HOST if self.gpu is None else choose.open_gpu(self.gpu)

    def working(self, has_cupy_arrays: bool = False) -> contextlib.AbstractContextManager[object]:
        """Queue work on the caller's current stream, after what the caller has queued there.

        CuPy's arrays are often used as tensors too, so work on them keeps its place in both libraries' streams.
        """
        gpu = self.gpu
        if gpu is None:
            return contextlib.nullcontext()
        if self.is_torch:
            return working_on(gpu, torch_stream(gpu), cupy_stream(gpu) if has_cupy_arrays else None)
        return working_on(gpu, cupy_stream(gpu), torch_stream(gpu))

    def take_in(self, array: Any) -> tuple[Array, pa.DataType]:
        """Return a C-contiguous array on this device, and its element type. Call it while `working`.

        It is cut off from a tensor's gradients: see `needs_gradient`.
        """
        is_bfloat16 = False
        if Place.of(array).is_torch:
            torch = sys.modules["torch"]
            if array.is_nested:
                raise UsageError("a nested tensor is no array of one shape", hint="Give it to the chain as it is.")
            is_bfloat16 = array.dtype == torch.bfloat16
            # An empty tensor has a null pointer, which tells no library its device.
            array = array.detach().contiguous() if array.numel() else array.detach().cpu()
            array = array.view(torch.uint16) if is_bfloat16 else array
        own = Place.of(array).gpu
        if own is not None:
            if own != self.gpu:
                raise UsageError(f"the arrays are on different devices: {self} and cuda:{own}")
            array = array if isinstance(array, cupy().ndarray) else cupy().from_dlpack(array)
            array = array if array.flags.c_contiguous else cupy().ascontiguousarray(array)
        else:
            array = _as_numpy(array)
        element = BFLOAT16 if is_bfloat16 else _ELEMENTS.get(array.dtype)
        if element is None:
            raise UsageError(
                f"an array needs numbers or bools, and this has {array.dtype}", hint="Pass an Arrow table."
            )
        return self.device.put(array), element

    def give_out(self, array: Array, element: pa.DataType | None = None) -> Any:
        """Return the array as one of the caller's library."""
        if not self.is_torch:
            return array
        torch = sys.modules["torch"]
        if isinstance(array, np.ndarray):
            tensor = torch.from_numpy(array if array.flags.writeable else array.copy())
        elif not array.size:
            tensor = torch.from_numpy(np.empty(array.shape, array.dtype)).to(str(self))
        else:
            # It was made on the caller's stream, so nothing has to wait.
            tensor = torch.from_dlpack(array.__dlpack__(stream=_DLPACK_NO_WAIT))
        return tensor.view(torch.bfloat16) if element is BFLOAT16 else tensor


def needs_gradient(array: Any) -> bool:
    return getattr(array, "requires_grad", False) is True and bool(sys.modules["torch"].is_grad_enabled())


def _as_numpy(given: Any) -> Array:
    hint = "Pass a Ragged, or an Arrow table."
    if type(given).__name__ == "MaskedArray" and np.ma.is_masked(given):
        raise UsageError("a masked array would lose its mask", hint="Fill it first, or pass an Arrow table.")
    if isinstance(given, pa.Array) and pa.types.is_nested(given.type):
        raise UsageError(f"this Arrow array of {given.type} is no array of one shape", hint=hint)
    try:
        is_foreign = hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray)
        array = np.from_dlpack(given) if is_foreign else np.asarray(given)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise UsageError(f"this {type(given).__name__} is no array of one shape: {error}", hint=hint) from error
    if isinstance(given, list | tuple) and may_be_rounded(array):
        array = exact_integers(np.array(given, object), array)
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def may_be_rounded(array: Array) -> bool:
    """Return whether NumPy may have made these floats of Python's integers, some of which are beyond int64."""
    return bool(array.dtype == np.float64 and (array >= 2.0**63).any())


def exact_integers(numbers: Array, floats: Array) -> Array:
    """Return Python's numbers as uint64 if all are whole. NumPy rounds such a mix of small and large to `floats`."""
    if not all(isinstance(number, int | np.integer) for number in numbers.flat):
        return floats
    if numbers.min() < 0:
        raise UsageError(f"no integer type holds both {numbers.min()} and {numbers.max()}")
    return numbers.astype(np.uint64)
