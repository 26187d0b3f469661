"""`tensor[index]` and `tensor[index] = value`, and the functions that pick or place elements by position."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure
from py2onnx.kernels import subscripts
from py2onnx.libraries import conversions
from py2onnx.libraries.indices import index_items
from py2onnx.libraries.torch import memory
from py2onnx.libraries.torch.arguments import along, like, require
from py2onnx.libraries.torch.dtypes import promote, require_same
from py2onnx.libraries.torch.functions.arithmetic import require_mask
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, orders

_OUT_OF_BOUNDS = Failure(RuntimeError, "index is out of bounds")


def _subscript(vm: Interpreter, tensor: Array, index: PyValue) -> subscripts.Subscript:
    items = [
        item.astype(bool) if isinstance(item, Tensor) and item.dtype == np.uint8 else item
        for item in index_items(vm, index)
    ]
    for item in items:
        if isinstance(item, slice) and item.step is not None:
            require(op.greater(item.step, 0), "step must be greater than zero", ValueError)
    parsed = subscripts.parse(items, vm.data(tensor).ndim)
    # torch takes the integers first, so unlike in NumPy they do not part the arrays or move them to the front.
    rest = [item for item in items if not subscripts.is_integer(item)]
    together = subscripts.parse(rest, vm.data(tensor).ndim - len(items) + len(rest)).together
    return subscripts.Subscript(parsed.basic, parsed.arrays, together)


def select_basic(vm: Interpreter, tensor: Array, items: Sequence[Any], read: memory.Read | None = None) -> Array:
    """The view for integers, slices and None. `read` may be another way to the same values."""
    basic = subscripts.parse(items, vm.data(tensor).ndim).basic

    def write(base: Tensor, new: Tensor) -> Tensor:
        return subscripts.write_basic(base, basic, new)

    return memory.view(vm, tensor, read or (lambda x: x[basic]), write, orders.indexed(orders.of(vm, tensor), basic))


@library.define(torch.Tensor.__getitem__, plain=True)
def getitem(vm: Interpreter, self: PyValue, index: PyValue, /) -> PyValue:
    subscript = _subscript(vm, self, index)
    if not subscript.arrays:
        return select_basic(vm, self, subscript.basic)
    return memory.following(vm, memory.new_tensor(vm, subscripts.read(vm.data(self), subscript)), [self])


@library.define(torch.Tensor.__setitem__)
def setitem(vm: Interpreter, self: PyValue, index: PyValue, value: PyValue, /) -> None:
    data, subscript = vm.data(self), _subscript(vm, self, index)
    new = conversions.to_tensor(vm, value)
    if subscript.arrays and new.ndim:
        require_same(data, new)
    if isinstance(value, Array) and value.base is self and not subscript.arrays:
        if data[subscript.basic].value is new.value:
            return  # the end of `x[i] += y`, which has written through the view
    memory.store(vm, self, subscripts.write(data, subscript, op.Cast(new, data.dtype)))


@library.define(*native("copy_"))
def copy(vm: Interpreter, input: PyValue, src: Tensor, non_blocking: object = False) -> PyValue:
    return memory.store(vm, input, src)


@library.define(*native("fill"))
def fill(input: Tensor, value: Tensor) -> Tensor:
    return op.full(input.shape, op.Cast(op.Reshape(value, []), input.dtype))


@library.define(*native("zero_"))
def zero(input: Tensor) -> Tensor:
    return op.zeros_like(input)


def positions(index: Tensor, size: int | Tensor) -> Tensor:
    """An index that may not count from the end: a negative one is sent out of bounds, where the operator fails."""
    if index.dtype not in (np.int32, np.int64) and 0 not in index.dims:
        raise Raised(RuntimeError(f"Expected dtype int32 or int64 for index, but got {index.dtype}"))
    index = op.Cast(index, np.int64)
    return op.Where(index < 0, size, index)


@library.define(*native("index_select"))
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    x, axis = along(input, dim)
    return like(input, op.Gather(x, positions(op.Reshape(index, [-1]), x.size_of(axis)), axis, _OUT_OF_BOUNDS))


@library.define(*native("gather"))
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: object = False) -> Tensor:
    x, axis = along(input, dim)
    return like(index, op.GatherElements(x, positions(along(index, 0)[0], x.size_of(axis)), axis, _OUT_OF_BOUNDS))


@library.define(*native("scatter"))
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | None = None,
    *,
    value: Tensor | None = None,
    reduce: str | None = None,
) -> Tensor:
    (x, axis), (places, _) = along(input, dim), along(index, 0)
    source = op.tensor(value if src is None else src)
    if source.weak:
        updates = op.full(places.shape, op.Cast(source, x.dtype))
    else:
        require_same(x, source)
        updates = along(source, 0)[0][tuple(slice(size) for size in places.shape)]
    reduction = {None: "none", "add": "add", "multiply": "mul"}[reduce]
    return like(
        input, op.ScatterElements(x, positions(places, x.size_of(axis)), updates, axis, reduction, _OUT_OF_BOUNDS)
    )


@library.define(*native("scatter_add"))
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return scatter(input, dim, index, src, reduce="add")


@library.define(*native("index_add"))
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Tensor | None = None) -> Tensor:
    require_same(input, source)
    x, axis = along(input, dim)
    subscript = subscripts.parse([*[slice(None)] * axis, positions(op.Reshape(index, [-1]), x.size_of(axis))], x.ndim)
    return like(
        input, subscripts.write(x, subscript, source if alpha is None else source * op.Cast(alpha, x.dtype), "add")
    )


@library.define(*native("nonzero"))
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    found = op.NonZero(along(input, 0)[0])
    return tuple(found[axis] for axis in range(max(input.ndim, 1))) if as_tuple else found[: input.ndim].T


@library.define(torch.where)
def where(condition: Tensor, input: Tensor | None = None, other: Tensor | None = None) -> Tensor | tuple[Tensor, ...]:
    if input is None or other is None:
        return nonzero(condition, as_tuple=True)
    return op.Where(condition if condition.dtype == np.uint8 else require_mask(condition), *promote(input, other))


@library.define(torch.Tensor.where)
def where_method(input: Tensor, condition: Tensor, other: Tensor) -> Tensor:
    return op.tensor(where(condition, input, other))


@library.define(*native("take_along_dim"))
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return op.Gather(op.Reshape(input, [-1]), op.Reshape(indices, [-1]), 0, _OUT_OF_BOUNDS)
    axis = along(input, dim)[1]

    def beside(x: Tensor, other: Tensor) -> Tensor:
        return op.Expand(x, [1 if each == axis else size for each, size in enumerate(other.shape)])

    return op.GatherElements(beside(input, indices), beside(indices, input), axis, _OUT_OF_BOUNDS)
