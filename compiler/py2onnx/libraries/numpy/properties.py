"""What an array tells about itself, and its elements as Python's numbers and lists."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import implements
from py2onnx.libraries.numpy import casting, indexing, kernels, memory
from py2onnx.libraries.numpy.defining import defines, flat
from py2onnx.libraries.numpy.operators import sole_element
from py2onnx.ops import Tensor
from py2onnx.parser import attributes, lists
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.values import DTYPES, Array, is_number

_MEMBERS = vars(np.ndarray)
_SHORT = 32  # a list up to this long is made item by item


@implements(_MEMBERS["shape"], np.shape)
def shape(vm: Interpreter, a: Tensor) -> Any:
    return vm.as_shape(a.shape)


@implements(_MEMBERS["ndim"], np.ndim)
def ndim(a: Tensor) -> Any:
    return a.ndim


@implements(_MEMBERS["size"], np.size)
def size(a: Tensor, axis: int | None = None) -> Any:
    return op.known(a.size if axis is None else a.size_of(axis))


@implements(_MEMBERS["dtype"])
def _dtype(a: Tensor) -> Any:
    return a.dtype


@implements(_MEMBERS["itemsize"])
def _itemsize(a: Tensor) -> Any:
    return a.dtype.itemsize


@implements(_MEMBERS["nbytes"])
def _nbytes(a: Tensor) -> Any:
    return op.known(a.size * a.dtype.itemsize)


@implements(_MEMBERS["device"])
def _device(a: Any) -> Any:
    return "cpu"


@defines(_MEMBERS["real"], np.real, np.real_if_close, np.ndarray.conj, np.ndarray.conjugate)
def _real(vm: Interpreter, val: Any) -> Any:
    return val if is_number(val) else memory.as_ndarray(vm, val)


@defines(_MEMBERS["imag"], np.imag)
def _imag(val: Tensor) -> Tensor:
    return op.zeros_like(val)


@defines(np.ndarray.item)
def item(vm: Interpreter, self: Tensor, /, *args: Any) -> Any:
    if not args:
        message = "can only convert an array of size 1 to a Python scalar"
        return casting.python_number(sole_element(self, ValueError, message))
    index = indexing.index_items(vm, args[0] if len(args) == 1 else args)
    element = (flat(self) if len(index) == 1 else self)[tuple(index)]
    if element.ndim:
        raise Raised(ValueError("incorrect number of indices for array"))
    return casting.python_number(element)


@defines(np.ndarray.tolist)
def tolist(vm: Interpreter, self: Tensor, /) -> Any:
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


@implements(*(vars(kind)["is_integer"] for kind in (np.float16, np.float32, np.float64, np.integer)))
def _is_integer(self: Tensor, /) -> Any:
    return casting.python_number(op.equal(op.Floor(self), self) & kernels.is_finite(self))


@implements(*{vars(dtype.type)["bit_count"] for dtype in DTYPES if dtype.kind in "iu"})
def _bit_count(self: Tensor, /) -> Any:
    return casting.python_number(kernels.KERNELS[np.bitwise_count](self))


@implements(np.isscalar)
def _isscalar(vm: Interpreter, element: Any) -> Any:
    return issubclass(vm.type_of(element), (np.generic, int, float, complex, str, bytes))


@implements(np.iterable)
def _iterable(vm: Interpreter, y: Any) -> Any:
    if is_number(y) or isinstance(y, Array):
        return conversions.to_tensor(vm, y).ndim > 0
    return any(attributes.lookup(vm, vm.type_of(y), name) for name in ("__iter__", "__getitem__"))


@defines(np.iscomplexobj)
def _iscomplexobj(x: Tensor) -> Any:
    return False


@defines(np.isrealobj)
def _isrealobj(x: Tensor) -> Any:
    return True


@defines(np.result_type)
def _result_type(vm: Interpreter, *arrays_and_dtypes: Any) -> Any:
    def stand_in(value: Any) -> Any:
        if not isinstance(value, (Array, Tensor)):
            return value
        data = conversions.to_tensor(vm, value)
        return data.dtype.type(0).item() if data.weak else data.dtype

    return vm.call_now(np.result_type, [stand_in(vm.lift(value)) for value in arrays_and_dtypes])
