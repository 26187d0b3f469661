"""Special functions, which ONNX lacks: computed in float64 from elementary ones, and given their own derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import chainer.functions as F
import numpy as np

from py2onnx.kernels import special
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.slopes import evaluated_in_float64, held_constant
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter


def _evaluate(vm: Interpreter, x: Tensor, value: Callable[[Tensor], Tensor], slope: Callable[..., Tensor]) -> Tensor:
    expect.floats(x)
    return evaluated_in_float64(vm, x, value, slope)


def _declare(target: Any, value: Callable[[Tensor], Tensor]) -> None:
    @library.define(target)
    def function(vm: Interpreter, x: Tensor) -> Tensor:
        return _evaluate(vm, x, value, special.SLOPES[value])


for _name in "erfc erfcx erfinv erfcinv ndtr ndtri log_ndtr lgamma digamma".split():
    _declare(getattr(F, _name), getattr(special, _name))


@library.define(F.polygamma)
def polygamma(vm: Interpreter, n: Tensor, x: Tensor) -> Tensor:
    expect.integers(n)
    order = n.astype(np.float64)
    return _evaluate(vm, x, lambda x: special.polygamma(order, x), lambda x, y: special.polygamma(order + 1, x))


@library.define(F.zeta)
def zeta(vm: Interpreter, x: Tensor, q: Tensor) -> Tensor:
    s = held_constant(vm, x).astype(np.float64)
    return _evaluate(vm, q, lambda q: special.zeta(s, q), lambda q, y: -s * special.zeta(s + 1, q))
