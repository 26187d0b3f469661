"""From the IR to an ONNX model: `legalize` (all that ONNX Runtime needs), then `schedule`, then `emit`."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping

import onnx

from py2onnx.backend.emit import emit
from py2onnx.backend.error_modes import require_quiet_errors
from py2onnx.backend.legalize import legalize
from py2onnx.backend.opsets import DEFAULT_OPSET, OPSETS, checked_opset
from py2onnx.backend.opsets.spelling import respell
from py2onnx.backend.packing import bring_weights_near
from py2onnx.backend.scans import scan_steady_loops
from py2onnx.backend.schedule import schedule
from py2onnx.backend.storing import compute_empty_constants, store_compactly
from py2onnx.backend.targets import DEFAULT_TARGET, TARGETS, checked_target
from py2onnx.backend.targets.openvino.regions import shield
from py2onnx.errors import CompileWarning
from py2onnx.ir import Graph

__all__ = [
    "CHECKS_KEY",
    "DEFAULT_OPSET",
    "DEFAULT_TARGET",
    "OPSETS",
    "TARGETS",
    "checked_opset",
    "checked_target",
    "to_model",
]

CHECKS_KEY = "py2onnx.checks"  # metadata: {the `idx=` in the runtime's error: the check's message}


def to_model(
    graph: Graph, metadata: Mapping[str, str] | None = None, opset: int = DEFAULT_OPSET, target: str = DEFAULT_TARGET
) -> onnx.ModelProto:
    """The model that computes `graph`, which is left as it is."""
    require_quiet_errors(graph)
    legal = legalize(graph, opset, TARGETS[target])
    for message, location in dict.fromkeys(legal.warnings):
        filename, lineno = (location.filename, location.lineno) if location else ("<graph>", 0)
        warnings.warn_explicit(message, CompileWarning, filename, lineno)
    schedule(legal.graph)
    if TARGETS[target].shields_regions:
        shield(legal.graph.body)
    bring_weights_near(legal.graph.body)
    store_compactly(legal.graph)
    compute_empty_constants(legal.graph.body)
    respell(legal.graph, opset)
    scan_steady_loops(legal.graph.body)
    checks = {CHECKS_KEY: json.dumps(legal.messages)} if legal.messages else {}
    return emit(legal.graph, {**(metadata or {}), **checks}, opset)
