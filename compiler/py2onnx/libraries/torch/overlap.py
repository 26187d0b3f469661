"""Writes whose operand shares memory with their destination.

torch raises where it sees that, and elsewhere reads what it has just written. A graph reads all before it writes, so
the run fails unless that comes to the same.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels import subscripts
from py2onnx.kernels.axes import every, fit_like, flat
from py2onnx.libraries.torch import memory
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, arrays, orders

_MESSAGE = "some elements of the input tensor and the written-to tensor refer to a single memory location; clone() it"


def require_apart(vm: Interpreter, target: Array, operands: Iterable[PyValue], elementwise: bool = True) -> None:
    for source in map(vm.narrow, operands):
        if isinstance(source, Array) and source.storage is target.storage and source.views != target.views:
            if any(step.retypes for step in (*source.views, *target.views)):
                continue  # the parts of complex numbers
            may_meet = _may_meet(vm, target, source)
            check = functools.partial(_is_harmless, vm, target, source, elementwise)
            op.check(op.cond(may_meet, check, lambda: np.True_), RuntimeError, _MESSAGE)


def _may_meet(vm: Interpreter, a: Array, b: Array) -> Tensor:
    """A quick test for the usual case of two subscripts of one tensor, such as `x[i] += x[i - 1]`."""
    first, second = memory.subscript_of(a), memory.subscript_of(b)
    if first is None or second is None or a.views[:-1] != b.views[:-1] or a.base is None:
        return op.tensor(np.True_)
    pairs = list(zip(vm.data(a.base).shape, *([x for x in items if x is not None] for items in (first, second))))
    if len(first) == len(second) == len(pairs) and all(_are_alike(i, j) for _, i, j in pairs):
        return op.tensor(np.False_)  # the same elements, or none in common
    meets = [op.equal((i - j) % op.maximum(size, 1), 0) for size, i, j in pairs if _are_integers(i, j)]
    return functools.reduce(op.And, meets, op.tensor(np.True_))


def _are_integers(*items: PyValue) -> bool:
    return all(map(subscripts.is_integer, items))


def _are_alike(a: PyValue, b: PyValue) -> bool:
    def bounds(item: slice) -> list[object]:
        return [bound if bound is None else op.as_size(bound) for bound in (item.start, item.stop, item.step)]

    return _are_integers(a, b) or (isinstance(a, slice) and isinstance(b, slice) and bounds(a) == bounds(b))


def _is_harmless(vm: Interpreter, target: Array, source: Array, elementwise: bool) -> Tensor:
    written, read = arrays.positions(vm, target), arrays.positions(vm, source)
    whole = Array(target.storage)
    marks = op.ScatterElements(op.full([vm.data(whole).size], False), flat(written), op.full([written.size], True))
    if not elementwise:
        return every(~op.Gather(marks, read))
    met = fit_like(read, written)
    is_safe = ~op.Gather(marks, met) | op.Equal(met, written)
    if orders.keeps_rows(vm, whole):  # torch goes forwards, and lets tensors with gaps pass
        is_safe = is_safe | ((met > written) & (_has_gaps(written) | _has_gaps(read)))
    return every(is_safe)


def _has_gaps(places: Tensor) -> Tensor:
    return op.ReduceMax(places, keepdims=0) - op.ReduceMin(places, keepdims=0) >= places.size
