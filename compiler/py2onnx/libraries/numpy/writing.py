"""Functions that write into an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import subscripts
from py2onnx.kernels.axes import along, flat
from py2onnx.libraries import conversions
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.casting import convert, converted, require_cast
from py2onnx.libraries.numpy.library import library
from py2onnx.libraries.numpy.selection import confined, flatnonzero, require_indices_for
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue


def _target(vm: Interpreter, value: PyValue) -> tuple[Array, Tensor]:
    array = memory.destination(vm, value)
    return array, vm.data(array)


@library.define(np.ndarray.fill, on_known="compile")
def _fill(vm: Interpreter, self: PyValue, /, value: PyValue) -> PyValue:
    array, data = _target(vm, self)
    memory.store(vm, array, op.full(data.shape, op.Reshape(converted(vm, value, data.dtype), [])))


@library.define(np.copyto, on_known="compile")
def _copyto(
    vm: Interpreter, dst: PyValue, src: Tensor, casting: str = "same_kind", where: Tensor | None = None
) -> PyValue:
    array, data = _target(vm, dst)
    require_cast(op.result_type(src, data) if src.weak else src.dtype, data.dtype, casting)
    new = convert(src, data.dtype)
    memory.store(vm, array, new if where is None else op.Where(where, new, data))


def put_flat(vm: Interpreter, target: PyValue, positions: Tensor, values: PyValue) -> None:
    """`target.flat[positions] = values`. The values are repeated as often as needed."""
    array, data = _target(vm, target)
    new, positions = flat(converted(vm, values, data.dtype)), flat(positions)
    count = op.tensor(new.size)
    positions = positions[: op.known(op.where(count > 0, op.INT64_MAX, 0))]
    updates = op.Gather(new, op.arange(positions.size) % op.maximum(count, 1))
    changed = op.ScatterElements(flat(data), positions, updates, failure=subscripts.OUT_OF_BOUNDS)
    memory.store(vm, array, op.Reshape(changed, data.shape))


@library.define(np.put, on_known="compile")
def _put(vm: Interpreter, a: PyValue, ind: Tensor, v: PyValue, mode: str = "raise") -> PyValue:
    put_flat(vm, a, confined(ind, _target(vm, a)[1].size, mode), v)


@library.define(np.ndarray.put, on_known="compile")
def _put_method(vm: Interpreter, self: PyValue, /, indices: Tensor, values: PyValue, mode: str = "raise") -> PyValue:
    _put(vm, self, indices, values, mode)


def _masked_positions(vm: Interpreter, target: PyValue, mask: Tensor) -> Tensor:
    vm.check(op.equal(mask.size, _target(vm, target)[1].size), ValueError, "mask and data must be the same size")
    return flatnonzero(mask)


@library.define(np.place, on_known="compile")
def _place(vm: Interpreter, arr: PyValue, mask: Tensor, vals: PyValue) -> PyValue:
    positions = _masked_positions(vm, arr, mask)
    has_values = op.tensor(conversions.to_tensor(vm, vals).size) > 0
    vm.check(has_values | op.equal(positions.size, 0), ValueError, "Cannot insert from an empty array!")
    put_flat(vm, arr, positions, vals)


@library.define(np.putmask, on_known="compile")
def _putmask(vm: Interpreter, a: PyValue, /, mask: Tensor, values: PyValue) -> PyValue:
    positions, new = _masked_positions(vm, a, mask), flat(converted(vm, values, _target(vm, a)[1].dtype))
    positions = positions[: op.known(op.where(op.tensor(new.size) > 0, op.INT64_MAX, 0))]
    put_flat(vm, a, positions, vm.new_array(op.Gather(new, positions % new.size)))


@library.define(np.put_along_axis, on_known="compile")
def _put_along_axis(vm: Interpreter, arr: PyValue, indices: Tensor, values: PyValue, axis: int | None) -> PyValue:
    array, data = _target(vm, arr)
    x, axis = along(data, axis)
    require_indices_for(x, indices)
    grid = [op.Unsqueeze(op.arange(size), range(1, x.ndim - each)) for each, size in enumerate(x.shape)]
    subscript = subscripts.parse([*grid[:axis], indices, *grid[axis + 1 :]], x.ndim)
    memory.store(vm, array, op.Reshape(subscripts.write(x, subscript, converted(vm, values, x.dtype)), data.shape))


@library.define(np.fill_diagonal, on_known="compile")
def _fill_diagonal(vm: Interpreter, a: PyValue, val: PyValue, wrap: bool = False) -> PyValue:
    array, data = _target(vm, a)
    if data.ndim < 2:
        raise Raised(ValueError("array must be at least 2-d"))
    rows, columns, *others = data.shape
    for size in (rows, *others) if others else ():
        vm.check(op.equal(size, columns), ValueError, "All dimensions of input must be of equal length")
    new = converted(vm, val, data.dtype)
    if not new.ndim and not others and not wrap:
        on_diagonal = op.equal(op.Unsqueeze(op.arange(rows), [1]), op.arange(columns))
        return memory.store(vm, array, op.Where(on_diagonal, new, data))
    step: Any = 1
    for _ in range(data.ndim - 1):
        step = step * columns + 1
    end = data.size if wrap or others else op.minimum(data.size, columns * columns)
    put_flat(vm, array, op.arange(0, end, step), val)
