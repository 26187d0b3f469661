"""Functions that pick or place elements."""

from __future__ import annotations

from typing import Any

import chainer.functions as F
import numpy as np
from chainer import Variable

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library, new_variable
from py2onnx.libraries.convention import Index
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, arrays, lists

OUT_OF_BOUNDS = Failure(IndexError, "index is out of bounds")


def _as_index(vm: Interpreter, slices: Any) -> PyValue:
    """Chainer reads a list as a tuple of indices, unless it holds nothing but Python ints."""
    if not isinstance(slices, list):
        return slices
    items = lists.content(vm, slices)
    if isinstance(items, tuple):
        return slices if all(issubclass(vm.type_of(item), int) for item in items) else items
    return slices if getattr(items.form, "weak", True) and not items.pool else vm.known_items(slices, "an index")


@library.define(F.get_item)
def get_item(vm: Interpreter, x: PyValue, slices: PyValue) -> PyValue:
    def wrap(result: Any) -> Array:
        if isinstance(result, Array):
            return arrays.rewrap(result, Variable)
        return new_variable(vm, conversions.to_tensor(vm, result))

    return vm.split(vm.getitem(arrays.rewrap(x, None), _as_index(vm, slices)), wrap)


@library.define(F.scatter_add)
def scatter_add(vm: Interpreter, a: Tensor, slices: PyValue, b: Tensor) -> Tensor:
    every = vm.new_array(op.Reshape(op.arange(a.size), a.shape))
    positions = conversions.to_tensor(vm, vm.getitem(every, _as_index(vm, slices)))
    expect.same_shape(positions, b)
    flat = [op.Reshape(x, [-1]) for x in (a, positions, b)]
    return op.Reshape(op.ScatterElements(*flat, reduction="add"), a.shape)  # type: ignore[misc, arg-type]


@library.define(F.select_item)
def select_item(x: Tensor, t: Tensor) -> Tensor:
    expect.integers(t)
    expect.rank(x, 2)
    expect.shape(t, x.shape[:1])
    return op.Squeeze(op.GatherElements(x, t[:, None], 1, OUT_OF_BOUNDS), [1])


@library.define(F.permutate)
def permutate(x: Tensor, indices: Tensor, axis: int = 0, inv: bool = False) -> Tensor:
    if indices.dtype.kind != "i" or indices.ndim != 1:
        raise Raised(ValueError("indices should be a one-dimensional int array"))
    op.normalize_axis(axis, x.ndim)
    if inv:
        indices = op.ScatterElements(indices, indices, op.arange(indices.size), failure=OUT_OF_BOUNDS)
    return op.Gather(x, indices, max(axis, 0), OUT_OF_BOUNDS)  # Chainer takes any negative axis for the first


@library.define(F.where)
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    expect.that(condition.dtype == bool, "a boolean condition", condition.dtype)
    expect.same_dtype(x, y)
    return op.Where(condition, x, y)


@library.define(F.embed_id)
def embed_id(x: Tensor, W: Tensor, ignore_label: Index | None = None) -> Tensor:
    expect.integers(x)
    expect.that(x.ndim > 0, "identifiers of rank 1 or more")
    expect.floats(W)
    expect.rank(W, 2)
    if ignore_label is None:
        return op.Gather(W, x, 0, OUT_OF_BOUNDS)
    ignored = op.equal(x, ignore_label)
    return op.Where(ignored[..., None], 0, op.Gather(W, op.Where(ignored, 0, x), 0, OUT_OF_BOUNDS))


@library.define(F.pad)
def pad(vm: Interpreter, x: Tensor, pad_width: object, mode: object, **keywords: object) -> Tensor:
    expect.floats(x)
    padded = conversions.to_tensor(vm, vm.call(np.pad, vm.new_array(x), pad_width, mode=mode, **keywords))
    if not vm.gradient or mode == "constant":
        return padded
    # Whatever the mode, Chainer passes back the gradient of the interior alone.
    zeros = conversions.to_tensor(vm, vm.call(np.pad, vm.new_array(x - op.StopGradient(x)), pad_width))
    return op.StopGradient(padded) + zeros
