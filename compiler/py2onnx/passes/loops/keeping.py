"""Keeping chosen loops from being turned into work on whole arrays, for a while."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from py2onnx.ir import Graph, Node
from py2onnx.ir.loops import PLAIN

_FOR_NOW = "for now"


@contextmanager
def keeping_trips(graph: Graph, loops: Iterable[Node]) -> Iterator[None]:
    for loop in loops:
        loop.attributes.setdefault(PLAIN, _FOR_NOW)
    yield
    for node in graph.body.walk():  # the passes copy nodes, with their attributes
        if node.attributes.get(PLAIN) == _FOR_NOW:
            del node.attributes[PLAIN]
