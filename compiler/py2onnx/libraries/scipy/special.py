"""`scipy.special`. Its ufuncs choose their dtypes as NumPy's do, and compute in float64."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.special

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import bessel, elementary, special
from py2onnx.kernels.elementary import Kernel
from py2onnx.kernels.matrices import in_float64
from py2onnx.libraries import conversions
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.casting import DTypeSpec, convert
from py2onnx.libraries.numpy.defining import refuse
from py2onnx.libraries.numpy.ufuncs import deliver, loop_dtypes
from py2onnx.libraries.scipy.library import library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


def _gamma(x: Tensor) -> Tensor:
    return op.Where(op.equal(x, 0), 1 / x, op.Where(special.is_pole(x), np.nan, special.gamma(x)))


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    """Where one is large, two of the logarithms would cancel, so their difference comes from Stirling's series."""
    small, large, total = op.Min(a, b), op.Max(a, b), a + b
    growth = (
        (large - 0.5) * elementary.log1p(small / large) + small * (op.Log(total) - 1) + (1 / total - 1 / large) / 12
    )
    is_far = (op.Min(large, total) > 1e3) & (large < np.inf)
    result = special.lgamma(small) - op.Where(is_far, growth, special.lgamma(total) - special.lgamma(large))
    # Beside a pole, a whole number that does not pass it leaves a finite limit.
    is_limit = special.is_pole(small) & special.is_pole(total) & (large > 0)
    limit = special.lgamma(1 - total) + special.lgamma(large) - special.lgamma(1 - small)
    return op.Where(is_limit, limit, op.Where(special.is_pole(a) | special.is_pole(b), np.inf, result))


def _beta(a: Tensor, b: Tensor) -> Tensor:
    sign_a, sign_b, sign_sum = (op.Where((x < 0) & op.equal(op.Floor(x) % 2, 1), -1.0, 1.0) for x in (a, b, a + b))
    other = op.Where(special.is_pole(a), b, a)
    at_pole = op.Where(special.is_pole(a + b) & op.equal(other % 2, 1), -1.0, 1.0)
    return op.Exp(_log_beta(a, b)) * op.Where(
        special.is_pole(a) | special.is_pole(b), at_pole, sign_a * sign_b * sign_sum
    )


def _relative_entropy(x: Tensor, y: Tensor) -> Tensor:
    regular = op.Where((x > 0) & (y > 0), x * op.Log(x / y), op.Where(op.equal(x, 0) & (y >= 0), 0.0, np.inf))
    return op.Where(op.IsNaN(x) | op.IsNaN(y), np.nan, regular)


def _kl_div(x: Tensor, y: Tensor) -> Tensor:
    term = _relative_entropy(x, y)
    return op.Where((x >= 0) & (y >= 0), term - x + y, term)


def _huber(delta: Tensor, r: Tensor) -> Tensor:
    return op.Where(delta < 0, np.inf, op.Where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2)))


def _box_cox(logarithm: Tensor, power: Tensor) -> Tensor:
    return op.Where(abs(power) < 1e-19, logarithm, elementary.expm1(power * logarithm) / power)


def _exprel(x: Tensor) -> Tensor:
    return op.Where(op.equal(x, 0), 1.0, op.Where(x > 717, np.inf, elementary.expm1(x) / x))


_UFUNCS: Mapping[str, Kernel] = {
    **{name: getattr(special, name) for name in "erfc erfcx erfinv erfcinv ndtr ndtri log_ndtr digamma logit".split()},
    **{name: getattr(elementary, name) for name in ("expm1", "log1p", "cbrt")},
    **{f"{kind}{n}": functools.partial(getattr(bessel, kind), n) for kind in "ijky" for n in (0, 1)},
    **{f"{kind}{n}e": functools.partial(getattr(bessel, f"{kind}_scaled"), n) for kind in "ik" for n in (0, 1)},
    "beta": _beta,
    "betaln": _log_beta,
    "boxcox": lambda x, power: _box_cox(op.Log(x), power),
    "boxcox1p": lambda x, power: _box_cox(elementary.log1p(x), power),
    "entr": special.entropy_term,
    "erf": op.Erf,
    "exp10": lambda x: op.Pow(10.0, x),
    "exp2": lambda x: op.Pow(2.0, x),
    "expit": lambda x: 1 / (1 + op.Exp(-x)),
    "exprel": _exprel,
    "gamma": _gamma,
    "gammainc": lambda a, x: special.incomplete_gamma(a, x)[0],
    "gammaincc": lambda a, x: special.incomplete_gamma(a, x)[1],
    "gammaln": special.lgamma,
    "huber": _huber,
    "kl_div": _kl_div,
    "log_expit": lambda x: op.Min(x, 0.0) - elementary.log1p(op.Exp(-abs(x))),
    "loggamma": lambda x: op.Where(x < 0, np.nan, special.lgamma(x)),
    "rel_entr": _relative_entropy,
    "xlog1py": lambda x, y: special.times_logarithm(x, y, elementary.log1p(y)),
    "xlogy": lambda x, y: special.times_logarithm(x, y, op.Log(y)),
}


