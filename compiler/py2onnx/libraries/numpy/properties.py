"""What an array tells about itself, and its elements as Python's numbers and lists."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import elementary
from py2onnx.kernels.axes import flat
from py2onnx.libraries import conversions
from py2onnx.libraries.indices import index_items
from py2onnx.libraries.numpy import casting, kernels
from py2onnx.libraries.numpy.library import library
from py2onnx.libraries.numpy.operators import sole_element
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DTYPES, Array, Interpreter, PyValue, is_number, lists

_MEMBERS = vars(np.ndarray)
_SHORT = 32  # a list up to this long is made item by item


@library.define(_MEMBERS["shape"], np.shape, plain=True)
def shape(vm: Interpreter, a: Tensor) -> PyValue:
    return vm.as_shape(a.shape)


@library.define(_MEMBERS["ndim"], np.ndim, plain=True)
def ndim(a: Tensor) -> PyValue:
    return a.ndim


@library.define(_MEMBERS["size"], np.size, plain=True)
def size(a: Tensor, axis: int | tuple[int, ...] | None = None) -> PyValue:
    if axis is not None and np.asarray(axis).dtype.kind not in "iu":
        raise Raised(TypeError("the axis must be an integer"))
    return op.known(a.size if axis is None else math.prod(map(a.size_of, op.normalize_axes(axis, a.ndim))))


@library.define(_MEMBERS["dtype"], plain=True)
def _dtype(a: Tensor) -> PyValue:
    return a.dtype


@library.define(_MEMBERS["itemsize"], plain=True)
def _itemsize(a: Tensor) -> PyValue:
    return a.dtype.itemsize


@library.define(_MEMBERS["nbytes"], plain=True)
def _nbytes(a: Tensor) -> PyValue:
    return op.known(a.size * a.dtype.itemsize)


@library.define(_MEMBERS["device"], plain=True)
def _device(a: PyValue) -> PyValue:
    return "cpu"


@library.define(np.ndarray.item)
def item(vm: Interpreter, self: Tensor, /, *args: PyValue) -> PyValue:
    if not args:
        message = "can only convert an array of size 1 to a Python scalar"
        return casting.python_number(sole_element(self, ValueError, message))
    index = index_items(vm, args[0] if len(args) == 1 else args)
    element = (flat(self) if len(index) == 1 else self)[tuple(index)]
    if element.ndim:
        raise Raised(ValueError("incorrect number of indices for array"))
    return casting.python_number(element)


@library.define(np.ndarray.tolist)
def tolist(vm: Interpreter, self: Tensor, /) -> PyValue:
    if not self.ndim:
        return casting.python_number(self)
    if self.const is not None:
        return vm.call_now(self.const.tolist, ())
    data, length = casting.as_python(self), self.size_of(0)
    if isinstance(length, int) and length <= _SHORT:
        return vm.new_list([tolist(vm, data[index]) for index in range(length)])
    if self.ndim == 1:
        return vm.new_list(lists.of_numbers(data, weak=True))
    rows = vm.new_list()
    vm.each(vm.new_array(data), lambda row: lists.append(vm, rows, tolist(vm, vm.data(row))))
    return rows


@library.define(*(vars(kind)["is_integer"] for kind in (np.float16, np.float32, np.float64, np.integer)), plain=True)
def _is_integer(self: Tensor, /) -> PyValue:
    return casting.python_number(op.equal(op.Floor(self), self) & elementary.is_finite(self))


@library.define(*{vars(dtype.type)["bit_count"] for dtype in DTYPES if dtype.kind in "iu"}, plain=True)
def _bit_count(self: Tensor, /) -> PyValue:
    return casting.python_number(kernels.KERNELS[np.bitwise_count](self))


@library.define(np.isscalar, plain=True)
def _isscalar(vm: Interpreter, element: PyValue) -> PyValue:
    return issubclass(vm.type_of(element), (np.generic, int, float, complex, str, bytes))


@library.define(np.iterable, plain=True)
def _iterable(vm: Interpreter, y: PyValue) -> PyValue:
    if is_number(y) or isinstance(y, Array):
        return conversions.to_tensor(vm, y).ndim > 0
    return any(parser.lookup(vm, vm.type_of(y), name) for name in ("__iter__", "__getitem__"))


@library.define(np.result_type)
def _result_type(vm: Interpreter, *arrays_and_dtypes: PyValue) -> PyValue:
    def stand_in(value: PyValue) -> Any:
        if not isinstance(value, (Array, Tensor)):
            return value
        data = conversions.to_tensor(vm, value)
        return data.dtype.type(0).item() if data.weak else data.dtype

    return vm.call_now(np.result_type, [stand_in(vm.lift(value)) for value in arrays_and_dtypes])
