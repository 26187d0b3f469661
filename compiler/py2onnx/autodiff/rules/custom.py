"""The rule for `CustomGradient`: a copy of the backward pass that the program itself supplies."""

from __future__ import annotations

from typing import Any

from py2onnx import ops as op
from py2onnx.autodiff.rules.step import Perhaps, Rule, Step
from py2onnx.errors import Refusal
from py2onnx.ir.editing import Renaming, copy_nodes
from py2onnx.ops import Tensor
from py2onnx.ops.custom import Backward


def _custom(s: Step, g: Tensor | None, *operands: Tensor) -> list[Any]:
    backward: Backward = s["backward"]
    if isinstance(backward.region, Refusal):
        raise backward.region
    region = backward.region
    flags = s.flags if len(s.flags) > 1 else [op.tensor(True)]

    def run() -> list[Tensor]:
        arguments = [*s.all_gradients(), *flags, *operands[backward.values + backward.sources :]]
        copies = {parameter: x.value for parameter, x in zip(region.parameters, arguments, strict=True)}
        return list(map(Tensor, copy_nodes(region, op.current().region, copies, Renaming(lambda _: True))))

    def skip() -> list[Tensor]:
        sources = operands[backward.values :][: backward.sources]
        return [*map(s.zeros, sources), *[op.tensor(False)] * backward.sources]

    results = op.cond(s.reached, run, skip)
    return [None] * backward.values + list(map(Perhaps, results[: backward.sources], results[backward.sources :]))


RULES: dict[str, Rule] = {"CustomGradient": _custom, "GradientFrom": lambda s, g, value, surrogate: [None, g]}
