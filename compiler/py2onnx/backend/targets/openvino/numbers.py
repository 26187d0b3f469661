"""Rules for arithmetic: NaN, infinities and exact integers."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.exposure import Exposure
from py2onnx.backend.rules import float64, float64_layers
from py2onnx.backend.rules.call import Call, Rule, by_definition, constant_ints, is_positive, stored_array
from py2onnx.backend.rules.recurrent import unfused, without_lengths
from py2onnx.backend.targets.openvino.common import hidden, on_floats, usual, zero_or_failure
from py2onnx.backend.targets.openvino.regions import as_output
from py2onnx.errors import Refusal
from py2onnx.ir import TensorType
from py2onnx.ops import Tensor

_BLOCK = 1024  # terms


def _turned_round(name: str) -> Rule:
    """`NaN > x` is true, and `x < NaN` is not."""
    return on_floats(lambda call: replace(call, name=name).on(call[1], call[0]).lowered()[0])


def _keeping_nan(call: Call) -> Tensor:
    """These operators turn NaN into a number."""
    result = usual(call)
    for x in filter(None, call.inputs):
        if x.const is None or np.isnan(x.const).any():
            result = op.Where(op.IsNaN(x), x, result)
    return result


def _clip(call: Call) -> Tensor:
    """It loses NaN, and takes a bound beyond float32 for none."""
    x, low, high = call[0], call.get(1), call.get(2)
    x = x if low is None else op.Where(x < low, low, x)
    return x if high is None else op.Where(x > high, high, x)


def _is_inf(call: Call) -> Tensor:
    """Fused with the operator before it, it finds nothing."""
    ends = {"detect_negative": -math.inf, "detect_positive": math.inf}
    found = [op.Equal(call[0], end) for key, end in ends.items() if call.attributes.get(key, 1)]
    return op.Or(found[0], found[-1])


def _cast(call: Call) -> Tensor | None:
    """A cast to bool reads the first output of its operand's node, whichever it should. One to fewer bits may clip."""
    x, wanted = call[0], call.types[0].dtype
    if wanted == np.bool_ and x.dtype != np.bool_:
        return op.Not(op.Equal(x, 0))
    if wanted.kind not in "iu" or wanted.itemsize > 2 or x.dtype.kind == "f" or np.can_cast(x.dtype, wanted):
        return None
    least = int(np.iinfo(wanted).min)
    return usual(call.on(((op.Cast(x, np.int64) - least) & (256**wanted.itemsize - 1)) + least))


def _wrapping(call: Call) -> Tensor | None:
    """Integers of 8 and 16 bits stop at their limits."""
    if call.dtype.kind not in "iu" or call.dtype.itemsize > 2:
        return None
    wide = call.on(*(op.Cast(x, np.int32) for x in call.inputs if x)).giving(np.dtype(np.int32))
    return op.Cast(wide.lowered()[0], call.dtype)


def _div(call: Call) -> Tensor | None:
    """Integers are divided in float32. A second division takes what the first has left, which is then off by 1."""
    if call.dtype.kind == "f":
        return _refined_quotient(call) if Exposure.DIGITS in call.exposure and call.dtype.itemsize > 2 else None
    if call.dtype.kind != "i" or call.dtype.itemsize < 4:
        return _wrapping(call)
    a, b = call[0], call[1]
    quotient = usual(call)
    quotient = quotient + usual(call.on(a - quotient * b, b))
    rest, step = (a - quotient * b) * _sign(a), _sign(a) * _sign(b)
    return quotient + step * (op.Cast(rest >= abs(b), a.dtype) - op.Cast(rest < 0, a.dtype))


def _refined_quotient(call: Call) -> Tensor:
    """It multiplies by the reciprocal, so a quotient that is exact may come out on the wrong side of a rounding."""
    quotient = usual(call)
    error = usual(call.on(call[0] - quotient * call[1], call[1]))
    return op.Where(abs(error) < abs(quotient), quotient + error, quotient)


def _sign(x: Tensor) -> Tensor:
    return op.Cast(x > 0, x.dtype) - op.Cast(x < 0, x.dtype)


