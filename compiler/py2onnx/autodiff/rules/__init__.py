"""One rule for each differentiable operator. At ties and kinks they choose as Chainer does; see `ops.GradientFrom`."""

from __future__ import annotations

from functools import reduce
from typing import Any

from py2onnx import ops as op
from py2onnx.autodiff.gradients import Gradients
from py2onnx.autodiff.reach import Reach, both, either, is_branch, is_nonzero, is_sure, keeps_zeros, only_if
from py2onnx.autodiff.rules import custom, elementwise, linalg, movement, reductions, sequences, windows
from py2onnx.autodiff.rules.step import Perhaps, Rule, Step
from py2onnx.autodiff.sizes import Sizes
from py2onnx.errors import Refusal
from py2onnx.ir import Node, Value
from py2onnx.ops import Tensor

RULES: dict[str, Rule] = {
    name: rule
    for module in (custom, elementwise, linalg, movement, reductions, sequences, windows)
    for name, rule in module.RULES.items()
}


def apply(node: Node, gradients: Gradients, active: set[Value], sizes: Sizes, reach: Reach) -> None:
    """Turn the gradients of the outputs of `node` into contributions to those of its inputs."""
    try:
        if node.op not in RULES:
            raise Refusal(f"this needs the gradient of the operator {node.op}, which has none", "detach its operands")
        seeds = [Tensor(gradients.take(output)) if output in gradients else None for output in node.outputs]
        flags = [gradients.reached(output) for output in node.outputs]
        step = Step(node, seeds, sizes, gradients.region, flags, reduce(either, flags))
        found = RULES[node.op](step, seeds[0], *(value and Tensor(value) for value in node.inputs))
        for index, (value, given) in enumerate(zip(node.inputs, found if isinstance(found, list) else [found])):
            if value in active and given is not None:
                contribution, reached = _with_flag(step, index, given() if callable(given) else given, reach)
                gradients.add(value, contribution)
                gradients.mark(value, reached)
    except Refusal as refusal:
        refusal.stack = refusal.stack or ((node.location,) if node.location else ())
        raise


def _with_flag(step: Step, index: int, contribution: Any, reach: Reach) -> tuple[Any, Tensor]:
    """What the input at `index` gets, and whether that reaches it."""
    node, reached = step.node, step.reached
    if isinstance(contribution, Perhaps):
        return contribution.gradient, contribution.given
    if is_branch(node):
        condition = op.tensor(node.inputs[0])
        return contribution, both(reached, condition if index == 1 else ~condition)
    if reach.tests_items(node) and isinstance(contribution, Tensor):
        return contribution, both(reached, is_nonzero(contribution))
    return contribution if is_sure(reached) or keeps_zeros(node) else only_if(reached, contribution), reached
