"""Where ONNX Runtime lacks a kernel, or computes something else than the IR means: one rule for each operator."""

from __future__ import annotations

from py2onnx.backend.rules import (
    arithmetic,
    draws,
    dtypes,
    float64,
    long_sums,
    movement,
    neural,
    pooling,
    products,
    recurrent,
    reductions,
    saturation,
    scattering,
)
from py2onnx.backend.rules.call import Call, Rule, first_result
from py2onnx.ir import Value
from py2onnx.ops import Tensor

__all__ = ["Call", "lower"]

_RULES = {
    name: rule
    for module in (arithmetic, draws, movement, neural, pooling, recurrent, reductions, saturation, scattering)
    for name, rule in module.RULES.items()
}


def lower(call: Call) -> list[Value]:
    """Emit `call`: spelled out if it lacks a float64 kernel, else in a dtype that has one, else through its rule."""
    return _first_of(
        call, float64.spell_out, dtypes.widen, products.in_fastest_form, _add_accurately, _RULES.get(call.name)
    )


def _add_accurately(call: Call) -> Tensor | None:
    return long_sums.add_accurately(call, lambda: Tensor(_first_of(call, _RULES.get(call.name))[0]))


def _first_of(call: Call, *rules: Rule | None) -> list[Value]:
    return first_result(call, *rules) or [x.value for x in call.native()]
