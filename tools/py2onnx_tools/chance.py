"""Verifying a graph that draws random numbers: what its draws reach cannot be compared by value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from py2onnx.program.storage.models import all_nodes
from py2onnx_tools.comparison import Mismatch, Tolerance, compare, summary


def drawn_outputs(model: onnx.ModelProto) -> set[str]:
    """The outputs that a draw may reach. A loop or a branch counts as one node."""
    reached: set[str] = set()
    for node in model.graph.node:
        inner = [node, *(each for attribute in node.attribute for each in all_nodes(attribute.g))]
        if any(each.op_type.startswith("Random") or not reached.isdisjoint(each.input) for each in inner):
            reached.update(node.output)
    return reached & {output.name for output in model.graph.output}


def compare_drawn(
    actual: Mapping[str, Any], expected: Mapping[str, Any], tolerance: Tolerance, drawn: set[str]
) -> float:
    """`compare`, but by dtype and rank for the outputs in `drawn`: even their sizes may be a matter of chance."""
    for name in drawn & expected.keys():
        if len({*_kinds(actual[name]), *_kinds(expected[name])}) > 1:
            raise Mismatch(
                f"output `{name}`: the graph gives {summary(actual[name])}, expected {summary(expected[name])}"
            )
    return compare(actual, {name: value for name, value in expected.items() if name not in drawn}, tolerance)


def _kinds(value: Any) -> list[tuple[np.dtype[Any], int]]:
    items = value if isinstance(value, list) else [] if value is None else [value]
    return [(np.asarray(item).dtype, np.ndim(item)) for item in items]
