"""Keys that are equal for nodes that compute the same."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from py2onnx.ir import Node, Value

_MIRRORED = {"Greater": "Less", "GreaterOrEqual": "LessOrEqual"}


def node_key(node: Node, names: Mapping[Any, Hashable]) -> Hashable:
    """Of `node` without its regions. Operands are compared by their entry in `names`, or else by identity."""

    def plain(attribute: Any) -> str:
        return f"{attribute.dtype}{attribute.tolist()}" if isinstance(attribute, np.ndarray) else repr(attribute)

    attributes = tuple((name, plain(attribute)) for name, attribute in node.attributes.items())
    inputs = tuple(names.get(value, value) for value in node.inputs)
    kinds = tuple((output.type.dtype, output.type.rank) for output in node.outputs)
    name, inputs = (_MIRRORED[node.op], inputs[::-1]) if node.op in _MIRRORED else (node.op, inputs)
    return name, inputs, attributes, node.failure, kinds if node.inputs else tuple(x.type for x in node.outputs)


def deep_key(node: Node, names: dict[Value, int] | None = None) -> Hashable:
    """Of an `If` or a `Loop`, with all that is inside it."""
    names = {} if names is None else names
    parts = [node_key(node, names)]
    for region in node.regions:
        for parameter in region.parameters:
            names[parameter] = len(names)
        parts += [deep_key(inner, names) for inner in region.nodes]
        parts.append(tuple(names.get(result, result) for result in region.results))
    for output in node.outputs:
        names[output] = len(names)
    return tuple(parts)