def _mod(call: Call) -> Tensor | None:
    """A remainder of floats is `a - trunc(a / b) * b`, which is NaN for an infinite `b`, and never -0.0."""
    if call.dtype.kind == "f" and call.attributes["fmod"]:
        rest = op.Where(abs(call[0]) < abs(call[1]), call[0], usual(call))
        return op.Where(op.Equal(rest, 0), call[0] * 0.0, rest) if Exposure.ZERO_SIGN in call.exposure else rest
    if call.dtype.kind != "i" or call.dtype.itemsize < 4:
        return _wrapping(call)
    a, b = call[0], call[1]
    rest = op.Where(op.Equal(b, 0), 0, a - op.Div(a, b) * b)
    return rest if call.attributes["fmod"] else op.Where(_sign(rest) * _sign(b) < 0, rest + b, rest)


def _shift(call: Call) -> Tensor | None:
    """It shifts by dividing in float32, and gives a scalar an axis."""
    if call.attributes["direction"] == "LEFT":
        return None
    if call.dtype == np.uint64:
        return op.Reshape(usual(call), op.Shape(call[0] + call[1]))
    a, count = op.Cast(call[0], np.int64), op.Cast(call[1], np.int64)
    signs, is_all = -op.Cast(a < 0, np.int64), (count < 0) | (count > 62)
    shifted = op.Div(a ^ signs, op.Gather(2 ** np.arange(63), op.Where(is_all, 0, count)))
    return op.Cast(op.Where(is_all, 0, shifted) ^ signs, call.dtype)


def _extreme(call: Call) -> Tensor | None:
    """It starts at the largest finite float32, through which integers go too."""
    x, axes, is_max = call[0], constant_ints(call[1]), call.name == "ReduceMax"
    if call.failure is not None or (x.dtype.kind != "f" and x.dtype.itemsize < 4):
        return None
    if x.dtype.kind == "f":
        start = op.tensor(-math.inf if is_max else math.inf, x.dtype)
        moves = op.ReduceMax(op.Not(op.Equal(x, start)), axes, keepdims=call.attributes["keepdims"])
        return op.Where(moves, usual(call), start)
    limits = np.iinfo(x.dtype)
    for axis in axes:
        x = op.TopK(_not_empty(x, axis, limits.min if is_max else limits.max), 1, axis, is_max)[0]
    return x if call.attributes["keepdims"] else op.Squeeze(x, axes)


def _not_empty(x: Tensor, axis: int, fill: int) -> Tensor:
    if is_positive(x.dims[axis]):
        return x
    return op.Concat([x, op.full([*x.shape[:axis], 1, *x.shape[axis + 1 :]], fill, x.dtype)], axis)


def _sum(call: Call) -> Tensor | None:
    """Integers are added in float32, but not by `CumSum`."""
    x, axes = call[0], constant_ints(call[1])
    if call.failure is not None or x.dtype.kind == "f":
        return _in_blocks(call) if call.failure is None and x.dtype == np.float64 else None
    for axis in axes:
        x = op.Gather(op.CumSum(_not_empty(x, axis, 0), axis), np.array([-1]), axis)
    return x if call.attributes["keepdims"] else op.Squeeze(x, axes)


def _in_blocks(call: Call) -> Tensor | None:
    """A long sum of float32 is made in float64 so that it does not drift. Here it is made in two stages instead."""
    x, axes = call[0], constant_ints(call[1])
    if is_positive(4 * _BLOCK - math.prod(x.dims[axis] for axis in axes)):
        return None
    kept, count = [axis for axis in range(x.ndim) if axis not in axes], math.prod(x.size_of(axis) for axis in axes)
    leading, terms = [x.size_of(axis) for axis in kept], op.Cast(op.tensor(count), np.float32)
    blocks = op.Floor(terms * (1 / _BLOCK)) + 1
    blocks, width = (op.Cast(size, np.int64) for size in (blocks, terms / blocks + 2))
    rows = op.Reshape(op.Transpose(x, [*kept, *axes]), [*leading, count])
    total = op.Reshape(op.Pad(rows, [0] * (2 * len(kept) + 1) + [blocks * width - count]), [*leading, blocks, width])
    for is_last in (False, True):
        stage = replace(call, types=[TensorType(x.dtype, total.dims[:-1])])
        stage = stage.on(total, op.tensor([total.ndim - 1]), keepdims=0)
        total = usual(stage) if is_last else hidden(stage.native()[0])  # or it would merge the stages
    return op.Unsqueeze(total, axes) if call.attributes["keepdims"] else total


