"""One rule for each differentiable operator. At ties and kinks they choose as Chainer does."""

from __future__ import annotations

from py2onnx.autodiff.gradients import Gradients
from py2onnx.autodiff.rules import custom, elementwise, linalg, movement, reductions, sequences, windows
from py2onnx.autodiff.rules.step import Rule, Step
from py2onnx.autodiff.sizes import Sizes
from py2onnx.errors import Refusal
from py2onnx.ir import Node, Value
from py2onnx.ops import Tensor

RULES: dict[str, Rule] = {
    name: rule
    for module in (custom, elementwise, linalg, movement, reductions, sequences, windows)
    for name, rule in module.RULES.items()
}


def apply(node: Node, gradients: Gradients, active: set[Value], sizes: Sizes) -> None:
    """Turn the gradients of the outputs of `node` into contributions to those of its inputs."""
    try:
        if node.op not in RULES:
            raise Refusal(
                f"this needs the gradient of the operator {node.op}, which has none", "detach it with `.array`"
            )
        seeds = [Tensor(gradients.take(output)) if output in gradients else None for output in node.outputs]
        step = Step(node, seeds, sizes, gradients.region)
        found = RULES[node.op](step, seeds[0], *(value and Tensor(value) for value in node.inputs))
        for value, contribution in zip(node.inputs, found if isinstance(found, list) else [found]):
            if value in active and contribution is not None:
                gradients.add(value, contribution() if callable(contribution) else contribution)
    except Refusal as refusal:
        refusal.stack = refusal.stack or ((node.location,) if node.location else ())
        raise
