"""Elementwise functions that are not ufuncs, and comparisons of whole arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels import elementary
from py2onnx.kernels.axes import every
from py2onnx.libraries.convention import Index
from py2onnx.libraries.library import as_numpy
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.casting import inexact, strong
from py2onnx.libraries.numpy.library import as_result, library
from py2onnx.libraries.numpy.operators import rounded
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


@library.define(np.clip, np.ndarray.clip)
def _clip(
    a: Tensor,
    a_min: Tensor | None = None,
    a_max: Tensor | None = None,
    out: None = None,
    *,
    min: Tensor | None = None,
    max: Tensor | None = None,
) -> Tensor:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":  # a Python int may lie beyond the dtype's range
        low, high = (_within(bound, a.dtype) for bound in (low, high))
    return op.Clip(strong(a), low, high)


def _within(bound: Tensor | None, dtype: Any) -> Tensor | None:
    if bound is None or not bound.weak or bound.dtype.kind != "i" or dtype == np.int64:
        return bound
    limits = np.iinfo(dtype)
    return op.minimum(op.maximum(bound, limits.min), min(limits.max, op.INT64_MAX))


@library.define(np.round, np.around, np.ndarray.round)
def _round(a: Tensor, decimals: Index = 0, out: None = None) -> Tensor:
    return rounded(a, decimals)


@library.define(np.fix)
def _fix(x: Tensor, out: None = None) -> Tensor:
    return elementary.trunc(x)


@library.define(np.isposinf)
def _isposinf(x: Tensor, out: None = None) -> Tensor:
    return op.IsInf(x, detect_negative=0)


@library.define(np.isneginf)
def _isneginf(x: Tensor, out: None = None) -> Tensor:
    return op.IsInf(x, detect_positive=0)


@library.define(np.sinc)
def _sinc(x: Tensor) -> Tensor:
    angle = inexact(x) * math.pi
    return op.Where(op.equal(angle, 0), 1, op.Sin(angle) / angle)


@library.define(np.nan_to_num, on_known="compile")
def _nan_to_num(
    vm: Interpreter,
    x: PyValue,
    copy: bool = True,
    nan: Tensor | None = None,
    posinf: Tensor | None = None,
    neginf: Tensor | None = None,
) -> PyValue:
    array = memory.as_ndarray(vm, x)
    data = result = vm.data(array)

    def mended(part: Tensor) -> Tensor:
        limit = np.finfo(part.dtype).max
        cases = [(op.IsNaN(part), nan, 0), (_isposinf(part), posinf, limit), (_isneginf(part), neginf, -limit)]
        for found, given, default in cases:
            part = op.Where(found, op.tensor(default if given is None else given, part.dtype), part)
        return part

    if data.dtype.kind in "fc":
        result = op.Complex(mended(op.Real(data)), mended(op.Imag(data))) if data.is_complex else mended(data)
    if not copy:
        memory.store(vm, array, result)
    return as_result(vm, result) if copy or not data.ndim else array


@library.define(np.isclose)
def isclose(
    a: Tensor, b: Tensor, rtol: Tensor | None = None, atol: Tensor | None = None, equal_nan: bool = False
) -> Tensor:
    b = b if b.dtype.kind in "fc" else b * 1.0
    tolerance = (1e-8 if atol is None else atol) + (1e-5 if rtol is None else rtol) * abs(b)
    close = ((abs(a - b) <= tolerance) & elementary.is_finite(b)) | op.equal(a, b)
    return close | (elementary.is_nan(a) & op.IsNaN(b)) if equal_nan else close


def _python_bool(x: Tensor) -> Tensor:
    return Tensor(x.value, weak=True)


@library.define(np.allclose, wrap=as_numpy)
def _allclose(
    a: Tensor, b: Tensor, rtol: Tensor | None = None, atol: Tensor | None = None, equal_nan: bool = False
) -> Tensor:
    return _python_bool(every(isclose(a, b, rtol, atol, equal_nan)))


def _all_equal_if(comparable: list[Tensor], a: Tensor, b: Tensor, equal_nan: bool) -> Tensor:
    def compare() -> Tensor:
        same = op.equal(strong(a), strong(b))
        return every(same | (elementary.is_nan(a) & elementary.is_nan(b)) if equal_nan else same)

    return _python_bool(op.cond(op.Min(True, *comparable), compare, lambda: False))


@library.define(np.array_equal, wrap=as_numpy)
def _array_equal(a1: Tensor, a2: Tensor, equal_nan: bool = False) -> Tensor:
    same_shape = [op.tensor(a1.ndim == a2.ndim), *map(op.equal, a1.shape, a2.shape)]
    return _all_equal_if(same_shape, a1, a2, equal_nan)


@library.define(np.array_equiv, wrap=as_numpy)
def _array_equiv(a1: Tensor, a2: Tensor) -> Tensor:
    pairs = zip(reversed(a1.shape), reversed(a2.shape))
    return _all_equal_if([op.equal(m, n) | op.equal(m, 1) | op.equal(n, 1) for m, n in pairs], a1, a2, False)
