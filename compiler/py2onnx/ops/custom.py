"""Values whose gradient the program defines itself. Only graphs that will be differentiated have them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from py2onnx.errors import Refusal
from py2onnx.ir import Region, Value
from py2onnx.ops.builder import current
from py2onnx.ops.core import Tensor, tensor
from py2onnx.ops.elementwise import StopGradient
from py2onnx.ops.emission import make
from py2onnx.ops.traits import Trait, declare

# An attribute of any node of the parser's graph: a `Refusal`, to be raised if a gradient has to pass through the node.
# On an `Identity`, the gradient need only reach it: it stands for history that lies outside the graph.
NO_GRADIENT = "no gradient"
# An attribute of an `Identity` in the parser's graph: a `Refusal`, to be raised if the backward pass reads its operand.
# With None instead, the node stands for a copy, so that reading it is not reading its operand.
OVERWRITTEN = "overwritten"


# `surrogate(y, *inputs, **attributes)` has the gradient that an operator's output should have; None leaves it its own.
Surrogate = Callable[..., Tensor | None]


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


@declare(Trait.ELEMENTWISE | Trait.FINITE_SLOPE)
def GradientFrom(value: Tensor | Value, surrogate: Tensor | Value) -> Tensor:
    """`value`, whose gradient goes to `surrogate`, of the same type. Only what that gradient reads is computed."""
    fixed, surrogate = StopGradient(value), tensor(surrogate)
    return fixed if surrogate.const is not None else make("GradientFrom", [fixed, surrogate], fixed.dtype, fixed.dims)


def differentiated_as(value: Tensor, formula: Callable[[], Tensor]) -> Tensor:
    """`value`. Where surrogates are in force it has the gradient of `formula()`, which must broadcast like it."""
    if not current().surrogates or value.dtype.kind != "f":
        return value
    with current().with_surrogates({}):
        return GradientFrom(value, formula())


def CustomGradient(*operands: Value, backward: Backward) -> list[Value]:
    types = [value.type for value in operands[: backward.values]]
    return current().emit("CustomGradient", operands, types, {"backward": backward})
