"""Changes to the forward pass, before and after it is differentiated."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.autodiff.sizes import Sizes
from py2onnx.errors import Refusal
from py2onnx.ir import Dim, Node, OptionalType, Region, SequenceType, TensorType, Value
from py2onnx.ir.editing import add_output
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import nested
from py2onnx.ops import Tensor
from py2onnx.ops.composites import DEFINITIONS
from py2onnx.ops.inserting import emitting


def total(output: Value) -> Tensor:
    """The sum of every number in `output`. Seeding it with 1 seeds `output` with ones; it is never computed."""
    node, dtype = output.node, output.type.dtype
    if node is not None and node.op == "Optional":
        return total(node.inputs[0]) if node.inputs and node.inputs[0] else op.tensor(0, dtype)
    if node is not None and node.op == "Cast" and node.inputs[0] and node.inputs[0].type.dtype.kind == "f":
        return op.Cast(total(node.inputs[0]), dtype)
    if node is not None and node.op == "If" and (node.attributes.get("any_rank") or _is_optional(output)):
        index = node.outputs.index(output)
        for arm in node.regions:
            with emitting(arm, node.location):
                arm.results.append(total(arm.results[index]).value)
        return Tensor(add_output(node, output.region, TensorType(dtype, ())))
    if isinstance(output.type, SequenceType):

        def add_item(index: Tensor, so_far: Tensor) -> tuple[None, list[Tensor], list[Tensor]]:
            return None, [so_far + op.ReduceSum(op.SequenceAt(output, index), keepdims=0)], []

        return op.tensor(op.loop(op.SequenceLength(output), None, [op.tensor(0, dtype)], add_item)[0][0])
    return op.tensor(0, dtype) if _is_optional(output) else op.ReduceSum(output, keepdims=0)


def _is_optional(value: Value) -> bool:
    return isinstance(value.type, OptionalType)


def expand_composites(body: Region, active: set[Value]) -> None:
    """Replace each composite that has a gradient by its definition, whose intermediate values the rules need."""
    for region in nested(body):
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            if node.op not in DEFINITIONS or active.isdisjoint(node.outputs):
                region.nodes.append(node)
                continue
            with emitting(region, node.location):
                try:
                    results = DEFINITIONS[node.op](node.attributes, *(x and Tensor(x) for x in node.inputs))
                except Refusal as refusal:
                    raise Refusal(refusal.cause, refusal.hint, [node.location] if node.location else []) from None
            for result, output in zip(results, node.outputs):
                region.add(Node("Identity", [result.value], [output], location=node.location))


def fill_placeholders(body: Region, sizes: Sizes) -> None:
    """Replace placeholders by zeros of the sizes that their `If` or `Loop` claims, so that all types are true.

    The backward pass stacks values and makes zeros in their shapes, even on paths where the program never reads them.
    """
    for region in nested(body):
        for node in list(region.nodes):
            if node.op == "If" and not node.attributes.get("any_rank"):
                for arm in node.regions:
                    with emitting(arm, node.location):
                        arm.results = [_filled(*pair, arm, sizes) for pair in zip(arm.results, node.outputs)]
            elif node.op == "Loop":
                loop = Loop(node)
                with emitting(region, node.location, region.nodes.index(node)):
                    node.inputs[2:] = [_filled(x.initial, x.parameter, loop.body, sizes) for x in loop.carried]


def _filled(value: Value, slot: Value, region: Region, sizes: Sizes) -> Value:
    if value.node is None or value.node.op != "Placeholder" or not isinstance(slot.type, TensorType):
        return value
    return sizes.filler(slot.type, region) if any(isinstance(size, Dim) for size in slot.type.shape) else value


def drop_custom_gradients(body: Region) -> None:
    """Once differentiated, a `CustomGradient` or a `GradientFrom` only hands on its first inputs."""
    for region in nested(body):
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            if node.op not in ("CustomGradient", "GradientFrom"):
                region.nodes.append(node)
                continue
            for source, output in zip(node.inputs, node.outputs):
                region.add(Node("Identity", [source], [output], location=node.location))
