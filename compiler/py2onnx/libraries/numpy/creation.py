"""Making arrays: from data, from a shape, and as ranges."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels.axes import diagonals, every, fit, moved
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.casting import DTypeSpec, convert, converted, inexact, require_cast, strong, to_dtype
from py2onnx.libraries.numpy.defining import only
from py2onnx.libraries.numpy.library import as_result, in_any_order, library
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DTYPES, Array, Interpreter, PyValue, arrays, orders

_COPY_MODES = dict(zip(vars(np)["_CopyMode"], (True, False, None)))  # ALWAYS, NEVER, IF_NEEDED

# `subok` changes nothing here: a graph has no subclasses of `ndarray`.


@library.define(np.array)
def array(
    vm: Interpreter,
    object: object,
    dtype: DTypeSpec = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> PyValue:
    source, order = vm.narrow(vm.lift(object)), memory.letter(order, "K")
    copy = _COPY_MODES[copy] if isinstance(copy, enum.Enum) else copy
    data = converted(vm, source, None if dtype is None else to_dtype(dtype))
    source = vm.narrow(source)
    if copy or not isinstance(source := vm.settle(source), Array) or vm.data(source).dtype != data.dtype:
        if copy is False:
            raise Raised(ValueError("Unable to avoid copy while creating an array as requested."))
        result = memory.fresh(vm, data, order, source)
    elif order in "KA" or orders.is_contiguous(vm, source, memory.named(order, data.ndim)):
        result = source
    else:
        result = _in_order(vm, source, order, copy)
    if not copy and order in "CF" and isinstance(source, Array) and vm.data(source).dtype == data.dtype:
        parser.decides_sharing(vm, source, result)
        if copy is False:
            parser.decides_value(vm, source)
    missing = range(ndmin - data.ndim)
    return memory.reshaped(vm, result, lambda x: op.Unsqueeze(x, missing)) if missing else result


def _in_order(vm: Interpreter, source: Array, order: str, copy: bool | None) -> Array:
    """`source` if it lies in `order` already, which depends on its sizes at least; otherwise a copy that does."""
    data = vm.data(source)
    fits = orders.contiguity(vm, source, memory.named(order, data.ndim))
    if copy is False:
        if fits is None:
            raise memory.uncertain("`copy=False`")
        vm.check(fits, ValueError, "Unable to avoid copy while creating an array as requested.")
        return source
    result = memory.fresh(vm, data, order)
    if fits is not False:
        arrays.may_be(vm, result.storage, source.storage)
    return result


@library.define(np.asarray, np.asanyarray)
def asarray(
    vm: Interpreter, a: object, dtype: DTypeSpec = None, order: str | None = None, *, copy: bool | None = None
) -> PyValue:
    return array(vm, a, dtype, copy=copy, order=order)


@library.define(np.ndarray.__array__)
def _as_array(vm: Interpreter, self: PyValue, dtype: DTypeSpec = None, /, *, copy: bool | None = None) -> PyValue:
    return array(vm, self, dtype, copy=copy)


@library.define(np.ascontiguousarray)
def _ascontiguousarray(vm: Interpreter, a: PyValue, dtype: DTypeSpec = None) -> PyValue:
    return array(vm, a, dtype, copy=None, order="C", ndmin=1)


@library.define(np.asfortranarray)
def _asfortranarray(vm: Interpreter, a: PyValue, dtype: DTypeSpec = None) -> PyValue:
    return array(vm, a, dtype, copy=None, order="F", ndmin=1)


@library.define(np.asarray_chkfinite)
def _asarray_chkfinite(vm: Interpreter, a: PyValue, dtype: DTypeSpec = None, order: str | None = None) -> PyValue:
    result = asarray(vm, a, dtype, order)
    vm.check(every(abs(inexact(vm.data(result))) < np.inf), ValueError, "array must not contain infs or NaNs")
    return result


@library.define(np.copy)
def _copy(vm: Interpreter, a: PyValue, order: str = "K", subok: bool = False) -> PyValue:
    return array(vm, a, order=order)


@library.define(np.ndarray.copy)
def _copy_method(vm: Interpreter, self: PyValue, /, order: str = "C") -> PyValue:
    return array(vm, self, order=memory.letter(order)) if isinstance(self, Array) else self


@library.define(np.ndarray.__copy__, np.ndarray.__deepcopy__)
def _copy_protocol(vm: Interpreter, self: PyValue, memo: PyValue = None, /) -> PyValue:
    return _copy_method(vm, self, "K")


@library.define(np.ndarray.astype, np.astype)
def astype(
    vm: Interpreter,
    self: PyValue,
    /,
    dtype: DTypeSpec,
    order: str = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> PyValue:
    data = conversions.to_tensor(vm, self)
    require_cast(data.dtype, to_dtype(dtype), casting)
    if not isinstance(self, Array):
        return as_result(vm, conversions.cast(strong(data), to_dtype(dtype)))
    return array(vm, self, to_dtype(dtype), copy=bool(copy) or None, order=order)


def _scalar_type(kind: type) -> Callable[..., Any]:
    @library.define(kind)
    def call(vm: Interpreter, value: object = 0, /) -> PyValue:
        data = converted(vm, vm.narrow(value), np.dtype(kind))
        return asarray(vm, value, kind) if data.ndim else as_result(vm, data)

    return call


def _filled(target: Any, like: Any, fill: int) -> tuple[Callable[..., Any], ...]:
    @library.define(target)
    def of_shape(vm: Interpreter, shape: Sizes, dtype: DTypeSpec = None, order: str = "C") -> PyValue:
        return memory.fresh(vm, op.full(shape, fill, to_dtype(dtype)), order)

    @library.define(like)
    def of_array(
        vm: Interpreter,
        a: PyValue,
        dtype: DTypeSpec = None,
        order: str = "K",
        subok: bool = True,
        shape: Sizes | None = None,
    ) -> PyValue:
        return full_like(vm, a, fill, dtype, order, subok, shape)

    return of_shape, of_array


@library.define(np.full)
def full(vm: Interpreter, shape: Sizes, fill_value: PyValue, dtype: DTypeSpec = None, order: str = "C") -> PyValue:
    if fill_value is None and dtype is not None and np.dtype(dtype).kind == "f":
        fill_value = np.nan
    elif fill_value is None:
        raise Refusal("object arrays are not supported", "a graph holds booleans, integers and floats")
    fill = conversions.to_tensor(vm, fill_value)
    if dtype is not None:  # a Python int must fit, but a float is cast whatever it is
        fill = convert(strong(fill) if fill.dtype.kind == "f" else fill, to_dtype(dtype))
    return memory.fresh(vm, fit(fill, shape) if fill.ndim else op.full(shape, fill), order)


@library.define(np.full_like)
def full_like(
    vm: Interpreter,
    a: PyValue,
    fill_value: PyValue,
    dtype: DTypeSpec = None,
    order: str = "K",
    subok: bool = True,
    shape: Sizes | None = None,
) -> PyValue:
    model = conversions.to_tensor(vm, a)
    result = full(vm, model.shape if shape is None else shape, fill_value, to_dtype(dtype, model.dtype))
    return memory.fresh(vm, vm.data(result), memory.letter(order, "K"), vm.lift(a))


for _each in {dtype.type for dtype in DTYPES} | {np.longlong, np.ulonglong, np.intc, np.uintc}:
    _scalar_type(_each)
_filled(np.zeros, np.zeros_like, 0)
_filled(np.ones, np.ones_like, 1)
_filled(np.empty, np.empty_like, 0)


@library.define(np.ndarray)
def _ndarray(
    vm: Interpreter,
    shape: Sizes,
    dtype: DTypeSpec = None,
    buffer: PyValue = None,
    offset: int = 0,
    strides: PyValue = None,
    order: str | None = None,
) -> PyValue:
    if buffer is not None or strides is not None:
        raise Refusal("`numpy.ndarray` is supported only without `buffer` and `strides`", "use `np.empty`")
    return memory.fresh(vm, op.full(shape, 0, to_dtype(dtype)), memory.letter(order))


def require_size(size: Index, message: str = "negative dimensions are not allowed") -> None:
    op.check(op.tensor(size) >= 0, ValueError, message)
    op.current().assume(op.as_size(size))


@library.define(np.eye)
def eye(
    vm: Interpreter, N: Index, M: Index | None = None, k: Index = 0, dtype: DTypeSpec = None, order: str = "C"
) -> PyValue:
    columns = N if M is None else M
    require_size(N)
    require_size(columns)
    ones = op.equal(op.Unsqueeze(op.arange(N) + k, [1]), op.arange(columns))
    return memory.fresh(vm, op.Cast(ones, to_dtype(dtype)), order)


@library.define(np.identity)
def _identity(vm: Interpreter, n: Index, dtype: DTypeSpec = None) -> PyValue:
    return eye(vm, n, dtype=dtype)


@library.define(np.tri)
def _tri(N: Index, M: Index | None = None, k: Index = 0, dtype: DTypeSpec = None) -> Tensor:
    return op.Cast(diagonals(N, N if M is None else M) <= k, to_dtype(dtype))


@library.define(np.arange)
def arange(
    start: Tensor | None = None, stop: Tensor | None = None, step: Tensor | None = None, dtype: DTypeSpec = None
) -> Tensor:
    start, stop = (None, start) if stop is None else (start, stop)
    if stop is None:
        raise Raised(TypeError("arange() requires stop to be specified."))
    first, last, stride = (op.tensor(x) for x in (0 if start is None else start, stop, 1 if step is None else step))
    first, last, stride = (op.Reshape(x, []) if x.ndim else x for x in (first, last, stride))
    natural = np.result_type(np.int64, first.dtype, last.dtype, stride.dtype)
    result = to_dtype(dtype, natural)
    op.check(op.not_equal(stride, 0), ZeroDivisionError, "division by zero")
    if natural.kind != "f":
        return op.Cast(op.arange(first, last, stride), result)
    count = op.Cast(op.Ceil((last - first) / stride), np.int64)
    origin = op.Cast(first, result)  # NumPy steps by the difference of the first two elements
    return origin + op.Cast(op.arange(count), result) * (op.Cast(first + stride, result) - origin)


@library.define(np.linspace, wrap=in_any_order)
def linspace(
    start: Tensor,
    stop: Tensor,
    num: Index = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeSpec = None,
    axis: int = 0,
) -> Tensor | tuple[Tensor, Tensor]:
    require_size(num, "Number of samples must be non-negative.")
    working = op.result_type(start, stop, 1.0)
    start, stop = convert(start, working), convert(stop, working)
    intervals = op.tensor(num - 1 if endpoint else num)
    step = (stop - start) / op.maximum(intervals, 1)
    position = op.Unsqueeze(op.arange(num), range(1, step.ndim + 1))
    points = op.Cast(position, working) * step + start
    if endpoint:
        points = op.Where(op.equal(position, op.maximum(intervals, 1)), stop, points)
    result = to_dtype(dtype, working)
    points = moved(
        op.Cast(op.Floor(points) if result.kind in "iu" else points, result), 0, op.normalize_axis(axis, points.ndim)
    )
    return (points, op.Where(intervals > 0, step, np.nan)) if retstep else points


@library.define(np.logspace, wrap=in_any_order)
def _logspace(
    start: Tensor,
    stop: Tensor,
    num: Index = 50,
    endpoint: bool = True,
    base: Tensor | None = None,
    dtype: DTypeSpec = None,
    axis: int = 0,
) -> Tensor:
    only(0 if base is None else base.ndim, "base.ndim", 0)
    points = op.power(10.0 if base is None else base, op.tensor(linspace(start, stop, num, endpoint, axis=axis)))
    return op.Cast(points, to_dtype(dtype, points.dtype))


@library.define(np.geomspace, wrap=in_any_order)
def _geomspace(
    start: Tensor, stop: Tensor, num: Index = 50, endpoint: bool = True, dtype: DTypeSpec = None, axis: int = 0
) -> Tensor:
    start, stop = op.Cast(start, np.float64), op.Cast(stop, np.float64)
    op.check(every(op.And(start, stop)), ValueError, "Geometric sequence cannot include zero")
    sign = op.Sign(start)
    points = sign * op.Exp(op.tensor(linspace(op.Log(start * sign), op.Log(stop * sign), num, endpoint)))
    position = op.Unsqueeze(op.arange(num), range(1, points.ndim))
    points = op.Where(op.equal(position, 0), start, op.Where(op.equal(position, num - 1) & endpoint, stop, points))
    return op.Cast(moved(points, 0, op.normalize_axis(axis, points.ndim)), to_dtype(dtype))


@library.define(np.fromiter)
def _fromiter(vm: Interpreter, iter: PyValue, dtype: DTypeSpec, count: Index = -1) -> Tensor:
    data = conversions.to_tensor(vm, vm.items(iter), to_dtype(dtype))
    vm.check(op.tensor(count) <= data.size_of(0), ValueError, "iterator too short")
    return data[: op.known(op.where(op.tensor(count) < 0, op.INT64_MAX, count))]
