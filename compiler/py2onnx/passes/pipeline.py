"""Passes as named objects, and the loop that runs them.

`PY2ONNX_VERIFY=1` verifies the IR after each pass that changed it. `PY2ONNX_PRINT_IR` prints it to standard error:
after the passes that it names, with commas between, or after `all`.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

from py2onnx.ir import Graph, Node
from py2onnx.ir.liveness import prune
from py2onnx.ir.printer import to_text
from py2onnx.ir.verify import verify
from py2onnx.passes.loops.traversal import rewrite
from py2onnx.passes.simplify import simplify

_MOST_ROUNDS = 12  # of one stage; a round reaches one level further out of a nest of loops
_MOST_SIMPLIFICATIONS = 4  # in a row


@dataclass(frozen=True)
class Pass:
    name: str
    apply: Callable[[Graph], bool]  # tells whether it changed anything

    @classmethod
    def on_each(cls, operator: str, name: str, *rules: Callable[[Node], bool]) -> Pass:
        """The pass that offers each `If`, or each `Loop`, to the rules in turn."""
        return cls(name, lambda graph: rewrite(graph, operator, *rules))


class Pipeline:
    def __init__(self, graph: Graph, algebra: bool, for_gradient: bool) -> None:
        self._graph, self._algebra, self._for_gradient = graph, algebra, for_gradient
        self._verifies = os.environ.get("PY2ONNX_VERIFY") == "1"
        self._printed = {name.strip() for name in os.environ.get("PY2ONNX_PRINT_IR", "").split(",")}

    def start(self, first: Pass) -> None:
        """Apply a pass that takes the graph in any state, and leave it as the other passes expect it."""
        self._apply(first)
        self._tidy()

    def run(self, *passes: Pass) -> bool:
        """Apply the passes in turn, until none finds anything more. Tell whether any found something."""
        for round_ in range(_MOST_ROUNDS):
            if not sum(map(self.once, passes)):
                return round_ > 0
        return True

    def once(self, each: Pass) -> bool:
        changed = self._apply(each)
        if changed:
            self._tidy()
        return changed

    def show(self, name: str) -> None:
        if not self._printed.isdisjoint({name, "all"}):
            print(f"# after {name}\n{to_text(self._graph)}\n", file=sys.stderr)

    def _apply(self, each: Pass) -> bool:
        changed = each.apply(self._graph)
        if changed:
            self.show(each.name)
            self._verify()
        return changed

    def _tidy(self) -> None:
        """Leave the graph simplified and without dead code."""
        prune(self._graph)
        for _ in range(_MOST_SIMPLIFICATIONS):
            self._verify()
            unsettled = simplify(self._graph, self._algebra, self._for_gradient)
            self._verify()
            prune(self._graph)
            if not unsettled:
                break
        self.show("simplify")
        self._verify()

    def _verify(self) -> None:
        if self._verifies:
            verify(self._graph)
