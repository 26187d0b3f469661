"""`Unchain(x)`: the framework erases the history of `x`, and with `ancestors` also that of all that `x` came from.

That reaches into the past, and to other values. It is an ordinary `StopGradient` wherever the loss reaches the erased
history only through the node's output, and refused elsewhere. This runs on the parser's graph, before any pass.
"""

from __future__ import annotations

from py2onnx.autodiff.activity import Flow, reachable, refuse_forbidden_gradients
from py2onnx.autodiff.overwriting import refuse_overwritten_values
from py2onnx.errors import Refusal
from py2onnx.ir import Graph, Node, Region, Value
from py2onnx.ir.queries import nested, values_read


def settle_unchains(graph: Graph, output: Value, inputs: list[Value]) -> None:
    """Turn each `Unchain` into a `StopGradient`, or refuse it. What else has spoilt the history is refused first."""
    refuse_overwritten_values(graph.body, inputs, output)
    refuse_forbidden_gradients(graph.body, inputs, output)
    cuts = {node: node.attributes["ancestors"] for node in graph.body.walk() if node.op == "Unchain"}
    for node in cuts:
        node.op, node.attributes, node.failure = "StopGradient", {}, None
    if not cuts:
        return
    flow = Flow(graph.body)
    owners = {region: node for node in graph.body.walk() for region in node.regions}
    varied, useful = reachable(inputs, flow.users), reachable([output], flow.sources)
    for node, ancestors in cuts.items():
        cut = _Cut(node, flow, owners, varied, useful)
        if cut.erases_a_leaf() or (cut.erases_a_shared_past() if ancestors else cut.erases_another_use()):
            raise Refusal(
                "unchaining here would also cut the gradient of other uses of this Variable"
                + (", or of the Variables that it was computed from" if ancestors else ""),
                "write `h = chainer.Variable(h.array)` for each state whose gradient should stop here",
                [node.location] if node.location else [],
            )


class _Cut:
    def __init__(
        self, node: Node, flow: Flow, owners: dict[Region, Node], varied: set[Value], useful: set[Value]
    ) -> None:
        assert node.inputs[0] is not None
        self.value, self.flow, self.owners, self.varied, self.useful = node.inputs[0], flow, owners, varied, useful
        self.places: list[tuple[Region, Node]] = []  # each region around the node, and the node in it that leads there
        region = node.outputs[0].region
        while region is not None:
            self.places.append((region, node))
            node = owners.get(region, node)
            region = region.parent
        # The values that may be this very Variable, before an `If`, a `Loop` or a list handed it on.
        self.aliases = reachable([self.value], {x: found for x, found in flow.sources.items() if _hands_on(x)})

    def erases_a_leaf(self) -> bool:
        """An input has no history, so Chainer would leave its gradient alone."""
        return any(x in self.varied and x not in self.flow.sources for x in self.aliases)

    def erases_another_use(self) -> bool:
        exits = {y for _, node in self.places if node.op == "Loop" for y in node.outputs}
        return any(
            user in self.useful and user not in self.aliases and user not in exits
            for x in self.aliases & self.varied
            for user in self.flow.users[x]
            if not (x is self.value and self._is_on_another_arm(x, user))
        )

    def _is_on_another_arm(self, x: Value, user: Value) -> bool:
        for region, _ in self.places:
            owner = self.owners.get(region)
            if owner is not None and owner.op == "If":
                [other] = (arm for arm in owner.regions if arm is not region)
                passes = user in owner.outputs and region.results[owner.outputs.index(user)] is not x
                if passes or any(user in node.outputs for node in other.walk()):
                    return True
        return False

    def erases_a_shared_past(self) -> bool:
        """Whether a value from before the node, which the loss needs after it, has erased history."""
        erased = {x for x in reachable([self.value], self.flow.sources) if x in self.varied and x in self.flow.sources}
        affected = reachable(erased, self.flow.users)
        for region, node in self.places:
            rest = region.nodes[region.nodes.index(node) + 1 :]
            later = [Region(nodes=rest, results=region.results), *(node.regions if node.op == "Loop" else ())]
            made = {x for part in later for inner in nested(part) for x in _defined_in(inner)} | set(node.outputs)
            owner = self.owners.get(region)
            receivers = {*owner.outputs, *region.parameters} if owner else set()
            for x in (x for part in later for x in values_read(part) if x in affected and x not in made):
                users = self.useful.intersection(self.flow.users[x])
                is_returned = x in region.results and (bool(users & receivers) if owner else x in self.useful)
                if is_returned or users & made:
                    return True
        return False


def _defined_in(region: Region) -> list[Value]:
    return [*region.parameters, *(y for node in region.nodes for y in node.outputs)]


def _hands_on(value: Value) -> bool:
    return value.node is None or bool(value.node.regions) or value.node.op.startswith("Sequence")
