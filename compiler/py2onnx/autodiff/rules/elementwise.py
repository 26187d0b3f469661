"""Rules for the elementwise operators. Where there is a choice they read the output, which the next node needs too."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from py2onnx import ops as op
from py2onnx.autodiff.rules.step import Rule, Step, masked
from py2onnx.ops import Tensor

_Partial = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # of g, both operands and the output


def _binary(left: _Partial, right: _Partial) -> Rule:
    def rule(s: Step, g: Tensor, a: Tensor, b: Tensor) -> list[Any]:
        return [lambda: s.sum_to(left(g, a, b, s.y), a), lambda: s.sum_to(right(g, a, b, s.y), b)]

    return rule


def _choice(first_wins: Callable[[Tensor, Tensor], Tensor]) -> Rule:
    return _binary(lambda g, a, b, y: masked(first_wins(a, b), g), lambda g, a, b, y: masked(~first_wins(a, b), g))


def _where(s: Step, g: Tensor, condition: Tensor, a: Tensor, b: Tensor) -> list[Any]:
    return [None, lambda: s.sum_to(masked(condition, g), a), lambda: s.sum_to(masked(~condition, g), b)]


def _clip(s: Step, g: Tensor, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return masked(op.Equal(x, s.y), g)  # the builder makes `Min` and `Max` of bounds that are not constants


def _prelu(s: Step, g: Tensor, x: Tensor, slope: Tensor) -> list[Any]:
    return [lambda: op.Where(x >= 0, g, g * slope), lambda: s.sum_to(g * op.Min(x, 0.0), slope)]


def _selu(s: Step, g: Tensor, x: Tensor) -> Tensor:
    return g * op.Where(x > 0, s["gamma"], s.y + s["gamma"] * s["alpha"])


RULES: dict[str, Rule] = {
    "Identity": lambda s, g, x: g,
    "Cast": lambda s, g, x: op.Cast(g, x.dtype),
    "Add": lambda s, g, a, b: [lambda: s.sum_to_bias(g, a), lambda: s.sum_to_bias(g, b)],
    "Sub": lambda s, g, a, b: [lambda: s.sum_to_bias(g, a), lambda: -s.sum_to(g, b)],
    "Mul": _binary(lambda g, a, b, y: g * b, lambda g, a, b, y: g * a),
    "Div": _binary(lambda g, a, b, y: g / b, lambda g, a, b, y: -(g / b) * y),
    "Mod": _binary(lambda g, a, b, y: g, lambda g, a, b, y: g * op.Round((y - a) / b)),
    "Pow": _binary(lambda g, a, b, y: g * b * op.Pow(a, b - 1), lambda g, a, b, y: g * y * op.Log(a)),
    "Max": _choice(op.GreaterOrEqual),
    "Min": _choice(op.LessOrEqual),
    "Where": _where,
    "Clip": _clip,
    "Neg": lambda s, g, x: -g,
    "Abs": lambda s, g, x: g * op.Sign(x),
    "Exp": lambda s, g, x: g * s.y,
    "Log": lambda s, g, x: g / x,
    "Sqrt": lambda s, g, x: g / (s.y * 2),
    "Reciprocal": lambda s, g, x: -g * s.y * s.y,
    "Sin": lambda s, g, x: g * op.Cos(x),
    "Cos": lambda s, g, x: -g * op.Sin(x),
    "Tan": lambda s, g, x: g * (1 + s.y * s.y),
    "Asin": lambda s, g, x: g / op.Sqrt(1 - x * x),
    "Acos": lambda s, g, x: -g / op.Sqrt(1 - x * x),
    "Atan": lambda s, g, x: g / (1 + x * x),
    "Sinh": lambda s, g, x: g * op.Cosh(x),
    "Cosh": lambda s, g, x: g * op.Sinh(x),
    "Tanh": lambda s, g, x: g * (1 - s.y * s.y),
    "Asinh": lambda s, g, x: g / op.Sqrt(x * x + 1),
    "Acosh": lambda s, g, x: g / op.Sqrt(x * x - 1),
    "Atanh": lambda s, g, x: g / (1 - x * x),
    "Erf": lambda s, g, x: g * op.Exp(-(x * x)) * (2 / math.sqrt(math.pi)),
    "Sigmoid": lambda s, g, x: g * (s.y * (1 - s.y)),
    "Softplus": lambda s, g, x: g * op.Sigmoid(x),
    "Softsign": lambda s, g, x: g / op.Pow(1 + abs(x), 2),
    "Relu": lambda s, g, x: g * op.Sign(s.y),
    "LeakyRelu": lambda s, g, x: op.Where(x > 0, g, g * s["alpha"]),
    "PRelu": _prelu,
    "Elu": lambda s, g, x: op.Where(x > 0, g, g * (s.y + s["alpha"])),
    "Selu": _selu,
    "HardSigmoid": lambda s, g, x: masked((s.y > 0) & (s.y < 1), g * s["alpha"]),
}
