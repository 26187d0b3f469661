"""`torch.special`, and the functions of the top namespace that are the same."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import bessel, elementary, special
from py2onnx.kernels.matrices import in_float64
from py2onnx.libraries.slopes import evaluated_in_float64, held_constant, with_slope
from py2onnx.libraries.torch.dtypes import floating
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter

Unary = Callable[[Tensor], Tensor]
Slope = Callable[[Tensor, Tensor], Tensor]


def _define(names: str, value: Unary, slope: Slope | None = None) -> None:
    """`slope` takes the argument and the result. Without one, autograd passes no gradient either."""

    @library.define(*native(*names.split()))
    def function(vm: Interpreter, input: Tensor) -> Tensor:
        [x] = floating(input)
        if slope is None or x.dtype.kind == "c":  # which `in_float64` refuses
            return op.Cast(value(in_float64(held_constant(vm, x))), x.dtype)
        return evaluated_in_float64(vm, x, value, slope)


def _over(y: Tensor, x: Tensor, at_zero: float) -> Tensor:
    return op.Where(op.equal(x, 0), at_zero, y / x)


for _names, _value in {
    "erfc special.erfc": special.erfc,
    "erfinv special.erfinv": special.erfinv,
    "digamma special.digamma special.psi": special.digamma,
    "special.erfcx": special.erfcx,
    "special.ndtr": special.ndtr,
    "special.ndtri": special.ndtri,
    "special.log_ndtr": special.log_ndtr,
}.items():
    _define(_names, _value, special.SLOPES[_value])

_i0, _i1, _i0e, _i1e = (functools.partial(kind, n) for kind in (bessel.i, bessel.i_scaled) for n in (0, 1))
_define(
    "lgamma special.gammaln", lambda x: op.Where(op.IsInf(x), np.inf, special.lgamma(x)), special.SLOPES[special.lgamma]
)
_define("expm1 special.expm1", elementary.expm1, lambda x, y: y + 1)
_define("log1p special.log1p", elementary.log1p, lambda x, y: 1 / (1 + x))
_define("exp2 special.exp2", lambda x: op.Pow(2.0, x), lambda x, y: y * math.log(2))
_define("sinc special.sinc", special.sinc, lambda x, y: _over(op.Cos(x * math.pi) - y, x, 0.0))
_define("special.entr", special.entropy_term, lambda x, y: -1 - op.Log(x))
_define("i0 special.i0", _i0, lambda x, y: _i1(x))
_define("special.i1", _i1, lambda x, y: _i0(x) - _over(y, x, 0.5))
_define("special.i0e", _i0e, lambda x, y: _i1e(x) - op.Sign(x) * y)
_define("special.i1e", _i1e, lambda x, y: _i0e(x) - op.Sign(x) * y - _over(y, x, 0.5))
_define("special.spherical_bessel_j0", lambda x: op.Where(op.IsInf(x), 0.0, _over(op.Sin(x), x, 1.0)))
for _order in (0, 1):
    _define(f"special.bessel_j{_order}", functools.partial(bessel.j, _order))
    _define(f"special.bessel_y{_order}", functools.partial(bessel.y, _order))
    _define(f"special.modified_bessel_i{_order}", functools.partial(bessel.i, _order))
    _define(f"special.modified_bessel_k{_order}", functools.partial(bessel.k, _order))
    _define(f"special.scaled_modified_bessel_k{_order}", functools.partial(bessel.k_scaled, _order))


@library.define(*native("logit", "special.logit"))
def logit(vm: Interpreter, input: Tensor, eps: float | None = None) -> Tensor:
    [x] = floating(input)
    x = x if eps is None or eps < 0 else op.Where(x < eps, eps, op.Where(x > 1 - eps, 1 - eps, x))
    return evaluated_in_float64(vm, x, special.logit, lambda p, y: 1 / (p * (1 - p)))


def _define_product(names: str, logarithm: Unary, offset: int) -> None:
    @library.define(*native(*names.split()))
    def product(vm: Interpreter, input: Tensor, other: Tensor) -> Tensor:
        x, y = floating(input, other)
        factor = logarithm(y)
        by_x = (x, lambda: op.Where(op.equal(x, 0) & (y + offset <= 0), 0, factor))
        return with_slope(vm, special.times_logarithm(x, y, factor), by_x, (y, lambda: x / (y + offset)))


_define_product("xlogy special.xlogy", op.Log, 0)
_define_product("special.xlog1py", elementary.log1p, 1)


def _polygamma(vm: Interpreter, n: int, input: Tensor) -> Tensor:
    if n < 0:
        raise Raised(RuntimeError("polygamma(n, x) does not support negative n."))
    order, [x] = op.tensor(n, np.float64), floating(input)
    return evaluated_in_float64(
        vm, x, lambda x: special.polygamma(order, x), lambda x, y: special.polygamma(order + 1, x)
    )


for _target in native("polygamma", "special.polygamma"):
    if not hasattr(_target, "__objclass__"):  # the methods have the tensor first
        library.define(_target)(_polygamma)
    else:

        @library.define(_target)
        def _polygamma_of(vm: Interpreter, input: Tensor, n: int) -> Tensor:
            return _polygamma(vm, n, input)


@library.define(*native("mvlgamma", "special.multigammaln"))
def multigammaln(vm: Interpreter, input: Tensor, p: int) -> Tensor:
    if p < 1:
        raise Raised(RuntimeError("p has to be greater than or equal to 1"))
    [x] = floating(input)
    points = x[..., None] - (np.arange(p) / 2).astype(x.dtype)
    terms = evaluated_in_float64(vm, points, special.lgamma, special.SLOPES[special.lgamma])
    return op.ReduceSum(terms, [-1], 0) + p * (p - 1) * math.log(math.pi) / 4


@library.define(*native("special.zeta"))
def zeta(vm: Interpreter, input: Tensor, other: Tensor) -> Tensor:
    x, q = floating(input, other)
    s = in_float64(held_constant(vm, x))
    return evaluated_in_float64(vm, q, lambda q: special.zeta(s, q), lambda q, y: -s * special.zeta(s + 1, q))


def _define_incomplete_gamma(names: str, upper: bool) -> None:
    @library.define(*native(*names.split()))
    def part(vm: Interpreter, input: Tensor, other: Tensor) -> Tensor:
        shape, x = floating(input, other)
        a = in_float64(held_constant(vm, shape))

        def density(x: Tensor, y: Tensor) -> Tensor:
            return op.Exp((a - 1) * op.Log(x) - x - special.lgamma(a)) * (-1 if upper else 1)

        return evaluated_in_float64(vm, x, lambda x: special.incomplete_gamma(a, x)[upper], density)


_define_incomplete_gamma("igamma special.gammainc", upper=False)
_define_incomplete_gamma("igammac special.gammaincc", upper=True)


def _define_polynomial(name: str, first: Unary, following: Callable[..., Tensor], shifted: bool = False) -> None:
    """`following(x, k, p[k], p[k - 1])` is `p[k + 1]`, and `p[0]` is 1. A negative degree gives 0."""

    @library.define(*native(f"special.{name}"))
    def polynomial(vm: Interpreter, input: Tensor, n: Tensor) -> Tensor:
        given, degree = (held_constant(vm, each) for each in floating(input, n))
        x, degree = op.Expand(in_float64(given), degree.shape), op.Cast(degree, np.int64)
        x = 2 * x - 1 if shifted else x

        def step(trip: Tensor, last: Tensor, before: Tensor) -> Any:
            after = op.Where(trip + 1 < degree, following(x, op.Cast(trip + 1, np.float64), last, before), last)
            return None, [op.Reshape(after, x.shape), last], []

        trips = op.Max(op.ReduceMax(degree, keepdims=0), 1) - 1
        [last, _], _ = op.loop(trips, None, [first(x), op.full(x.shape, 1.0)], step)
        return op.Cast(op.Where(degree > 0, last, op.Cast(op.equal(degree, 0), np.float64)), given.dtype)


_CHEBYSHEV: dict[str, Unary] = {
    "t": op.Identity,
    "u": lambda x: 2 * x,
    "v": lambda x: 2 * x - 1,
    "w": lambda x: 2 * x + 1,
}
for _kind, _first in _CHEBYSHEV.items():
    for _prefix in ("", "shifted_"):
        _define_polynomial(
            f"{_prefix}chebyshev_polynomial_{_kind}", _first, lambda x, k, p, q: 2 * x * p - q, bool(_prefix)
        )
_define_polynomial("hermite_polynomial_h", lambda x: 2 * x, lambda x, k, p, q: 2 * (x * p - k * q))
_define_polynomial("hermite_polynomial_he", op.Identity, lambda x, k, p, q: x * p - k * q)
_define_polynomial("laguerre_polynomial_l", lambda x: 1 - x, lambda x, k, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1))
_define_polynomial("legendre_polynomial_p", op.Identity, lambda x, k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1))
