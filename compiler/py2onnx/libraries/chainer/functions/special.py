"""Special functions, which ONNX lacks: computed in float64 from elementary ones, and given their own derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import chainer.functions as F
import numpy as np

from py2onnx import ops as op
from py2onnx.kernels import special
from py2onnx.kernels.special import ROOT_2, ROOT_PI
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.slopes import held_constant, with_slope
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter


def _evaluate(vm: Interpreter, x: Tensor, value: Callable[[Tensor], Tensor], slope: Callable[..., Tensor]) -> Tensor:
    expect.floats(x)
    wide = held_constant(vm, x).astype(np.float64)
    y = value(wide)
    return with_slope(vm, y.astype(x.dtype), (x, lambda: slope(wide, y).astype(x.dtype)))


def _declare(target: Any, value: Callable[[Tensor], Tensor], slope: Callable[[Tensor, Tensor], Tensor]) -> Any:
    """`slope` takes the argument and the result."""

    @library.define(target)
    def function(vm: Interpreter, x: Tensor) -> Tensor:
        return _evaluate(vm, x, value, slope)

    return function


_declare(F.erfc, special.erfc, lambda x, y: op.Exp(-(x * x)) * (-2 / ROOT_PI))
_declare(F.erfcx, special.erfcx, lambda x, y: 2 * x * y - 2 / ROOT_PI)
_declare(F.erfinv, special.erfinv, lambda x, y: op.Exp(y * y) * (ROOT_PI / 2))
_declare(F.erfcinv, special.erfcinv, lambda x, y: op.Exp(y * y) * (-ROOT_PI / 2))
_declare(F.ndtr, lambda x: special.erfc(x / -ROOT_2) / 2, lambda x, y: op.Exp(x * x / -2) / (ROOT_2 * ROOT_PI))
_declare(F.ndtri, lambda x: special.erfcinv(2 * x) * -ROOT_2, lambda x, y: op.Exp(y * y / 2) * (ROOT_2 * ROOT_PI))
_declare(F.log_ndtr, special.log_ndtr, lambda x, y: ROOT_2 / ROOT_PI / special.erfcx(x / -ROOT_2))
_declare(F.lgamma, special.lgamma, lambda x, y: special.digamma(x))
_declare(F.digamma, special.digamma, lambda x, y: special.zeta(op.tensor(2, np.float64), x))


@library.define(F.polygamma)
def polygamma(vm: Interpreter, n: Tensor, x: Tensor) -> Tensor:
    expect.integers(n)
    order = n.astype(np.float64)
    return _evaluate(vm, x, lambda x: special.polygamma(order, x), lambda x, y: special.polygamma(order + 1, x))


@library.define(F.zeta)
def zeta(vm: Interpreter, x: Tensor, q: Tensor) -> Tensor:
    s = held_constant(vm, x).astype(np.float64)
    return _evaluate(vm, q, lambda q: special.zeta(s, q), lambda q, y: -s * special.zeta(s + 1, q))
