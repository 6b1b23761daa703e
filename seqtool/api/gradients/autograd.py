"""Puts a stage's linear map into PyTorch's graph."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

from seqtool.api.frameworks import Place
from seqtool.compute.gradients import Moved, Summed
from seqtool.data.column import Column


def linked(result: Column, linear: Moved | Summed, inputs: Sequence[Any], place: Place) -> Any:
    """Return the result's values as a tensor whose gradient flows back to the inputs."""
    return _function().apply(result, linear, place, *inputs)


@functools.cache
def _function() -> Any:
    torch = sys.modules["torch"]

    class ChainStage(torch.autograd.Function):  # type: ignore[name-defined,misc]
        @staticmethod
        def forward(context: Any, result: Column, linear: Moved | Summed, place: Place, *inputs: Any) -> Any:
            context.linear, context.place, context.shapes = linear, place, [tensor.shape for tensor in inputs]
            # PyTorch forbids changing a view that a function of ours returns, and bfloat16 comes as one.
            tensor = place.give_out(result.values, result.type.element).detach()
            # Nor would it notice that a change to the result has changed an input.
            return (
                tensor.clone() if any(0 <= tensor.data_ptr() - it.data_ptr() < it.nbytes for it in inputs) else tensor
            )

        @staticmethod
        @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
        def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
            place, sizes = context.place, [shape.numel() for shape in context.shapes]
            # PyTorch's own memory, which it may keep, and pass to other streams.
            out = torch.zeros(sum(sizes), dtype=gradient.dtype, device=gradient.device)
            if out.numel() and gradient.numel():
                # PyTorch has made the forward pass's stream current on this thread.
                with place.working():
                    context.linear.backward(place.device, place.take_in(gradient)[0], place.take_in(out)[0])
            parts = (part.view(shape) for part, shape in zip(out.split(sizes), context.shapes, strict=True))
            return None, None, None, *parts

    return ChainStage
