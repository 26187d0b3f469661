"""`array[index]` and `array[index] = value`: which results are views, copies and scalars."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import subscripts
from py2onnx.libraries.indices import index_items, index_parts
from py2onnx.libraries.numpy import casting, memory
from py2onnx.libraries.numpy.library import as_result, library, require_bare
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, arrays, orders


@dataclass(frozen=True, eq=False)
class _Selection:
    """The reader of a view, which remembers the program's index."""

    index: Any
    subscript: subscripts.Subscript

    def __call__(self, base: Tensor) -> Tensor:
        return base[self.subscript.basic]

    def write(self, base: Tensor, new: Tensor) -> Tensor:
        return subscripts.write_basic(base, self.subscript.basic, new)


def getitem(vm: Interpreter, array: Array, index: PyValue, wrapper: type | None = None) -> PyValue:
    """`array[index]`. With a `wrapper`, the result is an array that it holds, even of rank 0."""
    items, data = index_items(vm, index), vm.data(array)
    subscript = subscripts.parse(items, data.ndim)
    basic = subscript.basic
    is_element = all(isinstance(item, (int, Tensor)) for item in basic) and not any(item is ... for item in items)
    if subscript.arrays or is_element or any(isinstance(part, Array) for part in index_parts(vm, index)):
        result = subscripts.read(data, subscript)
        if is_element and wrapper is None:
            return as_result(vm, result)
        if result.ndim > 1 and subscript.arrays and (subscript.place or not subscript.together):
            memory.note_other_order(vm)  # NumPy puts the arrays' axes first in memory
            return vm.new_array(result, wrapper)
        return memory.following(vm, vm.new_array(result, wrapper), array, *index_parts(vm, index))
    selection, order = _Selection(index, subscript), orders.indexed(orders.of(vm, array), basic)
    return memory.view(vm, array, selection, selection.write, order, wrapper=wrapper)


@library.define(np.ndarray.__getitem__, plain=True)
def _getitem(vm: Interpreter, self: PyValue, index: PyValue, /) -> PyValue:
    require_bare(vm, "an array's index", index)
    return getitem(vm, memory.as_ndarray(vm, self), index)


@library.define(np.ndarray.__setitem__, plain=True)
def setitem(vm: Interpreter, self: PyValue, index: PyValue, value: object, /) -> PyValue:
    value = vm.narrow(vm.lift(value))
    if isinstance(value, Array) and hasattr(value.wrapper, "__array__"):
        value = vm.call_method(value, "__array__")
    require_bare(vm, "an assignment to an array", index, value)
    if isinstance(value, Array) and value.base is self and not value.readonly:
        reader = value.views[-1].read
        if isinstance(reader, _Selection) and reader.index is index:
            return  # the end of `a[i] += b`, which has written through the view
    data = vm.data(self)
    subscript = subscripts.parse(index_items(vm, index), data.ndim)
    new = op.tensor(np.nan, data.dtype) if value is None and data.dtype.kind == "f" else None
    new = casting.converted(vm, value, data.dtype) if new is None else new
    arrays.write(vm, self, subscripts.write(data, subscript, new))


@library.define(vars(np.ndarray)["__delitem__"], plain=True)
def _delitem(self: PyValue, index: PyValue, /) -> PyValue:
    raise Raised(ValueError("cannot delete array elements"))
