"""The rule for `CustomGradient`: a copy of the backward pass that the program itself supplies."""

from __future__ import annotations

from typing import Any

from py2onnx import ops as op
from py2onnx.autodiff.regions import Renaming
from py2onnx.autodiff.rules.step import Rule, Step
from py2onnx.errors import Refusal
from py2onnx.ir import Node, Region, Value
from py2onnx.ops import Tensor
from py2onnx.ops.custom import Backward


def _custom(s: Step, g: Tensor | None, *operands: Tensor) -> list[Any]:
    backward: Backward = s["backward"]
    if isinstance(backward.region, Refusal):
        raise backward.region
    arguments = [*s.all_gradients(), *operands[backward.values + backward.sources :]]
    copies = {parameter: x.value for parameter, x in zip(backward.region.parameters, arguments, strict=True)}
    return [None] * backward.values + _copy(backward.region, op.current().region, copies, Renaming(lambda _: True))


def _copy(source: Region, target: Region, copies: dict[Value, Value], renaming: Renaming) -> list[Value]:
    """Append the nodes of `source` to `target`, and return their results."""

    def define(value: Value) -> Value:
        copies[value] = Value(value.type, value.name, sizes=value.sizes)
        renaming.apply(copies[value])
        return copies[value]

    for node in source.nodes:
        regions = [Region() for _ in node.regions]
        for old, new in zip(node.regions, regions):
            for parameter in old.parameters:
                new.add_parameter(define(parameter))
            new.results = _copy(old, new, copies, renaming)
        inputs, outputs = [x and copies.get(x, x) for x in node.inputs], list(map(define, node.outputs))
        target.add(Node(node.op, inputs, outputs, dict(node.attributes), regions, node.location, node.failure))
    return [copies.get(result, result) for result in source.results]


RULES: dict[str, Rule] = {"CustomGradient": _custom}
