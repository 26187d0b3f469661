"""What OpenVINO's rules share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules import lower
from py2onnx.backend.rules.call import Call, Rule
from py2onnx.ir import Failure, TensorType, Value
from py2onnx.ops import Tensor


def usual(call: Call) -> Tensor:
    return Tensor(lower(call)[0])


def on_floats(rule: Callable[[Call], Tensor | None]) -> Rule:
    return lambda call: rule(call) if call.dtype.kind == "f" else None


def any_of(mask: Tensor) -> Tensor:
    return op.ReduceMax(mask, keepdims=0) if mask.ndim else mask


def zero_or_failure(index: Tensor, failure: Failure | None) -> Tensor:
    """0 if the scalar `index` is, and else the run fails. Unlike `Gather`, `GatherND` tests its indices."""
    inputs: list[Value | None] = [op.tensor([0], np.int64).value, op.Unsqueeze(index, [0]).value]
    return Call("GatherND", inputs, [TensorType(index.dtype, ())], {}, failure).native()[0]
