"""Draws from named distributions."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels import axes, draws
from py2onnx.kernels.elementary import expm1, is_finite
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.casting import DTypeSpec, to_dtype
from py2onnx.libraries.numpy.random.generators import broadcast, drawing, methods, require, result
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_Sampler = Callable[..., Tensor]
_ZERO: Any = 0.0  # defaults, which a sampler receives as Tensors like any other argument
_ONE: Any = 1.0
_MOST_EVENTS = 9e18  # that int64 can count


def _distribution(name: str, **conditions: str) -> Callable[[_Sampler], _Sampler]:
    """Define a method that takes the parameters of the sampler and then `size`. They arrive in float64, broadcast."""

    def decorate(sampler: _Sampler) -> _Sampler:
        own = list(inspect.signature(sampler).parameters.values())
        signature = inspect.Signature([*own, inspect.Parameter("size", own[0].kind, default=None)])

        @drawing.define(*methods(name))
        def draw(vm: Interpreter, self: object, *args: PyValue, **kwargs: PyValue) -> PyValue:
            try:
                bound = signature.bind(*args, **kwargs)
            except TypeError as error:
                raise Raised(TypeError(f"{name}(): {error}")) from None
            bound.apply_defaults()
            given = bound.arguments.pop("size")
            size = None if given is None else conversions.to_sizes(vm, given)
            parameters = {key: op.Cast(conversions.to_tensor(vm, x), np.float64) for key, x in bound.arguments.items()}
            for key, condition in conditions.items():
                holds, problem = _CONDITIONS[condition]
                require(holds(parameters[key]), problem.format(key))
            return result(vm, sampler(*broadcast(size, *parameters.values())[1]), size)

        return sampler

    return decorate


# NumPy lets NaN pass the first two.
_CONDITIONS: dict[str, tuple[_Sampler, str]] = {
    "not negative": (lambda x: ~(x < 0), "{} < 0"),
    "positive": (lambda x: ~(x <= 0), "{} <= 0"),
    "probability": (lambda x: (x >= 0) & (x <= 1), "{0} < 0, {0} > 1 or {0} is NaN"),
    "chance": (lambda x: (x > 0) & (x <= 1), "{0} <= 0, {0} > 1 or {0} is NaN"),
    "rate": (lambda x: (x >= 0) & (x < _MOST_EVENTS), "{0} < 0, {0} is NaN or {0} is too large"),
}


@_distribution("uniform")
def _uniform(low: Tensor = _ZERO, high: Tensor = _ONE) -> Tensor:
    op.check(axes.every(is_finite(high - low)), OverflowError, "Range exceeds valid bounds")
    return low + (high - low) * draws.uniform(low.shape)


@_distribution("normal", scale="not negative")
def _normal(loc: Tensor = _ZERO, scale: Tensor = _ONE) -> Tensor:
    return loc + scale * draws.normal(loc.shape)


@_distribution("lognormal", sigma="not negative")
def _lognormal(mean: Tensor = _ZERO, sigma: Tensor = _ONE) -> Tensor:
    return op.Exp(_normal(mean, sigma))


@_distribution("exponential", scale="not negative")
def _exponential(scale: Tensor = _ONE) -> Tensor:
    return scale * draws.exponential(scale.shape)


@_distribution("gumbel", scale="not negative")
def _gumbel(loc: Tensor = _ZERO, scale: Tensor = _ONE) -> Tensor:
    return loc + scale * draws.gumbel(loc.shape)


@_distribution("laplace", scale="not negative")
def _laplace(loc: Tensor = _ZERO, scale: Tensor = _ONE) -> Tensor:
    return loc + scale * (draws.exponential(loc.shape) - draws.exponential(loc.shape))


@_distribution("logistic", scale="not negative")
def _logistic(loc: Tensor = _ZERO, scale: Tensor = _ONE) -> Tensor:
    fraction = draws.open_uniform(loc.shape)
    return loc + scale * op.Log(fraction / (1.0 - fraction))


@_distribution("rayleigh", scale="not negative")
def _rayleigh(scale: Tensor = _ONE) -> Tensor:
    return scale * op.Sqrt(2.0 * draws.exponential(scale.shape))


@_distribution("weibull", a="not negative")
def _weibull(a: Tensor) -> Tensor:
    return op.Where(op.equal(a, 0), 0.0, op.Pow(draws.exponential(a.shape), 1.0 / a))


@_distribution("pareto", a="positive")
def _pareto(a: Tensor) -> Tensor:
    return expm1(draws.exponential(a.shape) / a)


@_distribution("power", a="positive")
def _power(a: Tensor) -> Tensor:
    return op.Pow(draws.uniform(a.shape), 1.0 / a)


@_distribution("triangular")
def _triangular(left: Tensor, mode: Tensor, right: Tensor) -> Tensor:
    require(~((left > mode) | (mode > right) | op.equal(left, right)), "left > mode, mode > right or left == right")
    fraction, width = draws.uniform(left.shape), right - left
    rising = left + op.Sqrt(fraction * width * (mode - left))
    return op.Where(fraction * width <= mode - left, rising, right - op.Sqrt((1.0 - fraction) * width * (right - mode)))


@_distribution("wald", mean="positive", scale="positive")
def _wald(mean: Tensor, scale: Tensor) -> Tensor:
    standard = draws.normal(mean.shape)
    spread = mean * standard * standard / (2.0 * scale)
    root = mean / (1.0 + spread + op.Sqrt(spread * (spread + 2.0)))
    return op.Where(draws.uniform(mean.shape) * (mean + root) <= mean, root, mean * mean / root)


@_distribution("gamma", shape="not negative", scale="not negative")
def _gamma(shape: Tensor, scale: Tensor = _ONE) -> Tensor:
    return scale * draws.gamma(shape)


@_distribution("beta", a="positive", b="positive")
def _beta(a: Tensor, b: Tensor) -> Tensor:
    return draws.beta(a, b)


@_distribution("chisquare", df="positive")
def _chisquare(df: Tensor) -> Tensor:
    return 2.0 * draws.gamma(df / 2.0)


@_distribution("noncentral_chisquare", df="positive", nonc="rate")
def _noncentral_chisquare(df: Tensor, nonc: Tensor) -> Tensor:
    return _chisquare(df + 2.0 * draws.poisson(nonc / 2.0))


@_distribution("f", dfnum="positive", dfden="positive")
def _f(dfnum: Tensor, dfden: Tensor) -> Tensor:
    return (_chisquare(dfnum) * dfden) / (_chisquare(dfden) * dfnum)


@_distribution("noncentral_f", dfnum="positive", dfden="positive", nonc="rate")
def _noncentral_f(dfnum: Tensor, dfden: Tensor, nonc: Tensor) -> Tensor:
    return (_noncentral_chisquare(dfnum, nonc) * dfden) / (_chisquare(dfden) * dfnum)


@_distribution("standard_t", df="positive")
def _standard_t(df: Tensor) -> Tensor:
    return draws.normal(df.shape) * op.Sqrt(df / _chisquare(df))


@_distribution("vonmises", kappa="not negative")
def _vonmises(mu: Tensor, kappa: Tensor) -> Tensor:
    return op.remainder(mu + draws.von_mises(kappa) + math.pi, math.tau) - math.pi


@_distribution("binomial", n="rate", p="probability")
def _binomial(n: Tensor, p: Tensor) -> Tensor:
    return draws.binomial(op.Cast(n, np.int64), p)


@_distribution("poisson", lam="rate")
def _poisson(lam: Tensor = _ONE) -> Tensor:
    return draws.poisson(lam)


@_distribution("geometric", p="chance")
def _geometric(p: Tensor) -> Tensor:
    return op.Cast(op.Min(draws.geometric(p), _MOST_EVENTS), np.int64)


@_distribution("negative_binomial", n="positive", p="chance")
def _negative_binomial(n: Tensor, p: Tensor) -> Tensor:
    rate = draws.gamma(n) * (1.0 - p) / p
    require(rate < _MOST_EVENTS, "n too large or p too small")
    return draws.poisson(rate)


@drawing.define(*methods("hypergeometric", "multivariate_hypergeometric", "logseries", "zipf", "tomaxint"))
def _only_seeded(self: object, *args: object, **kwargs: object) -> None:
    raise Refusal("draws from this distribution are not supported", "draw the numbers outside, and pass them in")


# Those with other arguments


def _floats(vm: Interpreter, draw: _Sampler, size: Sizes | None, dtype: DTypeSpec, out: PyValue) -> PyValue:
    if to_dtype(dtype) not in (np.float32, np.float64):
        raise Raised(TypeError(f"Unsupported dtype {to_dtype(dtype)!r}"))
    target = None if out is None else memory.destination(vm, out)
    shape = broadcast(size)[0] if target is None else vm.data(target).shape
    data = op.Cast(draw(shape, to_dtype(dtype)), to_dtype(dtype))
    if target is None:
        return result(vm, op.Cast(data, np.float64) if size is None and not data.ndim else data, size)
    op.check(vm.data(target).dtype == data.dtype, TypeError, "Supplied output array has the wrong type")
    memory.store(vm, target, data)
    return target


def _define_standard(draw: _Sampler, *names: str) -> None:
    @drawing.define(*methods(*names))
    def standard(
        vm: Interpreter, self: object, size: Sizes | None = None, dtype: DTypeSpec = None, out: PyValue = None
    ) -> PyValue:
        return _floats(vm, draw, size, dtype, out)


def _define_spread(draw: _Sampler, name: str) -> None:
    @drawing.define(*methods(name))
    def spread(vm: Interpreter, self: object, *size: Index) -> PyValue:
        return _floats(vm, draw, size or None, None, None)


_define_standard(draws.uniform, "random", "random_sample")
_define_standard(draws.normal, "standard_normal")
_define_standard(lambda shape, _: draws.cauchy(shape), "standard_cauchy")
_define_spread(draws.uniform, "rand")
_define_spread(draws.normal, "randn")


@drawing.define(*methods("standard_exponential"))
def _standard_exponential(
    vm: Interpreter,
    self: object,
    size: Sizes | None = None,
    dtype: DTypeSpec = None,
    method: str = "zig",
    out: PyValue = None,
) -> PyValue:
    return _floats(vm, lambda shape, _: draws.exponential(shape), size, dtype, out)


@drawing.define(*methods("standard_gamma"))
def _standard_gamma(
    vm: Interpreter, self: object, shape: Tensor, size: Sizes | None = None, dtype: DTypeSpec = None
) -> PyValue:
    require(~(shape < 0), "shape < 0")
    [alpha] = broadcast(size, op.Cast(shape, np.float64))[1]
    return _floats(vm, lambda *_: draws.gamma(alpha), size, dtype, None)


def _between(low: Tensor, high: Tensor | None, size: Sizes | None, dtype: DTypeSpec, endpoint: bool) -> Tensor:
    kind = to_dtype(dtype, np.int64)
    if kind.kind not in "biu":
        raise Raised(TypeError(f"Unsupported dtype {kind!r} for integers"))
    first, end = (op.Cast(x, np.int64) for x in ((0, low) if high is None else (low, high)))
    shape = broadcast(size, first, end)[0]
    smallest, largest = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, min(np.iinfo(kind).max, op.INT64_MAX))
    last, is_empty = end if endpoint else end - 1, op.equal(math.prod(shape), 0)
    require((first <= last) | is_empty, "low >= high")
    require(((first >= smallest) & (last <= largest)) | is_empty, f"low or high is out of bounds for {kind}")
    return op.Cast(draws.integers(shape, first, last), kind)


@drawing.define(*methods("integers"))
def _integers(
    vm: Interpreter,
    self: object,
    low: Tensor,
    high: Tensor | None = None,
    size: Sizes | None = None,
    dtype: DTypeSpec = np.int64,
    endpoint: bool = False,
) -> PyValue:
    data = _between(low, high, size, dtype, endpoint)
    if size is not None or data.ndim:
        return vm.new_array(data)
    return Tensor(data.value, weak=dtype in (int, bool))


@drawing.define(*methods("randint"))
def _randint(
    vm: Interpreter, self: object, low: Tensor, high: Tensor | None = None, size: Sizes | None = None, dtype: Any = int
) -> PyValue:
    return _integers(vm, self, low, high, size, dtype)


@drawing.inline(*methods("random_integers"))
def _random_integers(self: Any, low: Any, high: Any = None, size: Any = None) -> Any:
    return self.randint(1, low + 1, size, "l") if high is None else self.randint(low, high + 1, size, "l")


# Vectors


@drawing.define(*methods("dirichlet"))
def _dirichlet(vm: Interpreter, self: PyValue, alpha: Tensor, size: Sizes | None = None) -> Tensor:
    require(alpha.ndim == 1, "alpha must be 1-dimensional")
    require(~(alpha < 0) if vm.type_of(self) is np.random.Generator else ~(alpha <= 0), "alpha <= 0")
    return draws.dirichlet(*broadcast((*(size or ()), *alpha.shape), op.Cast(alpha, np.float64))[1])


@drawing.define(*methods("multinomial"))
def _multinomial(self: object, n: Tensor, pvals: Tensor, size: Sizes | None = None) -> Tensor:
    require(pvals.ndim > 0, "pvals must have at least 1 dimension")
    require(n >= 0, "n < 0")
    pvals = op.Cast(pvals, np.float64)
    require((pvals >= 0) & (pvals <= 1), "pvals < 0, pvals > 1 or pvals contains NaNs")
    others = op.ReduceSum(pvals[..., :-1], [-1], 0)
    require(others <= 1.0 + 1e-12, "sum(pvals[:-1]) > 1.0")
    weights = op.Concat([pvals[..., :-1], op.Max(1.0 - others, 0.0)[..., None]], -1)  # the last takes what is left
    shape, [trials, _] = broadcast(size, op.Cast(n, np.int64), others)
    return draws.multinomial(trials, axes.fit(weights, [*shape, pvals.size_of(-1)]))


@drawing.inline(*methods("multivariate_normal"))
def _multivariate_normal(
    self: Any, mean: Any, cov: Any, size: Any = None, check_valid: str = "warn", tol: float = 1e-8, method: str = "svd"
) -> Any:
    mean, cov = np.asarray(mean), np.asarray(cov, np.float64)
    if mean.ndim != 1 or cov.ndim != 2 or cov.shape != (len(mean), len(mean)):
        raise ValueError("mean must be 1 dimensional, and cov a square matrix of the same length")
    if method == "cholesky":
        factor = np.linalg.cholesky(cov).T
    else:
        _, variances, directions = np.linalg.svd(cov)
        factor = np.sqrt(variances)[:, None] * directions
        if check_valid == "raise" and not np.allclose(factor.T @ factor, cov, rtol=tol, atol=tol):
            raise ValueError("covariance is not symmetric positive-semidefinite.")
    leading = () if size is None else (size,) if isinstance(size, (int, np.integer)) else size
    return mean + self.standard_normal((*leading, len(mean))) @ factor
