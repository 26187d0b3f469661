"""How torch describes images and the windows that slide over them."""

from __future__ import annotations

from collections.abc import Sequence

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels.windows import Window
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.torch.arguments import require
from py2onnx.ops import Tensor


class CeilWindow(Window):
    """With `ceil_mode`, the last window may overhang the padded end, but must not start in the padding."""

    @property
    def end_pad(self) -> Index:
        end: Index = op.known(op.minimum(self.pad + self.stride, self.reach) - 1)
        return end


def batched(x: Tensor, rank: int) -> Tensor:
    """`x`, which has `rank` spatial axes, with an axis for the batch. `unbatched` undoes this for a result."""
    if x.ndim - rank not in (1, 2):
        raise Raised(RuntimeError(f"Expected {rank + 1}D (unbatched) or {rank + 2}D (batched) input, not {x.ndim}D"))
    return x if x.ndim == rank + 2 else op.Unsqueeze(x, [0])


def unbatched(y: Tensor, given: Tensor, rank: int) -> Tensor:
    return y if given.ndim == rank + 2 else op.Squeeze(y, [0])


def per_axis(numbers: Sizes, rank: int) -> Sizes:
    if len(numbers) not in (1, rank):
        raise Raised(RuntimeError(f"expected a single integer or a list of {rank}, but got {len(numbers)}"))
    return numbers * rank if len(numbers) == 1 else numbers


def windows(
    rank: int, size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes = (1,), ceil_mode: bool = False
) -> list[Window]:
    columns = (per_axis(numbers, rank) for numbers in (size, stride or size, padding, dilation))
    found = [(CeilWindow if ceil_mode else Window)(*numbers) for numbers in zip(*columns, strict=True)]
    for window in found:
        for number in (window.size, window.stride, window.dilation):
            require(op.greater(number, 0), "kernel size, stride and dilation should be greater than zero")
        require(op.greater_equal(window.pad, 0), "negative padding is not supported")
    return found


def require_fit(lengths: Sequence[Index], found: Sequence[Window]) -> None:
    """The runtime gives an empty result, or a wrong one, for a window that is larger than its image."""
    for length, window in zip(lengths, found, strict=True):
        least = window.span(1)
        if isinstance(length, int) or not isinstance(least, int) or least > 1:
            require(op.greater_equal(length, least), "Kernel size can't be greater than the padded input size")
