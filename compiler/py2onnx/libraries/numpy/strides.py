"""What depends on an array's place in memory, for arrays that are certainly in C order; and the bits of bytes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.creation import require_size
from py2onnx.libraries.numpy.defining import along, at, defines, every, flat, moved, only
from py2onnx.libraries.numpy.subscripts import OUT_OF_BOUNDS
from py2onnx.ops import Tensor
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.values import Array


def contiguous(vm: Interpreter, value: Any, user: str) -> Array:
    array = memory.as_ndarray(vm, value)
    if not memory.is_contiguous(vm, array):
        raise Refusal(f"`{user}` depends on how this array lies in memory, which is not certain", "use a `.copy()`")
    return array


@defines(vars(np.ndarray)["strides"], pure=False)
def _strides(vm: Interpreter, self: Any) -> Any:
    data = vm.data(contiguous(vm, self, "strides"))
    return tuple(op.known(math.prod(data.shape[axis + 1 :]) * data.dtype.itemsize) for axis in range(data.ndim))


@defines(np.lib.stride_tricks.as_strided, pure=False)
def _as_strided(
    vm: Interpreter,
    x: Any,
    shape: Sizes | None = None,
    strides: Sizes | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> Any:
    array = contiguous(vm, x, "as_strided")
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
    memory.note_other_order(vm)
    return memory.overlapping(vm, array, lambda data: op.Gather(flat(data), places, 0, OUT_OF_BOUNDS), writeable)


def _place_values(bitorder: str) -> np.ndarray:
    only(bitorder, "bitorder", "big", "little")
    return (1 << np.arange(8, dtype=np.uint8))[:: -1 if bitorder == "big" else 1].copy()


@defines(np.packbits)
def _packbits(a: Tensor, /, axis: int | None = None, bitorder: str = "big") -> Tensor:
    if a.dtype.kind == "f":
        raise Raised(TypeError("Expected an input array of integer or boolean data type"))
    x, axis = along(a, axis)
    bits = op.Cast(op.Cast(moved(x, axis, -1), bool), np.int32)
    *outer, length = bits.shape
    padded = op.Pad(bits, [0] * (2 * bits.ndim - 1) + [-length % 8], 0)
    octets = op.Reshape(padded, [*outer, (length + 7) // 8, 8]) * _place_values(bitorder)
    return moved(op.Cast(op.ReduceSum(octets, [-1], 0), np.uint8), -1, axis)


@defines(np.unpackbits)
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
