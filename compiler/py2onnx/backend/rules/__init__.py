"""Where ONNX Runtime lacks a kernel, or computes something else than the IR means: one rule for each operator."""

from __future__ import annotations

from py2onnx.backend.rules import arithmetic, dtypes, float64, movement, neural, reductions
from py2onnx.backend.rules.call import Call
from py2onnx.ir import Value
from py2onnx.ops import Tensor

__all__ = ["Call", "lower"]

_RULES = {**arithmetic.RULES, **movement.RULES, **neural.RULES, **reductions.RULES}


def lower(call: Call) -> list[Value]:
    """Emit `call`: spelled out if it lacks a float64 kernel, else in a dtype that has one, else through its rule."""
    for rule in (float64.spell_out, dtypes.widen, _RULES.get(call.name)):
        result = rule(call) if rule else None
        if result is not None:
            return [result.value] if isinstance(result, Tensor) else [x.value for x in result]
    return [x.value for x in call.native()]
