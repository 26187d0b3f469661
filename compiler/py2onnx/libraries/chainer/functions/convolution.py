"""Convolutions. The 1-D, 3-D, dilated, depthwise and deformable ones are compiled from Chainer's source."""

from __future__ import annotations

import math

import chainer.functions as F

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels.windows import Window, attributes, cropped, patches
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.functions.windows import per_axis, require_fit, windows
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.convention import Sizes
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_GEOMETRY = "a convolution's stride, padding and dilation"


def _kernel(x: Tensor, W: Tensor, stride: Sizes, pad: Sizes, dilate: Sizes, cover_all: bool = False) -> list[Window]:
    expect.floats(W)
    expect.rank(x, W.ndim)
    return [window.pinned(_GEOMETRY) for window in windows(x, W.shape[2:], stride, pad, dilate, cover_all)]


@library.define(F.convolution_nd)
def convolution_nd(
    x: Tensor,
    W: Tensor,
    b: Tensor | None = None,
    stride: Sizes = (1,),
    pad: Sizes = (0,),
    cover_all: bool = False,
    dilate: Sizes = (1,),
    groups: int = 1,
) -> Tensor:
    found = _kernel(x, W, stride, pad, dilate, cover_all)
    if any(window.stride != 1 for window in found):
        require_fit(x, found)
    if b is not None:
        expect.shape(b, W.shape[:1])
    return op.Conv(x, W, b, **attributes(found), group=groups).astype(x.dtype)


@library.define(F.convolution_2d)
def convolution_2d(
    x: Tensor,
    W: Tensor,
    b: Tensor | None = None,
    stride: Sizes = (1,),
    pad: Sizes = (0,),
    cover_all: bool = False,
    *,
    dilate: Sizes = (1,),
    groups: int = 1,
    cudnn_fast: object = False,
) -> Tensor:
    expect.rank(x, 4)
    expect.floats(x, b)
    return convolution_nd(x, W, b, stride, pad, cover_all, dilate, groups)


@library.define(F.deconvolution_nd)
def deconvolution_nd(
    x: Tensor,
    W: Tensor,
    b: Tensor | None = None,
    stride: Sizes = (1,),
    pad: Sizes = (0,),
    outsize: Sizes | None = None,
    dilate: Sizes = (1,),
    groups: int = 1,
) -> Tensor:
    found = _kernel(x, W, stride, pad, dilate)
    if outsize is None:
        return op.ConvTranspose(x, W, b, **attributes(found), group=groups).astype(x.dtype)
    expect.that(len(outsize) == len(found), "an output size for each axis", len(outsize))
    extras = []
    for window, count, length in zip(found, x.shape[2:], outsize, strict=True):
        extra = op.known(length - window.span(count))
        expect.that(abs(op.tensor(extra)) < window.stride, "an output size that fits the input", length)
        extras.append(max(extra, 0) if isinstance(extra, int) else int(window.stride) - 1)
    y = op.ConvTranspose(x, W, b, **attributes(found), group=groups, output_padding=extras)
    if y.dims[2:] != tuple(map(op.as_size, outsize)):
        y = op.Reshape(op.Slice(y, [0] * len(found), outsize, range(2, y.ndim)), (*y.shape[:2], *outsize))
    return y.astype(x.dtype)


@library.define(F.deconvolution_2d)
def deconvolution_2d(
    vm: Interpreter,
    x: Tensor,
    W: Tensor,
    b: Tensor | None = None,
    stride: Sizes = (1,),
    pad: Sizes = (0,),
    outsize: PyValue = None,
    *,
    dilate: Sizes = (1,),
    groups: int = 1,
) -> Tensor:
    expect.rank(x, 4)
    expect.floats(x, b)
    given = (None, None) if outsize is None else vm.known_items(outsize, "the output's size")
    if all(length is None for length in given):
        return deconvolution_nd(x, W, b, stride, pad, None, dilate, groups)
    natural = (window.span(count) for window, count in zip(_kernel(x, W, stride, pad, dilate), x.shape[2:]))
    lengths = tuple(usual if n is None else conversions.to_index(vm, n) for n, usual in zip(given, natural))
    return deconvolution_nd(x, W, b, stride, pad, lengths, dilate, groups)


@library.define(F.local_convolution_2d)
def local_convolution_2d(x: Tensor, W: Tensor, b: Tensor | None = None, stride: Sizes = (1,)) -> Tensor:
    expect.rank(x, 4)
    expect.rank(W, 6)
    expect.size(x, 1, W.size_of(3))
    columns = patches(x, windows(x, W.shape[4:], stride, (0,)), counts=W.shape[1:3])
    y = op.Einsum([columns, W], "ncuvij,oijcuv->noij").astype(x.dtype)
    if b is None:
        return y
    expect.floats(x, b)
    expect.shape(b, W.shape[:3])
    return y + b


@library.define(F.im2col)
def im2col(
    x: Tensor, ksize: Sizes, stride: Sizes = (1,), pad: Sizes = (0,), cover_all: bool = False, dilate: Sizes = (1,)
) -> Tensor:
    expect.rank(x, 4)
    found = windows(x, ksize, stride, pad, dilate, cover_all)
    require_fit(x, found)
    columns = patches(x, found)
    return op.Reshape(columns, (x.size_of(0), math.prod(columns.shape[1:4]), *columns.shape[4:]))


@library.define(F.shift)
def shift(x: Tensor, ksize: Sizes = (3,), dilate: Sizes = (1,)) -> Tensor:
    expect.floats(x)
    expect.rank(x, 4)
    height, width, dy, dx = (op.pin(n, "the reach of `shift`") for n in per_axis(ksize, 2) + per_axis(dilate, 2))
    if height % 2 == 0 or width % 2 == 0:
        raise Raised(ValueError("ksize must be odd"))
    moves = [(row * dy, column * dx) for row in _around_zero(height) for column in _around_zero(width)]
    moves[len(moves) // 2], moves[-1] = moves[-1], (0, 0)  # the last group, with the spare channels, stays put
    channels = x.size_of(1)
    expect.that(op.greater_equal(channels, len(moves)), "a channel for each direction", channels)
    top, left, share = height // 2 * abs(dy), width // 2 * abs(dx), channels // len(moves)
    padded = op.Pad(x, [0, 0, top, left] * 2)
    groups = op.Split(padded, [share] * (len(moves) - 1) + [channels - share * (len(moves) - 1)], 1)
    moved = [
        cropped(g, [top - down, left - right], x.shape[2:]) for g, (down, right) in zip(groups, moves, strict=True)
    ]
    return op.Concat(moved, 1)


def _around_zero(count: int) -> range:
    return range(-(count // 2), count // 2 + 1)
