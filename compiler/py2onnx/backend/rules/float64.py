"""Functions without a sound float64 kernel, spelled out to full precision in those that have one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.exposure import Exposure
from py2onnx.backend.rules import float64_layers as layers
from py2onnx.backend.rules.call import Call, Rule, by_definition
from py2onnx.ops import Tensor

_HUGE = 1e8  # from here on, x * x + 1 is x * x
_NEAR_A_ZERO = 1e-6  # further off, the kernels of `Sin` and `Cos` are good to ten digits
_ERF_POINTS = 24
_ODD = frozenset({"Asin", "Asinh", "Atan", "Atanh", "Erf"})
_PI_IN_PARTS = (3.1415926534682512, 1.2154201012607932e-10, 4.044532497591901e-21)  # the first two have 33 bits each


def spell_out(call: Call) -> Tensor | Sequence[Tensor] | None:
    if (call.name not in _FUNCTIONS and call.name not in _LAYERS) or call.dtype != np.float64:
        return None
    return _LAYERS.get(call.name, spelled_out)(call)


def spelled_out(call: Call) -> Tensor:
    y = _FUNCTIONS[call.name](*map(call.__getitem__, range(len(call.inputs))), **call.attributes)
    if call.name in _ODD and Exposure.ZERO_SIGN in call.exposure:
        return op.Where(op.Equal(call[0], 0), call[0], y)
    return y


def _sine(name: str, x: Tensor) -> Tensor:
    """`Sin` or `Cos` to full relative precision: the kernels give 0 for sin(pi), so measure from the nearest zero."""
    offset, is_moderate = 0.5 if name == "Cos" else 0.0, (abs(x) < 1e6) & (abs(x) > 1)
    turns = op.Where(is_moderate, op.Round(x / math.pi + offset), 0.0)
    rest = x
    for part in _PI_IN_PARTS:
        rest = rest - (turns - offset) * part
    near = Call("Sin", [rest.value], [x.value.type], {}).native()[0] * (1 - 4 * abs(turns / 2 - op.Round(turns / 2)))
    return near if name == "Sin" else op.Where(is_moderate, near, Call(name, [x.value], [x.value.type], {}).native()[0])


def _sine_where_magnified(call: Call) -> Tensor | None:
    if Exposure.DIGITS not in call.exposure:
        return None
    x, [y] = call[0], call.native()
    clearance = op.ReduceMin(op.Max(abs(y), 1 - abs(x)), keepdims=0)  # from the zeros, but for that of `sin(0)`
    return op.tensor(op.cond(clearance > _NEAR_A_ZERO, lambda: y, lambda: _sine(call.name, x)))


def _log1p(x: Tensor) -> Tensor:
    """The second term makes up for what `1 + x` rounds away."""
    total = x + 1
    correction = (x - (total - 1)) / total
    return op.Log(total) + op.Where(op.IsNaN(correction), 0.0, correction)


def _expm1(x: Tensor) -> Tensor:
    """For x <= 0."""
    return op.Tanh(x / 2) * (op.Exp(x) + 1)


def _cosh(x: Tensor) -> Tensor:
    root = op.Exp(abs(x) / 2)  # exp(x) itself overflows a little before cosh(x)
    return root * (root / 2) + 0.5 / (root * root)


def _atan(x: Tensor) -> Tensor:
    """The float32 answer, plus the tangent of what it misses by."""
    x = op.Clip(x, -1e300, 1e300)
    guess = op.Atan(x.astype(np.float32)).astype(np.float64)
    [sine], [cosine] = (Call(name, [guess.value], [x.value.type], {}).native() for name in ("Sin", "Cos"))
    return guess + (x * cosine - sine) / (cosine + x * sine)


def _asinh(x: Tensor) -> Tensor:
    size = abs(x)
    moderate = _log1p(size + x * x / (1 + op.Sqrt(1 + x * x)))
    return op.Sign(x) * op.Where(size > _HUGE, op.Log(size) + math.log(2), moderate)


def _acosh(x: Tensor) -> Tensor:
    return op.Where(x > _HUGE, op.Log(x) + math.log(2), _log1p(x - 1 + op.Sqrt(x - 1) * op.Sqrt(x + 1)))


def _erf(x: Tensor) -> Tensor:
    """Gauss-Legendre quadrature of the defining integral. Beyond 6 the function is 1."""
    points, weights = (half[_ERF_POINTS:] for half in np.polynomial.legendre.leggauss(2 * _ERF_POINTS))
    bounded = op.Clip(x, -6.0, 6.0)
    samples = op.Exp(op.Unsqueeze(bounded * bounded, [-1]) * -(points**2))
    integral = bounded * op.ReduceSum(samples * (weights * 2 / math.sqrt(math.pi)), [-1], keepdims=0)
    return op.Where(abs(x) >= 6, op.Sign(x), op.Clip(integral, -1.0, 1.0))


def _det(x: Tensor) -> Tensor:
    """Gaussian elimination with partial pivoting, on the whole batch at once."""
    rows = op.arange(x.size_of(-1))[:, None]

    def eliminate(k: Tensor, matrix: Tensor, det: Tensor) -> tuple[None, list[Tensor], list[Tensor]]:
        column = op.Unsqueeze(op.Gather(matrix, k, -1), [-1])
        best = op.ArgMax(op.Where(rows >= k, abs(column), -1.0), -2)
        order = op.Where(op.equal(rows, k), best, op.Where(op.equal(rows, best), k, rows))
        matrix = op.GatherElements(matrix, op.Expand(order, op.Shape(matrix)), -2)
        column, row = op.Unsqueeze(op.Gather(matrix, k, -1), [-1]), op.Unsqueeze(op.Gather(matrix, k, -2), [-2])
        pivot = op.Unsqueeze(op.Gather(row, k, -1), [-1])
        factors = op.Where((rows > k) & op.not_equal(pivot, 0), column / pivot, 0.0)
        signed = op.Where(op.equal(best, k), pivot, -pivot)
        return None, [matrix - factors * row, det * op.Squeeze(signed, [-2, -1])], []

    [_, det], _ = op.loop(x.size_of(-1), None, [x, op.full(x.shape[:-2], 1, x.dtype)], eliminate)
    return op.tensor(det)


def _elu(x: Tensor, alpha: float) -> Tensor:
    return op.Where(x < 0, alpha * _expm1(x), x)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """The kernel keeps a NaN from the rest of its row."""
    shifted = x - op.ReduceMax(x, [axis])
    return shifted - op.Log(op.ReduceSum(op.Exp(shifted), [axis]))


_LAYERS: dict[str, Rule] = {
    "AveragePool": layers.average_pool,
    "BatchNormalization": layers.batch_normalization,
    "Conv": layers.conv,
    "ConvTranspose": layers.conv_transpose,
    "Gemm": layers.gemm,
    "LayerNormalization": by_definition,
    "Resize": layers.resize,
    **dict.fromkeys(("Cos", "Sin"), _sine_where_magnified),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), by_definition),
}
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "Tan": lambda x: _sine("Sin", x) / _sine("Cos", x),
    "Cosh": _cosh,
    "Sinh": lambda x: op.Tanh(x) * _cosh(x),
    "Atan": _atan,
    "Asin": lambda x: _atan(x / op.Sqrt((1 - x) * (1 + x))),
    "Acos": lambda x: 2 * _atan(op.Sqrt((1 - x) / (1 + x))),
    "Asinh": _asinh,
    "Acosh": _acosh,
    "Atanh": lambda x: (_log1p(x) - _log1p(-x)) / 2,
    "Erf": _erf,
    "Det": _det,
    "LogSoftmax": _log_softmax,
    "Softplus": lambda x: op.Max(x, 0) + _log1p(op.Exp(-abs(x))),
    "Softsign": lambda x: x / (1 + abs(x)),
    "LeakyRelu": lambda x, alpha: op.Where(x < 0, x * alpha, x),
    "PRelu": lambda x, slope: op.Where(x < 0, x * slope, x),
    "Elu": _elu,
    "Selu": lambda x, alpha, gamma: gamma * _elu(x, alpha),
    "HardSigmoid": lambda x, alpha, beta: op.Clip(x * alpha + beta, 0.0, 1.0),
    "GlobalAveragePool": lambda x: op.ReduceMean(x, range(2, x.ndim)),
}
