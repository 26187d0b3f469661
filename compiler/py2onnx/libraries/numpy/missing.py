"""Reductions that skip NaN, in plain NumPy. Medians and quantiles are in `statistics`."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx.libraries.numpy.library import library


def _replaced(a: Any, fill: float) -> Any:
    a = np.asarray(a)
    return np.where(np.isnan(a), fill, a) if a.dtype.kind in "fc" else a


@library.inline(np.nansum)
def _nansum(a: Any, *args: Any, **kwargs: Any) -> Any:
    return np.sum(_replaced(a, 0), *args, **kwargs)


@library.inline(np.nanprod)
def _nanprod(a: Any, *args: Any, **kwargs: Any) -> Any:
    return np.prod(_replaced(a, 1), *args, **kwargs)


@library.inline(np.nancumsum)
def _nancumsum(a: Any, *args: Any, **kwargs: Any) -> Any:
    return np.cumsum(_replaced(a, 0), *args, **kwargs)


@library.inline(np.nancumprod)
def _nancumprod(a: Any, *args: Any, **kwargs: Any) -> Any:
    return np.cumprod(_replaced(a, 1), *args, **kwargs)


def _extreme(reduce: Any, worst: float, a: Any, axis: Any, keepdims: bool) -> Any:
    result = reduce(_replaced(a, worst), axis, keepdims=keepdims)
    if result.dtype.kind != "f":
        return result
    result = np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, result)
    return result if result.ndim else result[()]


@library.inline(np.nanmax)
def _nanmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extreme(np.max, -np.inf, a, axis, keepdims)


@library.inline(np.nanmin)
def _nanmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extreme(np.min, np.inf, a, axis, keepdims)


def _position(find: Any, worst: float, a: Any, axis: Any, keepdims: bool) -> Any:
    if np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return find(_replaced(a, worst), axis, keepdims=keepdims)


@library.inline(np.nanargmax)
def _nanargmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _position(np.argmax, -np.inf, a, axis, keepdims)


@library.inline(np.nanargmin)
def _nanargmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _position(np.argmin, np.inf, a, axis, keepdims)


@library.inline(np.nanmean)
def _nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    return np.mean(a, axis, dtype, out, keepdims, where=~np.isnan(a) & where)


@library.inline(np.nanvar)
def _nanvar(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = True
) -> Any:
    present = ~np.isnan(a) & where
    result = np.var(a, axis, dtype, None, ddof, keepdims, where=present)
    result = np.where(np.sum(present, axis, keepdims=keepdims) > ddof, result, np.nan)
    return result if result.ndim else result[()]


@library.inline(np.nanstd)
def _nanstd(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = True
) -> Any:
    return np.sqrt(np.nanvar(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=where))
