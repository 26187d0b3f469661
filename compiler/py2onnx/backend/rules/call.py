"""What a rule is given: one operator about to be emitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.exposure import Exposure
from py2onnx.backend.sizes import SizeSources
from py2onnx.ir import Failure, OptionalType, Size, Type, Value
from py2onnx.ops import Builder, Tensor
from py2onnx.ops.composites import DEFINITIONS


@dataclass(frozen=True)
class Call:
    name: str
    inputs: list[Value | None]
    types: list[Type]
    attributes: dict[str, Any]
    failure: Failure | None = None
    exposure: Exposure = Exposure.NONE  # of the outputs of the program's node that this call is part of

    def __getitem__(self, position: int) -> Tensor:
        value = self.inputs[position]
        assert value is not None
        return Tensor(value)

    def get(self, position: int) -> Tensor | None:
        return self[position] if position < len(self.inputs) and self.inputs[position] is not None else None

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the data that the operator works on."""
        return self[0].dtype if self.inputs and self.name != "Where" else self.types[0].dtype

    def on(self, *inputs: Tensor | None, **attributes: Any) -> Call:
        """This call with its leading inputs, and some attributes, replaced."""
        values = [None if x is None else x.value for x in inputs] + self.inputs[len(inputs) :]
        return replace(self, inputs=values, attributes={**self.attributes, **attributes})

    def without(self, promise: str) -> Call:
        """This call, less an attribute that is ours and not ONNX's."""
        return replace(self, attributes={key: value for key, value in self.attributes.items() if key != promise})

    def giving(self, dtype: np.dtype[Any], count: int = 1) -> Call:
        """This call with another dtype for its first `count` outputs."""
        changed = [replace(type_, dtype=dtype) for type_ in self.types[:count] if not isinstance(type_, OptionalType)]
        return replace(self, types=[*changed, *self.types[count:]])

    def native(self) -> list[Tensor]:
        """Emit the operator as it stands, or as the target's opset spells it out."""
        return [Tensor(value) for value in builder().emit_native(self)]

    def lowered(self) -> list[Tensor]:
        """Emit the operator through the rules."""
        outputs = op.current().emit(self.name, self.inputs, self.types, self.attributes, (), self.failure)
        return [Tensor(value) for value in outputs]


class RuleBuilder(Builder):
    """What rules ask of the builder that runs them."""

    sizes: SizeSources
    delayed: dict[Value, Value]  # each operand that waits for a check, with the value that it equals
    zero: Tensor  # an int64 scalar, which a target whose regions we shield cannot know before it runs

    def emit_native(self, call: Call) -> list[Value]:
        raise NotImplementedError


def builder() -> RuleBuilder:
    found = op.current()
    assert isinstance(found, RuleBuilder)
    return found


# A rule returns what stands for the outputs, or None if the operator is fine as it is.
Rule: TypeAlias = Callable[[Call], Tensor | Sequence[Tensor] | None]


def first_result(call: Call, *rules: Rule | None) -> list[Value] | None:
    """What the first of `rules` that takes `call` puts in its place."""
    for rule in rules:
        result = rule(call) if rule else None
        if result is not None:
            return [result.value] if isinstance(result, Tensor) else [x.value for x in result]
    return None


def is_positive(*sizes: Size) -> bool:
    return all(op.current().is_nonnegative(size - 1) for size in sizes)


def is_in_a_loop() -> bool:
    region = op.current().region
    while region.parent is not None and not region.parameters:
        region = region.parent
    return region.parent is not None


def constant_ints(x: Tensor) -> list[int]:
    assert x.const is not None
    return [int(item) for item in x.const.ravel()]


def pad_spatially(x: Tensor, pads: Sequence[op.Operand], fill: float) -> Tensor:
    """`pads` leaves out the batch and channel axes."""
    half = len(pads) // 2
    return op.Pad(x, [0, 0, *pads[:half], 0, 0, *pads[half:]], fill)


def stored_array(x: Tensor) -> np.ndarray | None:
    """The elements of a constant, or of a weight that no input can replace."""
    return x.const if x.const is not None or x.value.region is not None else x.value.weight


def by_definition(call: Call) -> list[Tensor]:
    return list(DEFINITIONS[call.name](call.attributes, *map(call.get, range(len(call.inputs)))))


def in_float64(call: Call) -> Tensor:
    """The one output of `call`, computed in float64 and rounded once."""
    inputs = map(call.get, range(len(call.inputs)))
    wide = call.on(*(op.Cast(x, np.float64) if x is not None and x.dtype.kind == "f" else x for x in inputs))
    return op.Cast(wide.giving(np.dtype(np.float64)).lowered()[0], call.dtype)


def follows_transpose(value: Value | None, depth: int = 8) -> bool:
    node = value.node if value else None
    if value is None or node is None or value.type.rank < 2 or node.op in ("MatMul", "Gemm", "Loop"):
        return False
    return node.op in ("Transpose", "If") or depth == 0 or any(follows_transpose(x, depth - 1) for x in node.inputs)
