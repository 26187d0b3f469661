"""A ufunc's `reduce`, `accumulate`, `reduceat`, `outer` and `at`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels import subscripts
from py2onnx.kernels.axes import at, every, fit_like, flat, moved
from py2onnx.kernels.scans import running, running_by_doubling
from py2onnx.libraries.indices import index_items
from py2onnx.libraries.numpy import casting, memory, reductions
from py2onnx.libraries.numpy.casting import DType, DTypeSpec, strong, to_dtype
from py2onnx.libraries.numpy.kernels import KERNELS
from py2onnx.libraries.numpy.library import library
from py2onnx.libraries.numpy.reductions import Axes
from py2onnx.libraries.numpy.ufuncs import compute
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_ANY_GROUPING = frozenset(
    [np.maximum, np.minimum, np.fmax, np.fmin, np.gcd, np.lcm, np.logaddexp, np.logaddexp2, np.hypot]
    + [np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor]
)
_REDUCERS: dict[np.ufunc, Any] = {
    np.add: op.ReduceSum,
    np.multiply: op.ReduceProd,
    np.logical_and: op.ReduceMin,
    np.logical_or: op.ReduceMax,
    np.logaddexp: op.ReduceLogSumExp,
}
_SCATTERS = {np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}


def _combiner(ufunc: np.ufunc) -> Callable[..., Tensor]:
    if ufunc not in KERNELS or ufunc.nout != 1:
        raise Refusal(f"the methods of `{ufunc.__name__}` are not supported")
    return lambda *xs: op.Cast(compute(ufunc, *xs), xs[0].dtype)


def _reduced_dtype(ufunc: np.ufunc, x: Tensor, dtype: DTypeSpec) -> DType:
    try:
        with np.errstate(all="ignore"):
            return to_dtype(ufunc.reduce(np.ones(1, x.dtype), dtype=dtype).dtype)
    except (TypeError, ValueError) as error:
        raise Raised(error) from None


@library.define(np.ufunc.reduce, on_known="call")
def _reduce(
    self: np.ufunc,
    /,
    array: Tensor,
    axis: Axes = 0,
    dtype: DTypeSpec = None,
    out: None = None,
    keepdims: bool = False,
    initial: Tensor | None = None,
    where: Tensor | None = None,
) -> Tensor:
    x, combine = op.Cast(array, _reduced_dtype(self, array, dtype)), _combiner(self)
    if self in (np.maximum, np.minimum):
        extreme = reductions.largest if self is np.maximum else reductions.smallest
        return extreme(x, axis, None, keepdims, initial, where)
    axes = reductions.axes_of(x, axis)
    identity = None if self.identity is None else op.tensor(np.array(self.identity).astype(x.dtype))
    start = identity if initial is None else casting.convert(initial, x.dtype)
    if where is not None:
        if identity is None:
            raise Refusal(f"`{self.__name__}.reduce` is not supported with `where`")
        x = op.Where(where, x, identity)
    if self in _REDUCERS:
        result: Tensor = _REDUCERS[self](x, axes, keepdims)
        return result if initial is None else combine(result, start)
    kept = [each for each in range(x.ndim) if each not in axes]
    rows = op.Reshape(op.Transpose(x, axes + kept), [math.prod(map(x.size_of, axes)), *map(x.size_of, kept)])
    if start is None:
        op.check(op.tensor(rows.size_of(0)) > 0, ValueError, f"zero-size array to reduction operation {self.__name__}")
        start, rows = rows[0], rows[1:]
    first = op.Expand(start, rows.shape[1:])
    [result], _ = op.loop(rows.size_of(0), None, [first], lambda i, so_far: (None, [combine(so_far, rows[i])], []))
    return op.Unsqueeze(result, axes if keepdims else [])


@library.define(np.ufunc.accumulate, on_known="call")
def _accumulate(self: np.ufunc, /, array: Tensor, axis: int = 0, dtype: DTypeSpec = None, out: None = None) -> Tensor:
    x, axis = op.Cast(array, _reduced_dtype(self, array, dtype)), op.normalize_axis(axis, array.ndim)
    if self in (np.add, np.multiply):
        return (reductions.cumsum if self is np.add else reductions.cumprod)(x, axis, x.dtype)
    return (running_by_doubling if self in _ANY_GROUPING else running)(x, axis, _combiner(self))


@library.define(np.ufunc.reduceat, on_known="call")
def _reduceat(
    self: np.ufunc, /, array: Tensor, indices: Tensor, axis: int = 0, dtype: DTypeSpec = None, out: None = None
) -> Tensor:
    x, axis = op.Cast(array, _reduced_dtype(self, array, dtype)), op.normalize_axis(axis, array.ndim)
    starts, length = casting.indices(indices), x.size_of(axis)
    op.check(every((starts >= 0) & (starts < length)), IndexError, "an index is out of bounds in reduceat")
    ends = op.Max(op.Concat([starts, op.shape_tensor([length])])[1:], starts + 1)

    def segment(index: Tensor) -> Any:
        return None, [], [_reduce(self, at(x, axis, slice(starts[index], ends[index])), axis, x.dtype)]

    _, [results] = op.loop(starts.size, None, [], segment)
    return moved(op.Reshape(results, [starts.size, *x.shape[:axis], *x.shape[axis + 1 :]]), 0, axis)


@library.define(np.ufunc.outer)
def _outer(self: np.ufunc, A: Tensor, B: Tensor, /, *, dtype: DTypeSpec = None, out: None = None) -> Tensor:
    _combiner(self)
    return op.tensor(compute(self, op.Unsqueeze(A, range(A.ndim, A.ndim + B.ndim)), strong(B), dtype=dtype))


@library.define(np.ufunc.at, on_known="compile")
def _at(vm: Interpreter, self: np.ufunc, a: PyValue, indices: PyValue, b: Tensor | None = None, /) -> PyValue:
    array, combine = memory.destination(vm, a), _combiner(self)
    if (b is None) != (self.nin == 1):
        raise Raised(ValueError(f"{self.__name__}.at takes {self.nin} operands"))
    data = vm.data(array)
    subscript = subscripts.parse(index_items(vm, indices), data.ndim)
    if b is not None and subscript.arrays and data.dtype != bool and np.can_cast(b.dtype, data.dtype, "same_kind"):
        # The runtime's maximum and minimum of floats would drop a NaN.
        kinds = "iufc" if self in (np.add, np.subtract) else "iuf" if self is np.multiply else "iu"
        if self in (*_SCATTERS, np.subtract) and data.dtype.kind in kinds:
            amounts = op.Cast(b, data.dtype)
            amounts, reduction = (-amounts, "add") if self is np.subtract else (amounts, _SCATTERS[self])
            return memory.store(vm, array, subscripts.write(data, subscript, amounts, reduction))
    places = subscripts.read(op.Reshape(op.arange(data.size), data.shape), subscript)
    operands, places = [] if b is None else [flat(fit_like(b, places))], flat(places)

    def apply(index: Tensor, elements: Tensor) -> Any:
        place = places[index]
        new = combine(elements[place], *(operand[index] for operand in operands))
        return None, [op.ScatterND(elements, op.Unsqueeze(place, [0]), new)], []

    [changed], _ = op.loop(places.size, None, [flat(data)], apply)
    memory.store(vm, array, op.Reshape(changed, data.shape))
