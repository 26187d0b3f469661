"""The loop canonicalizer and the optimisations, IR to IR. Both change the graph that they are given, and return it."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

from py2onnx.ir import Graph
from py2onnx.ir.verify import verify
from py2onnx.passes.batch_norm import fold_batch_norms
from py2onnx.passes.canonicalize.appends import scan_appends
from py2onnx.passes.canonicalize.counting import count_trips
from py2onnx.passes.canonicalize.merging import merge_branches
from py2onnx.passes.canonicalize.stacking import stack_sequences
from py2onnx.passes.integers import settle_integers
from py2onnx.passes.loops import buffers
from py2onnx.passes.loops.chunking import sum_as_it_goes
from py2onnx.passes.loops.hoisting import hoist_invariants
from py2onnx.passes.loops.keeping import keeping_trips
from py2onnx.passes.loops.vectorising import move_inputs_before, move_outputs_after
from py2onnx.passes.prune import prune
from py2onnx.passes.recurrence import fuse_recurrence
from py2onnx.passes.simplify import simplify
from py2onnx.passes.transposed_weights import read_weights_directly
from py2onnx.passes.traversal import rewrite

__all__ = ["canonicalize", "keeping_trips", "optimize"]

Pass = Callable[[Graph], bool]  # tells whether it changed anything
_MOST_ROUNDS = 12  # of one stage; a round reaches one level further out of a nest of loops
_MOST_SIMPLIFICATIONS = 4  # in a row


def canonicalize(graph: Graph) -> Graph:
    """Guard Python's ints, remove what is dead or invariant, flatten small branches, and make appending a scan."""
    pipeline = _Pipeline(graph, algebra=False, for_gradient=True)
    settle_integers(graph)
    pipeline.tidy()
    pipeline.run(merge_branches, _on_loops(count_trips))
    pipeline.run(stack_sequences, scan_appends)
    return graph


def optimize(graph: Graph, fuse: bool = True) -> Graph:
    """Make a canonical graph faster. With `fuse=False` it stays differentiable: cells and gradient stops stay."""
    pipeline = _Pipeline(graph, algebra=True, for_gradient=not fuse)
    if fold_batch_norms(graph):
        pipeline.check()
    pipeline.tidy()
    pipeline.run(
        merge_branches,
        lambda graph: rewrite(graph, "If", buffers.write_after_branch),
        _on_loops(count_trips, buffers.carry_transposed, buffers.carry_one_row, buffers.scan_rows),
    )
    if fuse:
        pipeline.run(_on_loops(fuse_recurrence), sum_as_it_goes)
    after, before = (partial(move, for_gradient=not fuse) for move in (move_outputs_after, move_inputs_before))
    pipeline.run(_on_loops(hoist_invariants, after, before), merge_branches)
    if fuse:
        pipeline.run(read_weights_directly)
    return graph


def _on_loops(*rules: Callable[..., bool]) -> Pass:
    return lambda graph: rewrite(graph, "Loop", *rules)


class _Pipeline:
    def __init__(self, graph: Graph, algebra: bool, for_gradient: bool) -> None:
        self._graph = graph
        self._simplify = partial(simplify, graph, algebra, for_gradient)
        self._verifies = os.environ.get("PY2ONNX_VERIFY") == "1"

    def check(self) -> None:
        if self._verifies:
            verify(self._graph)

    def tidy(self) -> None:
        """Leave the graph simplified and without dead code, as every pass expects it."""
        prune(self._graph)
        for _ in range(_MOST_SIMPLIFICATIONS):
            self.check()
            unsettled = self._simplify()
            self.check()
            prune(self._graph)
            if not unsettled:
                break
        self.check()

    def run(self, *passes: Pass) -> None:
        """Apply the passes in turn, until none finds anything more."""
        for _ in range(_MOST_ROUNDS):
            changed = False
            for apply in passes:
                if apply(self._graph):
                    self.check()
                    self.tidy()
                    changed = True
            if not changed:
                return
