"""The summaries and the normal distributions of `scipy.stats`, in plain NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from py2onnx.libraries.numpy.defining import refuse
from py2onnx.libraries.scipy.library import library, named
from py2onnx.libraries.scipy.special import as_floats

_LOG_TAU = math.log(math.tau)


@library.inline(*named("stats.zscore"))
def _zscore(a: Any, axis: Any = 0, ddof: Any = 0, nan_policy: str = "propagate") -> Any:
    a = as_floats(a)
    if nan_policy == "raise" and np.isnan(a).any():
        raise ValueError("The input contains nan values")
    mean = (np.nanmean if nan_policy == "omit" else np.mean)(a, axis=axis, keepdims=True)
    spread = (np.nanstd if nan_policy == "omit" else np.std)(a, axis=axis, ddof=ddof, keepdims=True)
    return np.where(spread <= abs(np.finfo(a.dtype).eps * mean), np.nan, (a - mean) / spread)


@library.inline(*named("stats.entropy"))
def _entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Any:
    if base is not None and base <= 0:
        raise ValueError("`base` must be a positive number or `None`.")
    p, q = (as_floats(pk), None) if qk is None else np.broadcast_arrays(as_floats(pk), as_floats(qk))
    p = p / p.sum(axis=axis, keepdims=True)
    terms = special.entr(p) if q is None else special.rel_entr(p, q / q.sum(axis=axis, keepdims=True))
    return terms.sum(axis=axis) / (1.0 if base is None else math.log(base))


@library.inline(*named("stats.rankdata"))
def _rankdata(a: Any, method: str = "average", *, axis: Any = None) -> Any:
    if method not in ("average", "min", "max", "dense", "ordinal"):
        raise ValueError(f'unknown method "{method}"')
    x = np.ravel(a) if axis is None else np.moveaxis(np.asarray(a), axis, -1)
    order, count = np.argsort(x, axis=-1, kind="stable"), x.shape[-1]
    in_order, places = np.take_along_axis(x, order, axis=-1), np.arange(1, count + 1)
    is_first = (in_order != np.roll(in_order, 1, axis=-1)) | (places == 1)
    lowest = np.maximum.accumulate(np.where(is_first, places, 0), axis=-1)
    ends = np.where(np.roll(is_first, -1, axis=-1), places, count)
    highest = np.minimum.accumulate(ends[..., ::-1], axis=-1)[..., ::-1]
    ranks = {"average": (lowest + highest) / 2, "min": lowest, "max": highest, "dense": np.cumsum(is_first, axis=-1)}
    chosen = np.broadcast_to(places, x.shape) if method == "ordinal" else ranks[method]
    result = np.take_along_axis(chosen, np.argsort(order, axis=-1), axis=-1)
    if x.dtype.kind == "f":
        has_nan = np.isnan(x).any(axis=-1, keepdims=True)
        if method == "average":
            result = np.where(has_nan, np.nan, result)
        elif has_nan.any():
            raise NotImplementedError("with NaN these ranks would be floats, and a graph has one dtype for them")
    return result if axis is None else np.moveaxis(result, -1, axis)


@library.inline(*named("stats.gmean"))
def _gmean(a: Any, axis: Any = 0) -> Any:
    return np.exp(np.log(as_floats(a)).mean(axis=axis))


@library.inline(*named("stats.sem"))
def _sem(a: Any, axis: Any = 0, ddof: Any = 1) -> Any:
    a = as_floats(a)
    return a.std(axis=axis, ddof=ddof) / math.sqrt(a.size if axis is None else a.shape[axis])


def _standardised_moment(a: Any, order: int, axis: Any, bias: bool) -> Any:
    if not bias:
        refuse("SciPy's `skew` and `kurtosis` are not supported with `bias=False`")
    a = as_floats(a)
    centred = a - a.mean(axis=axis, keepdims=True)
    variance = (centred**2).mean(axis=axis)
    is_constant = variance <= (np.finfo(a.dtype).eps * a.mean(axis=axis)) ** 2
    return np.where(is_constant, np.nan, (centred**order).mean(axis=axis) / variance ** (order / 2))[()]


@library.inline(*named("stats.skew"))
def _skew(a: Any, axis: Any = 0, bias: bool = True) -> Any:
    return _standardised_moment(a, 3, axis, bias)


@library.inline(*named("stats.kurtosis"))
def _kurtosis(a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Any:
    return _standardised_moment(a, 4, axis, bias) - (3 if fisher else 0)


class Normal:
    """`norm(loc, scale)`."""

    def __init__(self, loc: Any = 0, scale: Any = 1) -> None:
        self.loc = np.asarray(loc, np.float64)
        self.scale = np.where(np.asarray(scale) > 0, np.asarray(scale, np.float64), np.nan)

    def _standardised(self, x: Any) -> Any:
        return (as_floats(x).astype(np.float64) - self.loc) / self.scale

    def logpdf(self, x: Any) -> Any:
        return -(self._standardised(x) ** 2 + _LOG_TAU) / 2 - np.log(self.scale)

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def cdf(self, x: Any) -> Any:
        return special.ndtr(self._standardised(x))

    def logcdf(self, x: Any) -> Any:
        return special.log_ndtr(self._standardised(x))

    def sf(self, x: Any) -> Any:
        return special.ndtr(-self._standardised(x))

    def logsf(self, x: Any) -> Any:
        return special.log_ndtr(-self._standardised(x))

    def ppf(self, q: Any) -> Any:
        return self.loc + special.ndtri(np.asarray(q, np.float64)) * self.scale

    def isf(self, q: Any) -> Any:
        return self.loc - special.ndtri(np.asarray(q, np.float64)) * self.scale

    def __getattr__(self, name: str) -> Any:
        refuse(f"`{name}` of a `scipy.stats.norm` that the program makes is not supported")


class MultivariateNormal:
    """`multivariate_normal(mean, cov)`."""

    def __init__(self, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> None:
        cov = np.asarray(cov, np.float64)
        self.mean = np.zeros(len(np.atleast_1d(cov))) if mean is None else np.atleast_1d(np.asarray(mean, np.float64))
        self.cov = cov if cov.ndim == 2 else np.eye(len(self.mean)) * cov
        if self.mean.ndim != 1 or self.cov.shape != (len(self.mean), len(self.mean)):
            raise ValueError("Dimension mismatch between 'mean' and 'cov'")
        if allow_singular:
            refuse("`scipy.stats.multivariate_normal` is not supported with `allow_singular=True`")
        self.variances, self.directions = np.linalg.eigh(self.cov)
        if self.variances[0] <= 1e6 * np.finfo(np.float64).eps * self.variances[-1]:
            raise np.linalg.LinAlgError("the covariance must be symmetric positive definite")

    def logpdf(self, x: Any) -> Any:
        x = np.asarray(x, np.float64)
        if x.ndim < 2:  # in one dimension, a vector is several points
            x = x.reshape(-1, 1) if len(self.mean) == 1 else x.reshape(1, -1)
        squares = (((x - self.mean) @ self.directions) ** 2 / self.variances).sum(axis=-1)
        return np.squeeze(-(squares + len(self.mean) * _LOG_TAU + np.log(self.variances).sum()) / 2)[()]

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def __getattr__(self, name: str) -> Any:
        refuse(f"`{name}` of a `scipy.stats.multivariate_normal` that the program makes is not supported")


def _define_method(name: str, kind: Any, method: str) -> None:
    @library.inline(*named(f"stats.{name}.{method}"))
    def evaluate(x: Any, *parameters: Any, **named_parameters: Any) -> Any:
        return getattr(kind(*parameters, **named_parameters), method)(x)


def _define_distribution(name: str, kind: Any) -> None:
    @library.inline(*named(f"stats.{name}"), on_known="compile")
    def freeze(*parameters: Any, **named_parameters: Any) -> Any:
        return kind(*parameters, **named_parameters)

    for method in vars(kind):
        if not method.startswith("_"):
            _define_method(name, kind, method)


_define_distribution("norm", Normal)
_define_distribution("multivariate_normal", MultivariateNormal)
