"""`tensor[index]` and `tensor[index] = value`."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels import subscripts
from py2onnx.libraries import conversions
from py2onnx.libraries.indices import index_items
from py2onnx.libraries.torch import memory, overlap
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.dtypes import require_same
from py2onnx.libraries.torch.functions.arithmetic import scalar_for
from py2onnx.libraries.torch.library import library, native, require_dense
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, Rows, is_number, item_types

_MOST_INDICES_IN_A_LIST = 31


def _stands_for_tuple(vm: Interpreter, index: PyValue) -> bool:
    """torch takes a short list for a tuple if it holds more than numbers."""
    items = conversions.sequence_items(vm, index) if isinstance(index, list) else None
    if isinstance(items, Rows):
        if not isinstance(items.form, (item_types.Number, item_types.Nothing)):
            raise Refusal("torch takes a short list of tensors for several indices", "index with `torch.stack` of them")
        return False
    return (
        items is not None and len(items) <= _MOST_INDICES_IN_A_LIST and not all(is_number(vm.settle(x)) for x in items)
    )


def parse(vm: Interpreter, data: Tensor, index: PyValue) -> subscripts.Subscript:
    index = vm.settle(vm.lift(index))
    if _stands_for_tuple(vm, index):
        index = vm.known_items(index, "the number of indices")
    items = [
        item.astype(bool) if isinstance(item, Tensor) and item.dtype == np.uint8 else item
        for item in index_items(vm, index)
    ]
    for item in items:
        if isinstance(item, slice) and item.step is not None:
            require(op.greater(item.step, 0), "step must be greater than zero", ValueError)
    parsed = subscripts.parse(items, data.ndim)
    # torch takes the integers first, so unlike in NumPy they do not part the arrays or move them to the front.
    rest = [item for item in items if not subscripts.is_integer(item)]
    together = subscripts.parse(rest, data.ndim - len(items) + len(rest)).together
    return subscripts.Subscript(parsed.basic, parsed.arrays, together)


@library.define(torch.Tensor.__getitem__, plain=True)
def getitem(vm: Interpreter, self: PyValue, index: PyValue, /) -> PyValue:
    require_dense("a subscript", self)
    subscript = parse(vm, vm.data(self), index)
    if not subscript.arrays:
        return memory.selected(vm, self, subscript.basic)
    result = memory.new_tensor(vm, subscripts.read(vm.data(self), subscript))
    return memory.following(vm, result, [self, index]) if subscript.together else result


def _is_at(view: Array, subscript: subscripts.Subscript) -> bool:
    def key(item: Any) -> Any:
        if isinstance(item, slice):
            return key(item.start), key(item.stop), key(item.step)
        return op.as_size(item) if isinstance(item, Tensor) else item

    items = memory.subscript_of(view)
    return items is not None and list(map(key, items)) == list(map(key, subscript.basic))


@library.define(torch.Tensor.__setitem__)
def setitem(vm: Interpreter, self: PyValue, index: PyValue, value: PyValue, /) -> None:
    data, subscript = vm.data(self), parse(vm, vm.data(self), index)
    new = conversions.to_tensor(vm, value)
    if subscript.arrays and new.ndim and isinstance(value, Array):
        require_same(data, new)
    if isinstance(value, Array) and value.storage is self.storage:
        if not subscript.arrays and value.views[:-1] == self.views and _is_at(value, subscript):
            return  # the end of `x[i] += y`, which has written through the view
        if new.ndim:
            target = memory.selected(vm, self, subscript.basic)
            overlap.require_apart(vm, target, [value], elementwise=not subscript.arrays)
    new = scalar_for(new, data.dtype) if new.weak else op.Cast(new, data.dtype)
    memory.store(vm, self, subscripts.write(data, subscript, new))


@library.define(*native("copy_"))
def copy(vm: Interpreter, input: PyValue, src: PyValue, non_blocking: object = False) -> PyValue:
    data = conversions.to_tensor(vm, src)
    overlap.require_apart(vm, input, [src])
    if data.ndim > vm.data(input).ndim:
        raise Raised(RuntimeError("the output's shape doesn't match the broadcast shape"))
    return memory.store(vm, input, data)


@library.define(*native("fill"))
def fill(input: Tensor, value: Tensor) -> Tensor:
    return op.full(input.shape, scalar_for(value, input.dtype))


@library.define(*native("zero_"))
def zero(input: Tensor) -> Tensor:
    return op.zeros_like(input)
