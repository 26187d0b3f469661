"""Values whose gradient the program defines itself. Only graphs that will be differentiated have them."""

from __future__ import annotations

from dataclasses import dataclass

from py2onnx.errors import Refusal
from py2onnx.ir import Region, Value
from py2onnx.ops.builder import current

# An attribute of any node of the parser's graph: a `Refusal`, to be raised if a gradient has to pass through the node.
NO_GRADIENT = "no gradient"


@dataclass(frozen=True, eq=False)
class Backward:
    """How the gradients of a `CustomGradient` node's outputs give those of its sources. The passes never look inside.

    The node's inputs are `(*values, *sources, *captured)`, and its outputs equal `values`. `region` reads nothing from
    outside: it takes `(*gradients of the outputs, *whether each has one, *captured)`, and gives the same two lists for
    the sources. It is a `Refusal` if it could not be compiled, which matters only if the gradient is needed.
    """

    values: int
    sources: int
    region: Region | Refusal

    @property
    def always_given(self) -> list[int]:
        """The positions of the sources that get a gradient whenever `region` runs."""
        flags = [] if isinstance(self.region, Refusal) else self.region.results[self.sources :]
        return [index for index, flag in enumerate(flags) if flag.const is not None and flag.const]


def CustomGradient(*operands: Value, backward: Backward) -> list[Value]:
    types = [value.type for value in operands[: backward.values]]
    return current().emit("CustomGradient", operands, types, {"backward": backward})
