"""Emitting an existing node again, on other inputs."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

import py2onnx.ops as op
from py2onnx.ir import Node, Value
from py2onnx.ops.builder import current
from py2onnx.ops.core import Tensor
from py2onnx.ops.traits import Trait, has


def rebuild(node: Node, inputs: Sequence[Value | None], without: Container[str] = ()) -> list[Value]:
    """The outputs of the region-less `node` on `inputs`, inferred and folded anew. It may raise `Raised`.

    `without` names marks of the parser's among its attributes, which no builder takes.
    """
    assert not node.regions
    builder, name = current(), node.op
    if name == "Check":
        assert node.failure is not None and inputs[0] is not None
        if inputs[0].const is None:
            op.check(inputs[0], node.failure.kind, node.failure.message)
        elif not inputs[0].const:
            op.fail(node.failure.kind, node.failure.message)
        return []
    if name == "Placeholder":
        return [op.Placeholder(node.outputs[0].type)]
    if not inputs or not hasattr(op, name):
        return builder.emit(name, inputs, [value.type for value in node.outputs], node.attributes, failure=node.failure)
    arguments: Sequence[Any] = [inputs] if has(node, Trait.TAKES_A_LIST) else inputs
    if name == "Resize":
        arguments = [inputs[0], inputs[3]]
    elif name == "MaxPool" and len(node.outputs) == 2:
        name = "MaxPoolWithIndices"
    options = {key: value for key, value in node.attributes.items() if key not in without}
    if node.failure is not None:
        options["failure"] = node.failure
    result = getattr(op, name)(*arguments, **options)
    return [x.value if isinstance(x, Tensor) else x for x in (result if isinstance(result, Sequence) else [result])]
