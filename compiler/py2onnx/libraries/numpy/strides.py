"""What depends on how an array lies in memory, where that is certain; and the bits of bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels.axes import along, at, every, flat, moved
from py2onnx.kernels.subscripts import OUT_OF_BOUNDS
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.creation import require_size
from py2onnx.libraries.numpy.defining import only, refuse
from py2onnx.libraries.numpy.library import library
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, PyValue, orders


def dense_axes(vm: Interpreter, array: Array, user: str) -> tuple[int, ...]:
    """The axes of `array` from the longest step to the shortest, if it is certain to have no gaps."""
    parser.decides_value(vm, array)
    order = orders.of(vm, array)
    if order is None or not order.dense:
        raise memory.uncertain(f"`{user}`")
    return order.axes


@library.define(vars(np.ndarray)["strides"], on_known="compile")
def _strides(vm: Interpreter, self: PyValue) -> PyValue:
    array = memory.as_ndarray(vm, self)
    if array.origin is not None:
        return array.origin.strides
    parser.decides_value(vm, array)
    steps = orders.steps(vm, array)
    if steps is None:
        raise memory.uncertain("`strides`")
    return tuple(op.known(step * vm.data(array).dtype.itemsize) for step in steps)


def _is_contiguous(array: Any, order: str) -> bool:
    return bool(array.flags[order])


@library.define(_is_contiguous, plain=True)
def _contiguity(vm: Interpreter, array: PyValue, order: str) -> PyValue:
    array = memory.as_ndarray(vm, array)
    if array.origin is not None:
        return _is_contiguous(array.origin, order)
    parser.decides_value(vm, array)
    answer = orders.contiguity(vm, array, memory.named(order, vm.data(array).ndim))
    if answer is None:
        raise memory.uncertain("`flags`")
    return answer


class _Flags:
    """`array.flags`, as far as they concern its order."""

    def __init__(self, array: Any) -> None:
        object.__setattr__(self, "array", array)

    def __getitem__(self, name: str) -> Any:
        if name in ("C", "C_CONTIGUOUS", "CONTIGUOUS"):
            return _is_contiguous(self.array, "C")
        if name in ("F", "F_CONTIGUOUS", "FORTRAN"):
            return _is_contiguous(self.array, "F")
        if name == "FORC":
            return self["F"] or self["C"]
        if name != "FNC":
            refuse(f"the flag `{name}` of an array is not supported")
        return self["F"] and not self["C"]

    def __getattr__(self, name: str) -> Any:
        return self[name.upper()]

    def __setitem__(self, name: str, value: Any) -> None:
        refuse("setting an array's flags is not supported")

    __setattr__ = __setitem__


@library.inline(vars(np.ndarray)["flags"], on_known="compile")
def _flags(self: Any) -> Any:
    return _Flags(self)


@library.inline(np.isfortran, on_known="compile")
def _isfortran(a: Any) -> Any:
    return a.flags.fnc


library.refuse(
    *(vars(np.ndarray)[name] for name in ("base", "data", "ctypes", "__array_interface__")),
    because="a graph does not define where an array's memory is",
)


@library.define(np.lib.stride_tricks.as_strided, on_known="compile")
def _as_strided(
    vm: Interpreter,
    x: PyValue,
    shape: Sizes | None = None,
    strides: Sizes | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> PyValue:
    array = memory.as_ndarray(vm, x)
    axes = dense_axes(vm, array, "as_strided")
    itemsize, places = vm.data(array).dtype.itemsize, op.tensor(np.int64(0))
    shape = vm.data(array).shape if shape is None else shape
    steps = _strides(vm, array) if strides is None else strides
    if len(shape) != len(steps):
        raise Raised(ValueError("mismatch in length of strides and shape"))
    for size, step in zip(shape, steps):
        require_size(size)
        vm.check(op.equal(step % itemsize, 0), ValueError, "a graph cannot stride by part of an element")
        places = places[..., None] + op.arange(size) * (step // itemsize)
    vm.check(every(places >= 0), IndexError, "`as_strided` reads outside of the array")

    def read(data: Tensor) -> Tensor:
        return op.Gather(flat(op.Transpose(data, axes)), places, 0, OUT_OF_BOUNDS)

    return memory.overlapping(vm, array, read, writeable)


def _place_values(bitorder: str) -> np.ndarray:
    only(bitorder, "bitorder", "big", "little")
    return (1 << np.arange(8, dtype=np.uint8))[:: -1 if bitorder == "big" else 1].copy()


@library.define(np.packbits)
def _packbits(a: Tensor, /, axis: int | None = None, bitorder: str = "big") -> Tensor:
    if a.dtype.kind == "f":
        raise Raised(TypeError("Expected an input array of integer or boolean data type"))
    x, axis = along(a, axis)
    bits = op.Cast(op.Cast(moved(x, axis, -1), bool), np.int32)
    *outer, length = bits.shape
    padded = op.Pad(bits, [0] * (2 * bits.ndim - 1) + [-length % 8], 0)
    octets = op.Reshape(padded, [*outer, (length + 7) // 8, 8]) * _place_values(bitorder)
    return moved(op.Cast(op.ReduceSum(octets, [-1], 0), np.uint8), -1, axis)


@library.define(np.unpackbits)
def _unpackbits(a: Tensor, /, axis: int | None = None, count: Index | None = None, bitorder: str = "big") -> Tensor:
    if a.dtype != np.uint8:
        raise Raised(TypeError("Expected an input array of unsigned byte data type"))
    x, axis = along(a, axis)
    *outer, length = moved(x, axis, -1).shape
    bits = op.Cast(op.Cast(moved(x, axis, -1)[..., None] & _place_values(bitorder), bool), np.uint8)
    bits = op.Reshape(bits, [*outer, length * 8])
    if count is not None:
        op.check(op.tensor(count + length * 8) >= 0, ValueError, "-count larger than number of elements")
        bits = at(op.Pad(bits, [0] * (2 * bits.ndim - 1) + [op.maximum(count - length * 8, 0)], 0), -1, slice(count))
    return moved(bits, -1, axis)
