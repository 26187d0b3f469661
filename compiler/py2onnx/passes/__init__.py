"""The loop canonicalizer and the optimisations, IR to IR."""

from __future__ import annotations

from py2onnx.ir import Graph


def canonicalize(graph: Graph) -> Graph:
    return graph


def optimize(graph: Graph, fuse: bool = True) -> Graph:
    return graph
