"""The rule for `CustomGradient`: a copy of the backward pass that the program itself supplies."""

from __future__ import annotations

from typing import Any

from py2onnx import ops as op
from py2onnx.autodiff.regions import Renaming, copy_nodes
from py2onnx.autodiff.rules.step import Rule, Step
from py2onnx.errors import Refusal
from py2onnx.ops import Tensor
from py2onnx.ops.custom import Backward


def _custom(s: Step, g: Tensor | None, *operands: Tensor) -> list[Any]:
    backward: Backward = s["backward"]
    if isinstance(backward.region, Refusal):
        raise backward.region
    arguments = [*s.all_gradients(), *operands[backward.values + backward.sources :]]
    copies = {parameter: x.value for parameter, x in zip(backward.region.parameters, arguments, strict=True)}
    return [None] * backward.values + copy_nodes(backward.region, op.current().region, copies, Renaming(lambda _: True))


RULES: dict[str, Rule] = {"CustomGradient": _custom}
