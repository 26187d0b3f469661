"""Values whose gradient the program defines itself. Only graphs that will be differentiated have them."""

from __future__ import annotations

from dataclasses import dataclass

from py2onnx.errors import Refusal
from py2onnx.ir import Region, Value
from py2onnx.ops.builder import current


@dataclass(frozen=True, eq=False)
class Backward:
    """How the gradients of a `CustomGradient` node's outputs give those of its sources. The passes never look inside.

    The node's inputs are `(*values, *sources, *captured)`, and its outputs equal `values`. `region` reads nothing from
    outside: it takes `(*gradients of the outputs, *captured)`, and gives one result for each source. It is a `Refusal`
    if it could not be compiled, which matters only if the gradient is needed.
    """

    values: int
    sources: int
    region: Region | Refusal


def CustomGradient(*operands: Value, backward: Backward) -> list[Value]:
    types = [value.type for value in operands[: backward.values]]
    return current().emit("CustomGradient", operands, types, {"backward": backward})
