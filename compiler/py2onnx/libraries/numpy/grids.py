"""Grids of coordinates, conversions between coordinates and flat positions, and `r_` and `c_`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels.axes import every, flat
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Sizes
from py2onnx.libraries.numpy import casting, memory
from py2onnx.libraries.numpy.casting import DTypeSpec, to_dtype
from py2onnx.libraries.numpy.creation import arange, linspace, require_size
from py2onnx.libraries.numpy.defining import only
from py2onnx.libraries.numpy.library import library, with_gaps
from py2onnx.libraries.numpy.selection import confined, flatnonzero
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

Modes = Any  # one string, or one for each axis


def _on_axis(line: Tensor, axis: int, rank: int) -> Tensor:
    return op.Unsqueeze(flat(line), [each for each in range(rank) if each != axis])


def _open_grid(lines: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(_on_axis(line, axis, len(lines)) for axis, line in enumerate(lines))


def _stacked_grid(lines: Sequence[Tensor]) -> Tensor:
    shape = [1, *(line.size for line in lines)]
    return op.Concat([op.Expand(line, shape) for line in _open_grid(lines)])


@library.define(np.meshgrid)
def _meshgrid(vm: Interpreter, *xi: PyValue, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> PyValue:
    if indexing not in ("xy", "ij"):
        raise Raised(ValueError("Valid values for `indexing` are 'xy' and 'ij'."))
    rank = len(xi)
    axes = [1, 0, *range(2, rank)] if indexing == "xy" and rank > 1 else list(range(rank))
    shape = [1 if sparse else conversions.to_tensor(vm, xi[axis]).size for axis in axes]

    def spread(x: Any, axis: int) -> Any:
        grid = memory.overlapping(vm, x, lambda line: op.Expand(_on_axis(line, axis, rank), shape))
        return memory.fresh(vm, vm.data(grid)) if copy else grid

    return tuple(map(spread, xi, axes))


@library.define(np.indices)
def _indices(dimensions: Sizes, dtype: DTypeSpec = int, sparse: bool = False) -> Tensor | tuple[Tensor, ...]:
    for size in dimensions:
        require_size(size)
    lines = [op.Cast(op.arange(size), to_dtype(dtype)) for size in dimensions]
    return _open_grid(lines) if sparse else _stacked_grid(lines)


@library.define(np.ix_)
def _ix(vm: Interpreter, *args: PyValue) -> PyValue:
    def line(given: Any, axis: int) -> Any:
        x = conversions.to_tensor(vm, given)
        if x.ndim != 1:
            raise Raised(ValueError("Cross index must be 1 dimensional"))
        if x.dtype == bool or x.dims == (0,):
            given = memory.fresh(vm, flatnonzero(x) if x.dtype == bool else op.Cast(x, int))
        return memory.reshaped(vm, given, lambda data: _on_axis(data, axis, len(args)))

    return tuple(line(given, axis) for axis, given in enumerate(args))


def _line(vm: Interpreter, item: PyValue) -> Tensor:
    """The numbers that a slice stands for in `mgrid` and `r_`. An imaginary step is their count."""
    if not isinstance(item, slice) or item.stop is None:
        raise Raised(TypeError("expected a slice with a stop"))
    start, stop = (conversions.to_tensor(vm, 0 if bound is None else bound) for bound in (item.start, item.stop))
    step = None if item.step is None else conversions.to_tensor(vm, item.step)
    if step is not None and step.is_complex:
        return op.tensor(linspace(start, stop, op.known(op.Cast(abs(step), np.int64))))
    return arange(start, stop, step)


@library.define(type(np.mgrid).__getitem__)
def _grid(vm: Interpreter, self: PyValue, key: PyValue) -> Tensor | tuple[Tensor, ...]:
    if not isinstance(key, tuple):
        return _line(vm, key)
    lines = op.promote(*(_line(vm, item) for item in key))
    return _open_grid(lines) if self.sparse else _stacked_grid(lines)


@library.define(type(np.r_).__getitem__)
def _concatenator(vm: Interpreter, self: PyValue, key: PyValue) -> Tensor:
    items = [vm.settle(item) for item in (key if isinstance(key, tuple) else [key])]
    if any(isinstance(item, str) for item in items) or (self is not np.r_ and self is not np.c_):
        raise Refusal("`numpy.r_` and `numpy.c_` are not supported with a string directive", "use `np.concatenate`")
    parts = op.promote(*(_line(vm, x) if isinstance(x, slice) else conversions.to_tensor(vm, x) for x in items))
    return op.Concat([op.Unsqueeze(x, range(x.ndim, self.ndmin)) for x in parts], self.axis)


@library.define(np.ravel_multi_index)
def _ravel_multi_index(
    vm: Interpreter, multi_index: PyValue, dims: Sizes, mode: Modes = "raise", order: str = "C"
) -> Tensor:
    only(order, "order", "C", "F")
    coordinates = vm.known_items(multi_index, "the number of coordinates")
    modes = [mode] * len(dims) if isinstance(mode, str) else mode
    if not len(coordinates) == len(modes) == len(dims):
        raise Raised(ValueError(f"parameter multi_index must be a sequence of length {len(dims)}"))
    position = op.tensor(np.int64(0))
    for value, size, rule in list(zip(coordinates, dims, modes))[:: 1 if order == "C" else -1]:
        coordinate = confined(conversions.to_tensor(vm, value), size, rule)
        vm.check(every((coordinate >= 0) & (coordinate < size)), ValueError, "invalid entry in coordinates array")
        position = position * size + coordinate
    return position


@library.define(np.unravel_index, wrap=with_gaps)
def _unravel_index(indices: Tensor, shape: Sizes, order: str = "C") -> tuple[Tensor, ...]:
    only(order, "order", "C", "F")
    rest, coordinates = casting.indices(indices), []
    op.check(every((rest >= 0) & (rest < math.prod(shape))), ValueError, "index is out of bounds for the array's size")
    for size in (shape[::-1] if order == "C" else shape)[:-1]:
        coordinates.append(op.Mod(rest, size))
        rest = op.Div(rest, size)
    return tuple([*coordinates, rest][: len(shape)][:: -1 if order == "C" else 1])
