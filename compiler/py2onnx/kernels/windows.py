"""The geometry that convolutions and poolings share. Its numbers may be known only at run time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from py2onnx import ops as op
from py2onnx.ops import Tensor

Index: TypeAlias = int | Tensor


@dataclass(frozen=True)
class Window:
    """A window that slides along one axis. With `cover_all`, the last one may overhang the padded end."""

    size: Index
    stride: Index
    pad: Index
    dilation: Index = 1
    cover_all: bool = False

    @property
    def reach(self) -> Index:
        return (self.size - 1) * self.dilation + 1

    @property
    def end_pad(self) -> Index:
        return self.pad + self.stride - 1 if self.cover_all else self.pad

    @property
    def is_constant(self) -> bool:
        return all(isinstance(number, int) for number in (self.size, self.stride, self.pad, self.dilation))

    def count(self, length: Index) -> Index:
        count: Index = op.known((length + self.pad + self.end_pad - self.reach) // self.stride + 1)
        return count

    def span(self, count: Index) -> Index:
        """The least length that has `count` windows."""
        span: Index = op.known((count - 1) * self.stride + self.reach - self.pad - self.end_pad)
        return span

    def pinned(self, why: str) -> Window:
        """The operators take all but a convolution's own size as attributes."""
        stride, pad, dilation = (op.pin(number, why) for number in (self.stride, self.pad, self.dilation))
        return Window(self.size, stride, pad, dilation, self.cover_all)


def attributes(found: Sequence[Window]) -> dict[str, Any]:
    pads = [window.pad for window in found] + [window.end_pad for window in found]
    return {"strides": [w.stride for w in found], "pads": pads, "dilations": [w.dilation for w in found]}


def gathered(x: Tensor, axis: int, window: Window, fill: float, count: Index | None = None) -> Tensor:
    """`x` with `axis` replaced by two: the place within a window, then the window."""
    count = window.count(x.size_of(axis)) if count is None else count
    pads: list[Index] = [0] * (2 * x.ndim)
    pads[axis], pads[x.ndim + axis] = window.pad, window.end_pad
    places = (op.arange(window.size) * window.dilation)[:, None] + op.arange(count) * window.stride
    return op.Gather(op.Pad(x, pads, fill), places, axis)


def patches(x: Tensor, found: Sequence[Window], fill: float = 0, counts: Sequence[Index] | None = None) -> Tensor:
    """In the shape `(batch, channels, *window, *windows)`."""
    for at in reversed(range(len(found))):
        x = gathered(x, at + 2, found[at], fill, counts[at] if counts else None)
    return op.Transpose(x, [0, 1, *range(2, x.ndim, 2), *range(3, x.ndim, 2)])


def cropped(x: Tensor, starts: Sequence[Index], lengths: Sequence[Index]) -> Tensor:
    """A box of each image, with zeros where it reaches past the end."""
    ends = [start + length for start, length in zip(starts, lengths, strict=True)]
    lacking = [op.known(op.maximum(end - size, 0)) for end, size in zip(ends, x.shape[2:], strict=True)]
    box = op.Slice(op.Pad(x, [0] * (x.ndim + 2) + lacking), starts, ends, range(2, x.ndim))
    return op.Reshape(box, (*x.shape[:2], *lengths))
