"""Choosing elements by a condition or by position."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import subscripts
from py2onnx.kernels.axes import along, every, flat
from py2onnx.libraries import conversions
from py2onnx.libraries.numpy import casting
from py2onnx.libraries.numpy.defining import only
from py2onnx.libraries.numpy.library import as_array, in_any_order, library, with_gaps
from py2onnx.libraries.numpy.shapes import broadcast_together
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


@library.define(np.where)
def _where(vm: Interpreter, condition: Tensor, /, *options: Tensor) -> PyValue:
    if not options:
        return tuple(with_gaps(vm, found) for found in nonzero(condition))
    if len(options) > 2:
        raise Raised(TypeError("where() takes from 1 to 3 positional arguments"))
    if len(options) == 1:
        raise Raised(ValueError("either both or neither of x and y should be given"))
    return as_array(vm, op.Where(condition, *options))


@library.define(np.nonzero, np.ndarray.nonzero, wrap=with_gaps)
def nonzero(a: Tensor) -> tuple[Tensor, ...]:
    found = op.NonZero(a)
    return tuple(found[axis] for axis in range(a.ndim))


@library.define(np.argwhere, wrap=in_any_order)
def _argwhere(a: Tensor) -> Tensor:
    return op.Transpose(op.NonZero(a)) if a.ndim else op.Transpose(op.NonZero(flat(a)))[:, :0]


@library.define(np.flatnonzero)
def flatnonzero(a: Tensor) -> Tensor:
    return op.NonZero(flat(a))[0]


def confined(positions: Tensor, size: int | Tensor, mode: str) -> Tensor:
    """`positions` after NumPy's `mode` for those out of range; "raise" leaves them to the operator that uses them."""
    only(mode, "mode", "raise", "wrap", "clip")
    positions = casting.indices(positions)
    return positions % size if mode == "wrap" else op.Clip(positions, 0, size - 1) if mode == "clip" else positions


@library.define(np.take, np.ndarray.take)
def take(a: Tensor, indices: Tensor, axis: int | None = None, out: None = None, mode: str = "raise") -> Tensor:
    x, axis = along(a, axis)
    return op.Gather(x, confined(indices, x.size_of(axis), mode), axis, subscripts.OUT_OF_BOUNDS)


def require_indices_for(x: Tensor, indices: Tensor) -> None:
    if indices.dtype.kind not in "iu":
        raise Raised(IndexError("`indices` must be an integer array"))
    if indices.ndim != x.ndim:
        raise Raised(ValueError("`indices` and `arr` must have the same number of dimensions"))


@library.define(np.take_along_axis)
def _take_along_axis(arr: Tensor, indices: Tensor, axis: int | None = -1) -> Tensor:
    x, axis = along(arr, axis)
    require_indices_for(x, indices)

    def across(source: Tensor) -> list[int | Tensor]:
        return [1 if each == axis else source.size_of(each) for each in range(x.ndim)]

    indices = op.Expand(indices, across(x))
    return op.GatherElements(op.Expand(x, across(indices)), indices, axis, subscripts.OUT_OF_BOUNDS)


@library.define(np.compress)
def _compress(condition: Tensor, a: Tensor, axis: int | None = None, out: None = None) -> Tensor:
    if condition.ndim != 1:
        raise Raised(ValueError("condition must be a 1-d array"))
    return take(a, flatnonzero(condition), axis)


@library.define(np.ndarray.compress)
def _compress_method(self: Tensor, /, condition: Tensor, axis: int | None = None, out: None = None) -> Tensor:
    return _compress(condition, self, axis)


@library.define(np.extract)
def _extract(condition: Tensor, arr: Tensor) -> Tensor:
    return take(arr, flatnonzero(condition))


def _listed(vm: Interpreter, values: PyValue, why: str) -> list[Tensor]:
    return [conversions.to_tensor(vm, value) for value in vm.known_items(values, why)]


@library.define(np.choose, np.ndarray.choose)
def _choose(vm: Interpreter, a: Tensor, choices: PyValue, out: None = None, mode: str = "raise") -> Tensor:
    if conversions.sequence_items(vm, choices) is None:
        table = conversions.to_tensor(vm, choices)
        missing = range(1, a.ndim + 2 - table.ndim)
        table = op.Unsqueeze(table, missing)
    else:
        a, *options = broadcast_together([a, *op.promote(*_listed(vm, choices, "`numpy.choose`"))])
        table = op.Concat([op.Unsqueeze(option, [0]) for option in options])
    picks = confined(a, table.size_of(0), mode)
    op.check(every(picks >= 0), ValueError, "invalid entry in choice array")
    return _take_along_axis(table, op.Unsqueeze(picks, range(table.ndim - picks.ndim)), 0)[0]


@library.define(np.select, wrap=as_array)
def _select(vm: Interpreter, condlist: PyValue, choicelist: PyValue, default: Tensor | None = None) -> Tensor:
    conditions, choices = _listed(vm, condlist, "`numpy.select`"), _listed(vm, choicelist, "`numpy.select`")
    if len(conditions) != len(choices) or not choices:
        raise Raised(ValueError("select needs as many choices as conditions, and at least one"))
    if any(condition.dtype != bool for condition in conditions):
        raise Raised(TypeError("invalid entry in condlist: should be boolean ndarray"))
    result, *choices = op.promote(0 if default is None else default, *choices)
    for condition, choice in reversed(list(zip(conditions, choices))):
        result = op.Where(condition, choice, result)
    return result


@library.define(np.trim_zeros)
def _trim_zeros(vm: Interpreter, filt: PyValue, trim: str = "fb") -> PyValue:
    data = conversions.to_tensor(vm, filt)
    only(data.ndim, "filt.ndim", 1)
    only(trim.lower(), "trim", "fb", "bf", "f", "b")
    found = flatnonzero(data)
    start = op.Min(op.ReduceMin(found, keepdims=0), data.size) if "f" in trim.lower() else None
    stop = op.Max(op.ReduceMax(found, keepdims=0), -1) + 1 if "b" in trim.lower() else None
    return vm.getitem(filt, slice(start, stop))