def _define(ufunc: np.ufunc, kernel: Kernel) -> None:
    @library.define(ufunc)
    def call(
        vm: Interpreter, *args: PyValue, out: PyValue = None, where: Tensor | None = None, dtype: DTypeSpec = None
    ) -> PyValue:
        if not ufunc.nin <= len(args) <= ufunc.nargs:
            raise Raised(TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands but {len(args)} were given"))
        out = args[-1] if len(args) > ufunc.nin else out[0] if isinstance(out, tuple) else out
        operands = [conversions.to_tensor(vm, x) for x in args[: ufunc.nin]]
        dtypes = loop_dtypes(ufunc, operands, dtype)
        result = kernel(*(in_float64(convert(x, each)) for x, each in zip(operands, dtypes)))
        made = deliver(vm, op.Cast(result, dtypes[-1]), out, where)
        return memory.inheriting(vm, made, *args) if out is None and result.ndim else made


for _name, _kernel in _UFUNCS.items():
    _define(getattr(scipy.special, _name), _kernel)


@library.define(scipy.special.polygamma, wrap=lambda vm, data: vm.new_array(data))
def _polygamma(n: Tensor, x: Tensor) -> Tensor:
    return special.polygamma(in_float64(n), in_float64(x))


@library.inline(scipy.special.softmax)
def _softmax(x: Any, axis: Any = None) -> Any:
    powers = np.exp(x - np.max(x, axis=axis, keepdims=True))
    return powers / np.sum(powers, axis=axis, keepdims=True)


def _finite_peak(x: Any, axis: Any) -> Any:
    peak = np.max(x, axis=axis, keepdims=True, initial=-np.inf)
    return np.where(np.isfinite(peak), peak, 0)


def as_floats(x: Any) -> Any:
    x = np.asarray(x)
    if x.dtype.kind == "c":
        refuse("this function of SciPy's is not supported on complex numbers")
    return x if x.dtype.kind == "f" else x.astype(np.float64)


@library.inline(scipy.special.log_softmax)
def _log_softmax(x: Any, axis: Any = None) -> Any:
    x = as_floats(x)
    shifted = x - _finite_peak(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


@library.inline(scipy.special.logsumexp)
def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    a = np.atleast_1d(as_floats(a))
    if b is not None:
        b = b if isinstance(b, (int, float)) else np.asarray(b)
        a = np.where(b == 0, -np.inf, a + np.zeros_like(a * b))
    peak = _finite_peak(a, axis)
    powers = np.exp(a - peak)
    total = np.sum(powers if b is None else powers * b, axis=axis, keepdims=True)
    result, sign = np.log(abs(total) if return_sign else total) + peak, np.sign(total)
    if not keepdims:
        result, sign = np.sum(result, axis=axis), np.sum(sign, axis=axis)
    return (result, sign) if return_sign else result


@library.inline(scipy.special.softplus)
def _softplus(x: Any) -> Any:
    return np.logaddexp(0, x)


@library.inline(scipy.special.multigammaln)
def _multigammaln(a: Any, d: Any) -> Any:
    if np.any(np.asarray(a) <= (d - 1) / 2):
        raise ValueError("condition a > 0.5 * (d-1) not met")
    terms = scipy.special.gammaln(np.asarray(a)[..., None] - (np.arange(d) / 2).astype(as_floats(a).dtype))
    return terms.sum(axis=-1) + d * (d - 1) / 4 * np.log(math.pi)


@library.inline(scipy.special.factorial)
def _factorial(n: Any, exact: bool = False) -> Any:
    if exact:
        refuse("`scipy.special.factorial` with `exact=True` needs a number that is known at compile time")
    n = np.asarray(n, np.float64)
    return np.where(n < 0, 0.0, scipy.special.gamma(n + 1))[()]


@library.inline(scipy.special.comb)
def _comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Any:
    if exact or repetition or np.result_type(np.asarray(N), np.asarray(k)) not in (np.int32, np.int64):
        refuse("`scipy.special.comb` is supported on integers, without `exact` and `repetition`")
    N, k = np.asarray(N, np.float64), np.asarray(k, np.float64)
    logarithm = scipy.special.gammaln(N + 1) - scipy.special.gammaln(k + 1) - scipy.special.gammaln(N - k + 1)
    return np.where((0 <= k) & (k <= N), np.round(np.exp(logarithm)), 0.0)[()]
