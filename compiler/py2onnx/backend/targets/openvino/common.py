"""What OpenVINO's rules share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules import lower
from py2onnx.backend.rules.call import Call, Rule, builder
from py2onnx.ir import Failure, TensorType, Value
from py2onnx.ops import Tensor


def usual(call: Call) -> Tensor:
    return Tensor(lower(call)[0])


def on_floats(rule: Callable[[Call], Tensor | None]) -> Rule:
    return lambda call: rule(call) if call.dtype.kind == "f" else None


def any_of(mask: Tensor) -> Tensor:
    return op.ReduceMax(mask, keepdims=0) if mask.ndim else mask


def hidden_zero(x: Tensor) -> Tensor:
    """0, in a form that needs an element of `x`. It sees through one that needs only a shape which it knows."""
    is_set = op.Cast(op.Equal(op.Reshape(x, [-1])[:1], op.tensor(0, x.dtype)), np.int64)
    bits = op.Concat([is_set, op.tensor([0], np.int64)])
    return Call(
        "ReduceMin", [bits.value, op.tensor([0]).value], [TensorType(bits.dtype, ())], {"keepdims": 0}
    ).native()[0]


def hidden(x: Tensor) -> Tensor:
    """The floats `x`, which it then cannot drop, or merge with other constants."""
    return Call("Mul", [x.value, op.Cast(builder().zero + 1, x.dtype).value], [x.value.type], {}).native()[0]


def zero_or_failure(index: Tensor, failure: Failure | None) -> Tensor:
    """0 if the scalar `index` is, and else the run fails. Unlike `Gather`, `GatherND` tests its indices."""
    inputs: list[Value | None] = [op.tensor([0], np.int64).value, op.Unsqueeze(index, [0, 1]).value]
    [zero] = Call("GatherND", inputs, [TensorType(index.dtype, (1,))], {}, failure).native()
    return op.Squeeze(zero, [0])  # shape inference would not know the rank of a scalar result
