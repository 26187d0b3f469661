"""Dead code: nodes, outputs of `If`, and values that a `Loop` carries or stacks, dead cycles included."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from py2onnx.ir.graph import Graph, Node, Region, Value
from py2onnx.ir.loops import Loop


def prune(graph: Graph) -> None:
    """Keep what the results need, and what must run because it may fail."""
    liveness = _Liveness(graph.body, graph.body.results)
    _sweep(graph.body, liveness.nodes, liveness.values)


def computed_nodes(graph: Graph) -> set[Node]:
    """The nodes that are sure to run. Feeding a `Shape` is not enough, since the sizes may be known without it."""
    return _Liveness(graph.body, graph.body.results, through_shapes=False).nodes


def live_nodes(body: Region) -> set[Node]:
    """The nodes that a run needs, if each `If` and `Loop` that it needs keeps all of its outputs."""
    return _Liveness(body, body.results, whole_regions=True).nodes


def live_values(body: Region, results: Iterable[Value], must_run: Callable[[Node], bool]) -> set[Value]:
    """The values that `results` need, or the nodes that `must_run`."""
    return _Liveness(body, results, must_run).values


class _Liveness:
    def __init__(
        self,
        body: Region,
        results: Iterable[Value],
        must_run: Callable[[Node], bool] = lambda node: node.failure is not None,
        through_shapes: bool = True,
        whole_regions: bool = False,
    ) -> None:
        self._must_run, self._whole_regions = must_run, whole_regions
        self.nodes: set[Node] = set()
        self.values: set[Value] = set()
        self._sources: dict[Value, list[Value]] = {}  # of the outputs and parameters of If and Loop
        self._pending: list[Value | None] = list(results)
        self._survey(body)
        while self._pending:
            value = self._pending.pop()
            if value is not None and value not in self.values:
                self.values.add(value)
                self._pending += self._sources.get(value, ())
                if value.node is not None and (through_shapes or value.node.op != "Shape"):
                    self._keep(value.node)

    def _survey(self, region: Region) -> bool:
        """Tell whether anything in `region` may fail."""
        fails = False
        for node in region.nodes:
            if node.op == "If":
                for output, *results in zip(node.outputs, *(arm.results for arm in node.regions)):
                    self._sources[output] = results
            elif node.op == "Loop":
                loop = Loop(node)
                for slot in loop.carried:
                    self._sources[slot.output] = [slot.parameter]
                    self._sources[slot.parameter] = [slot.initial, slot.result]
                self._sources.update({scan.output: [scan.result] for scan in loop.scanned})
            inner_failures = [self._survey(inner) for inner in node.regions]
            if self._must_run(node) or any(inner_failures):
                self._keep(node)
                fails = True
        return fails

    def _keep(self, node: Node) -> None:
        if node not in self.nodes:
            self.nodes.add(node)
            self._pending += [*node.inputs[:2], node.regions[0].results[0]] if node.op == "Loop" else node.inputs
            self._pending += node.outputs if node.regions and self._whole_regions else ()


def _sweep(region: Region, nodes: set[Node], values: set[Value]) -> None:
    region.nodes = [node for node in region.nodes if node in nodes]
    for node in region.nodes:
        if node.op == "If":
            for arm in node.regions:
                arm.results = [result for result, output in zip(arm.results, node.outputs) if output in values]
            node.outputs = [output for output in node.outputs if output in values]
        elif node.op == "Loop":
            loop = Loop(node)
            loop.carried = [slot for slot in loop.carried if slot.parameter in values]
            loop.scanned = [scan for scan in loop.scanned if scan.output in values]
            loop.store()
        for inner in node.regions:
            _sweep(inner, nodes, values)
