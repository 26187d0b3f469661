"""Functions that rearrange or repeat one array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import chainer
import chainer.functions as F
import numpy as np
from chainer import Variable

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels import copies
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import devices, expect
from py2onnx.libraries.chainer.library import library, new_variable
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, arrays

Axes = int | Sequence[int]


@library.define(F.reshape, view=True)
def reshape(x: Tensor, shape: Sizes) -> Tensor:
    return op.Reshape(x, shape)


@library.define(F.flatten, view=True)
def flatten(x: Tensor) -> Tensor:
    return op.Reshape(x, [-1])


@library.define(F.expand_dims, view=True)
def expand_dims(x: Tensor, axis: int) -> Tensor:
    return op.Unsqueeze(x, [int(axis)])


@library.define(F.squeeze)
def squeeze(vm: Interpreter, x: PyValue, axis: object = None) -> PyValue:
    bare = arrays.rewrap(vm.call(chainer.as_variable, x), None)
    return vm.split(vm.call(np.squeeze, bare, axis), lambda result: arrays.rewrap(result, Variable))


@library.define(F.transpose, view=True)
def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    return op.Transpose(x, axes)


@library.define(F.swapaxes, view=True)
def swapaxes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    order = list(range(x.ndim))
    a, b = op.normalize_axis(axis1, x.ndim), op.normalize_axis(axis2, x.ndim)
    order[a], order[b] = b, a
    return op.Transpose(x, order)


@library.define(F.moveaxis, view=True)
def moveaxis(x: Tensor, source: Axes, destination: Axes) -> Tensor:
    sources, destinations = op.normalize_axes(source, x.ndim), op.normalize_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise Raised(ValueError("`source` and `destination` arguments must have the same number of elements"))
    placed = dict(zip(destinations, sources, strict=True))
    rest = (axis for axis in range(x.ndim) if axis not in sources)
    return op.Transpose(x, [placed[at] if at in placed else next(rest) for at in range(x.ndim)])


@library.define(F.rollaxis, view=True)
def rollaxis(x: Tensor, axis: int, start: int = 0) -> Tensor:
    expect.that(-x.ndim <= start <= x.ndim, "`start` within the rank", start)
    axis, start = op.normalize_axis(axis, x.ndim), start + x.ndim if start < 0 else start
    return moveaxis(x, axis, start - 1 if axis < start else start)


@library.define(F.flip, view=True)
def flip(x: Tensor, axis: int) -> Tensor:
    return x[(slice(None),) * op.normalize_axis(axis, x.ndim) + (slice(None, None, -1),)]


@library.define(F.fliplr, view=True)
def fliplr(a: Tensor) -> Tensor:
    return flip(a, 1)


@library.define(F.flipud, view=True)
def flipud(a: Tensor) -> Tensor:
    return flip(a, 0)


@library.define(F.broadcast_to, view=True)
def broadcast_to(x: Tensor, shape: Sizes) -> Tensor:
    expect.that(x.ndim <= len(shape), "a shape of at least the array's rank", len(shape))
    # `Expand` would stretch a size of 1 in `shape` too, which `Reshape` then rejects.
    return op.Reshape(op.Expand(x, shape), shape)


@library.define(F.broadcast)
def broadcast(*args: Tensor) -> Tensor | tuple[Tensor, ...]:
    expect.that(bool(args), "at least one array")
    widest = args[0]
    for x in args[1:]:
        widest = op.Expand(widest, x.shape)
    return widest if len(args) == 1 else (widest, *(op.Expand(x, widest.shape) for x in args[1:]))


@library.define(F.cast)
def cast(vm: Interpreter, x: PyValue, typ: np.dtype[Any]) -> PyValue:
    data = conversions.to_tensor(vm, x)
    if isinstance(x, Array) and data.dtype == typ:
        return arrays.rewrap(x, Variable)
    return new_variable(vm, data.astype(typ))


@library.define(F.copy, view=True)
def copy(vm: Interpreter, x: Tensor, dst: PyValue) -> Tensor:
    devices.require_cpu(vm, dst)
    return x


@library.define(F.identity)
def identity(vm: Interpreter, *inputs: PyValue) -> PyValue:
    outputs = tuple(arrays.rewrap(vm.call(chainer.as_variable, x), Variable) for x in inputs)
    return outputs[0] if len(outputs) == 1 else outputs


@library.define(F.tile)
def tile(x: Tensor, reps: Sizes) -> Tensor:
    return copies.tile(x, reps)


@library.define(F.repeat)
def repeat(x: Tensor, repeats: Sizes, axis: int | None = None) -> Tensor:
    x, axis = (op.Reshape(x, [-1]), 0) if axis is None else (x, op.normalize_axis(axis, x.ndim))
    for count in repeats:
        op.check(count >= 0, ValueError, "all elements in repeats must be zero or larger")
    if len(repeats) != 1:
        expect.size(x, axis, len(repeats))
        return op.Gather(x, op.Concat([op.full([count], at, np.int64) for at, count in enumerate(repeats)]), axis)
    return copies.repeat(x, repeats[0], axis)


@library.define(F.diagonal)
def diagonal(x: Tensor, offset: Index = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    *batch, rows, columns = x.shape
    top, left = op.maximum(-offset, 0), op.maximum(offset, 0)
    steps = op.arange(op.minimum(rows - top, columns - left))
    return op.Gather(op.Reshape(x, (*batch, rows * columns)), steps * (columns + 1) + (top * columns + left), -1)


@library.define(F.as_strided)
def as_strided(
    vm: Interpreter, x: PyValue, shape: Sizes, strides: Sizes, storage_offset: Index | None = None
) -> PyValue:
    data = conversions.to_tensor(vm, x)
    base = x
    while base.base is not None:  # the strides address the memory that `x` is a view of
        base = base.base
    if base is not x and not _is_same_order(data, vm.data(base)):
        raise Refusal("`as_strided` of a view depends on how NumPy lays it out", "apply it before slicing")
    positions = op.tensor(0 if storage_offset is None else storage_offset, np.int64)
    for size, stride in zip(shape, strides, strict=True):
        positions = op.Unsqueeze(positions, [-1]) + op.arange(size) * stride
    inside = op.ReduceMin((positions >= 0) & (positions < data.size), keepdims=0)
    op.check(inside, ValueError, "Out of buffer: the strides reach outside the array")
    return arrays.view(vm, x, lambda whole: op.Gather(op.Reshape(whole, [-1]), positions), wrapper=Variable)


def _is_same_order(view: Tensor, base: Tensor) -> bool:
    value = view.value
    while value is not base.value and value.node and value.node.op in ("Reshape", "StopGradient"):
        value = value.node.inputs[0] or value
    return value is base.value


@library.define(F.depth2space)
def depth2space(X: Tensor, r: int) -> Tensor:
    expect.floats(X)
    expect.rank(X, 4)
    return op.DepthToSpace(X, r)


@library.define(F.space2depth)
def space2depth(X: Tensor, r: int) -> Tensor:
    expect.floats(X)
    expect.rank(X, 4)
    return op.SpaceToDepth(X, r)


def _aligned(x: Tensor, y: Tensor, axis: int) -> Tensor:
    """`y` with its first axis at `axis` of `x`. It may be stretched to fit `x`, but not the other way round."""
    expect.same_dtype(x, y)
    expect.that(0 <= axis <= x.ndim - y.ndim, "an operand that fits at `axis`", f"rank {y.ndim}")
    for at in range(y.ndim):
        if y.dims[at] not in (1, x.dims[axis + at]):
            size = y.size_of(at)
            expect.that(op.equal(size, 1) | op.equal(size, x.size_of(axis + at)), "an operand that fits at `axis`")
    return op.Unsqueeze(y, range(y.ndim, x.ndim - axis))


@library.define(F.bias)
def bias(x: Tensor, y: Tensor, axis: int = 1) -> Tensor:
    return x + _aligned(x, y, axis)


@library.define(F.scale)
def scale(x: Tensor, y: Tensor, axis: int = 1) -> Tensor:
    return x * _aligned(x, y, axis)
