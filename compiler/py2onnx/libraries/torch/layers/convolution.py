"""Convolutions, and the functions that rearrange the blocks of an image."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels.axes import moved
from py2onnx.kernels.windows import Window, attributes, cropped, patches
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.layers.geometry import batched, per_axis, require_fit, unbatched, windows
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


class _SameWindow(Window):
    """`padding="same"`: the end gets the odd element."""

    @property
    def end_pad(self) -> Index:
        return self.reach - 1 - self.pad


def _kernel(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sizes, padding: Sizes, dilation: Sizes
) -> list[Window]:
    dtypes.require_same(x, weight, bias)
    require(weight.ndim == x.ndim, "the weight must have as many dimensions as the batched input")
    require(bias is None or bias.ndim == 1, "expected bias to be 1-dimensional")
    return windows(x.ndim - 2, weight.shape[2:], stride, padding, dilation)


def _require_channels(x: Tensor, count: Index) -> None:
    """Only where it is certain, for torch's kind of error. The runtime tests the rest."""
    if isinstance(x.dims[1], int) and isinstance(count, int):
        require(x.dims[1] == count, f"expected input to have {count} channels, but got {x.dims[1]} channels instead")


def _same(window: Window) -> Window:
    require(op.equal(window.stride, 1), "padding='same' is not supported for strided convolutions")
    return _SameWindow(window.size, 1, (window.reach - 1) // 2, window.dilation)


def _group_by_group(
    convolve: Callable[[Tensor, Tensor], Tensor], x: Tensor, weight: Tensor, bias: Tensor | None, groups: Tensor
) -> Tensor:
    """For a count that the operators cannot take, as where each sample of a batch has a kernel of its own."""
    require(op.greater(groups, 0), "non-positive groups is not supported")
    fits = op.equal(x.size_of(1) % groups, 0) & op.equal(weight.size_of(0) % groups, 0)
    require(fits, "the channels of the input and of the weight must be divisible by groups")
    inputs = op.Reshape(x, (x.size_of(0), groups, x.size_of(1) // groups, *x.shape[2:]))
    kernels = op.Reshape(weight, (groups, weight.size_of(0) // groups, *weight.shape[1:]))
    _, [parts] = op.loop(groups, None, [], lambda at: (None, [], [convolve(inputs[:, at], kernels[at])]))
    y = op.Reshape(moved(parts, 0, 1), (x.size_of(0), groups * parts.size_of(2), *parts.shape[3:]))
    return _biased(y, bias)


def _biased(y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    require(op.equal(bias.size, y.size_of(1)), "expected bias to have an element for each output channel")
    return y + op.Unsqueeze(bias, range(1, y.ndim - 1))


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, found: list[Window], groups: Index) -> Tensor:
    if isinstance(groups, Tensor):
        return _group_by_group(lambda part, kernel: _convolve(part, kernel, None, found, 1), x, weight, bias, groups)
    _require_channels(x, weight.size_of(1) * groups)
    require_fit(x.shape[2:], found)
    if not all(isinstance(window.stride, int) and isinstance(window.dilation, int) for window in found):
        return _biased(_by_patches(x, weight, found, groups), bias)
    if all(isinstance(number, int) for number in attributes(found)["pads"]):
        return op.Conv(x, weight, bias, **attributes(found), group=groups)
    padded = op.Pad(x, [0, 0, *(window.pad for window in found), 0, 0, *(window.end_pad for window in found)], 0)
    return op.Conv(padded, weight, bias, **attributes(_unpadded(found)), group=groups)


def _by_patches(x: Tensor, weight: Tensor, found: list[Window], groups: int) -> Tensor:
    """For strides and dilations that are known only at run time."""
    columns, depth = patches(x, found), math.prod(weight.shape[1:])
    batch, space = x.size_of(0), columns.shape[x.ndim :]
    kernels = op.Reshape(weight, (groups, weight.size_of(0) // groups, depth))
    y = kernels @ op.Reshape(columns, (batch, groups, depth, math.prod(space)))
    return op.Reshape(y, (batch, weight.size_of(0), *space))


def _unpadded(found: list[Window]) -> list[Window]:
    return [Window(window.size, window.stride, 0, window.dilation) for window in found]


def _convolve_transposed(
    x: Tensor, weight: Tensor, bias: Tensor | None, found: list[Window], groups: Index, output_padding: Sizes
) -> Tensor:
    if isinstance(groups, Tensor):
        return _group_by_group(
            lambda part, kernel: _convolve_transposed(part, kernel, None, found, 1, output_padding),
            x,
            weight,
            bias,
            groups,
        )
    _require_channels(x, weight.size_of(0))
    why = "a transposed convolution's stride and dilation"
    found = [dataclasses.replace(w, stride=op.pin(w.stride, why), dilation=op.pin(w.dilation, why)) for w in found]
    extras = per_axis(output_padding, len(found))
    lengths = [window.span(count) + extra for window, count, extra in zip(found, x.shape[2:], extras)]
    for window, extra, length in zip(found, extras, lengths):
        fits = op.less_equal(0, extra) & op.less(extra, max(window.stride, window.dilation))
        require(fits, "output padding must be smaller than either stride or dilation")
        if isinstance(length, int) or not op.current().is_nonnegative(op.as_size(length) + op.as_size(window.stride)):
            require(op.greater(length, 0), "Output size is too small")
    has_constant_pads = all(isinstance(window.pad, int) for window in found)
    if has_constant_pads and all(isinstance(extra, int) and extra < w.stride for w, extra in zip(found, extras)):
        ends = [int(extra) for extra in extras]
        return op.ConvTranspose(x, weight, bias, **attributes(found), group=groups, output_padding=ends)
    whole = op.ConvTranspose(x, weight, **attributes(_unpadded(found)), group=groups)
    return _biased(cropped(whole, [window.pad for window in found], lengths), bias)


def _define(rank: int) -> None:
    @library.define(*native(f"conv{rank}d"))
    def conv(
        vm: Interpreter,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = (1,),
        padding: PyValue = 0,
        dilation: Sizes = (1,),
        groups: Index = 1,
    ) -> Tensor:
        x, is_named = batched(input, rank), isinstance(padding, str)
        if is_named and padding not in ("same", "valid"):
            raise Raised(RuntimeError(f"Invalid padding string: '{padding}'"))
        found = _kernel(x, weight, bias, stride, (0,) if is_named else conversions.to_sizes(vm, padding), dilation)
        if is_named and padding == "same":
            found = [_same(window) for window in found]
        return unbatched(_convolve(x, weight, bias, found, groups), input, rank)

    @library.define(*native(f"conv_transpose{rank}d"))
    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = (1,),
        padding: Sizes = (0,),
        output_padding: Sizes = (0,),
        groups: Index = 1,
        dilation: Sizes = (1,),
    ) -> Tensor:
        x = batched(input, rank)
        found = _kernel(x, weight, bias, stride, padding, dilation)
        return unbatched(_convolve_transposed(x, weight, bias, found, groups, output_padding), input, rank)


for _rank in (1, 2, 3):
    _define(_rank)


@library.define(*native("convolution"))
def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: Index,
) -> Tensor:
    found = _kernel(input, weight, bias, stride, padding, dilation)
    if transposed:
        return _convolve_transposed(input, weight, bias, found, groups, output_padding)
    return _convolve(input, weight, bias, found, groups)


@library.define(*native("conv_tbc"))
def convolve_time_first(input: Tensor, weight: Tensor, bias: Tensor, pad: Index = 0) -> Tensor:
    x, kernel = op.Transpose(input, [1, 2, 0]), op.Transpose(weight)
    return op.Transpose(_convolve(x, kernel, bias, _kernel(x, kernel, bias, (1,), (pad,), (1,)), 1), [2, 0, 1])


@library.define(*native("im2col"))
def unfold(input: Tensor, kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> Tensor:
    x, found = batched(input, 2), windows(2, kernel_size, stride, padding, dilation)
    require_fit(x.shape[2:], found)
    columns = patches(x, found)
    shape = (x.size_of(0), math.prod(columns.shape[1:4]), math.prod(columns.shape[4:]))
    return unbatched(op.Reshape(columns, shape), input, 2)


@library.define(*native("col2im"))
def fold(
    input: Tensor, output_size: Sizes, kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> Tensor:
    """Each element is added at the place that `unfold` would have taken it from; the padding's go to a spare one."""
    x, found = batched(input, 1), windows(2, kernel_size, stride, padding, dilation)
    space, area = per_axis(output_size, 2), math.prod(window.size for window in found)
    require_fit(space, found)
    blocks, pixels = math.prod(window.count(length) for window, length in zip(found, space)), math.prod(space)
    require(op.equal(x.size_of(1) % area, 0), "input's dimension 1 must be divisible by the product of kernel_size")
    require(op.equal(x.size_of(2), blocks), "input's dimension 2 must match the calculated number of sliding blocks")
    places = op.Reshape(patches(op.Reshape(op.arange(pixels), (1, 1, *space)), found, -1), [area * blocks])
    planes = (x.size_of(0), x.size_of(1) // area)
    values = op.Reshape(x, (*planes, area * blocks))
    zeros = op.full((*planes, pixels + 1), 0, x.dtype)
    sums = op.ScatterElements(zeros, op.Expand(places, values.shape), values, 2, "add")
    return unbatched(op.Reshape(sums[:, :, :-1], (*planes, *space)), input, 1)


@library.define(*native("pixel_shuffle"))
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    require(input.ndim >= 3 and upscale_factor > 0, "pixel_shuffle expects 3 dimensions or more and a positive factor")
    *batch, channels, height, width = input.shape
    require(op.equal(channels % upscale_factor**2, 0), "the channels must be divisible by the square of the factor")
    y = op.DepthToSpace(op.Reshape(input, (math.prod(batch), channels, height, width)), upscale_factor, "CRD")
    return op.Reshape(y, (*batch, *y.shape[1:]))


@library.define(*native("pixel_unshuffle"))
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    n = downscale_factor
    require(input.ndim >= 3 and n > 0, "pixel_unshuffle expects 3 dimensions or more and a positive factor")
    *batch, channels, height, width = input.shape
    require(op.equal(height % n, 0) & op.equal(width % n, 0), "height and width must be divisible by the factor")
    blocks = op.Reshape(input, (math.prod(batch) * channels, height // n, n, width // n, n))
    return op.Reshape(op.Transpose(blocks, [0, 2, 4, 1, 3]), (*batch, channels * n * n, height // n, width // n))


@library.define(*native("channel_shuffle", "native_channel_shuffle"))
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    require(input.ndim > 2 and groups > 0, "channel_shuffle expects 3 dimensions or more and a positive `groups`")
    batch, channels, *space = input.shape
    require(op.equal(channels % groups, 0), "Number of channels must be divisible by groups")
    grouped = op.Reshape(input, (batch, groups, channels // groups, *space))
    return op.Reshape(op.Transpose(grouped, [0, 2, 1, *range(3, grouped.ndim)]), input.shape)