def _mean(call: Call) -> Tensor | None:
    total = _in_blocks(replace(call, name="ReduceSum")) if call.dtype == np.float64 and not call.failure else None
    count = math.prod(call[0].size_of(axis) for axis in constant_ints(call[1]))
    return None if total is None else total / op.Cast(op.tensor(count), call.dtype)


def _arithmetic(call: Call) -> Tensor | None:
    """It drops `+ 0.0` and `* 0.0`, whatever they do to -0.0 or NaN, and multiplies out `(x + a) * inf`."""
    if call.dtype.kind != "f":
        return _wrapping(call)

    def is_special(x: Tensor) -> bool:
        if (array := stored_array(x)) is None:
            return False
        if call.name == "Mul":
            return not np.isfinite(array).all() or not array.any()
        return Exposure.ZERO_SIGN in call.exposure and not array.any()

    special = [is_special(call[position]) for position in range(2)]
    return usual(call.on(*(hidden(call[k]) if special[k] else call[k] for k in range(2)))) if any(special) else None


def _softmax(call: Call) -> Tensor:
    """It keeps a NaN, or the difference of two infinities, from the rest of the row."""
    top = op.ReduceMax(call[0], [call.attributes["axis"]])
    return usual(call) + top * 0.0


def _batch_normalization(call: Call) -> Tensor | None:
    variance = stored_array(call[4])
    if variance is not None and (variance + call.attributes["epsilon"] > 0).all():
        return None
    return float64_layers.batch_normalization(call.on(*map(call.get, range(4)), hidden(call[4])))


def _convolution(call: Call) -> None:
    if not all(isinstance(size, int) for size in call[1].dims):
        cause = "openvino needs to know the sizes of a convolution's kernel"
        raise Refusal(cause, "make the kernel a weight, or compile with `static_shapes=True`")


def _matmul(call: Call) -> Tensor | None:
    """Likewise. A product of floats over an empty axis fails if the operator after it is fused with it."""
    if call.dtype.kind == "f":
        may_be_empty = not is_positive(call[0].dims[-1]) and not is_positive(call[1].dims[max(call[1].ndim - 2, 0)])
        return op.Gather(as_output(usual(call)[None].value), 0) if may_be_empty else None
    if call.dtype.kind == "b":
        return None
    a, b = call[0], call[1]
    fits = op.Cast(op.not_equal(a.size_of(-1), b.size_of(max(b.ndim - 2, 0))), np.int64)
    a = a + op.Cast(zero_or_failure(fits, call.failure), a.dtype) if fits.const is None else a
    if b.ndim == 1:
        return op.ReduceSum(a * b, [-1], keepdims=0)
    return op.ReduceSum(a[..., None] * (b if a.ndim == 1 else b[..., None, :, :]), [-2], keepdims=0)


def _recurrent(call: Call) -> list[Tensor] | None:
    """Its kernels are right with the usual activations only."""
    return unfused(call) if "Relu" in call.attributes.get("activations", ()) else without_lengths(call)


def _draw(call: Call) -> None:
    cause = "a random draw cannot be compiled for openvino, which has too few bits to keep draws independent"
    raise Refusal(cause, "draw the numbers outside, and pass them in")


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Exp", "HardSigmoid", "Max", "Min", "Relu"), on_floats(_keeping_nan)),
    **dict.fromkeys(("Abs", "Neg"), _wrapping),
    **dict.fromkeys(("Add", "Mul", "Sub"), _arithmetic),
    **dict.fromkeys(("Conv", "ConvTranspose"), _convolution),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    **dict.fromkeys(("RandomNormalLike", "RandomUniformLike"), _draw),
    **dict.fromkeys(("Det", "LogSoftmax", "PRelu"), float64.spelled_out),  # missing; loses NaN; misplaces the slopes
    "BatchNormalization": _batch_normalization,
    "BitShift": _shift,
    "Cast": _cast,
    "Clip": on_floats(_clip),
    "Div": _div,
    "Greater": _turned_round("Less"),
    "GreaterOrEqual": _turned_round("LessOrEqual"),
    "GridSample": by_definition,  # its own takes only planes, and multiplies infinities by weights of zero
    "IsInf": _is_inf,
    "MatMul": _matmul,
    "Mod": _mod,
    "ReduceMax": _extreme,
    "ReduceMean": _mean,
    "ReduceMin": _extreme,
    "ReduceSum": _sum,
    "Softmax": _softmax,
}
