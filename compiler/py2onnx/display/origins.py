"""The layer, the function and the line that each node of a model comes from."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator

import onnx

from py2onnx.display.notation import printable, source_line
from py2onnx.errors import Call, suggestion
from py2onnx.program.storage.metadata import lookup
from py2onnx.program.storage.models import all_nodes, subgraphs

_CALLS_KEY = "py2onnx.calls"


class NoSuchPart(LookupError):
    """A model has no layer, function, loop or line of that name."""


class Origins:
    """Knows the nodes of `model` by identity, and holds them so that they keep it."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.nodes = list(all_nodes(model.graph))
        calls = _recorded(model, len(self.nodes)) or list(_from_names(self.nodes))
        self._calls = {id(node): call for node, call in zip(self.nodes, calls)}

    def path(self, node: onnx.NodeProto) -> list[Call]:
        """The outermost call comes first."""
        path, call = [], self._calls.get(id(node))
        while call:
            path.append(call)
            call = call.caller
        return path[::-1]

    def name(self, node: onnx.NodeProto) -> str:
        """The innermost layer, and the innermost function if that runs inside it: `layers.0 attend()`."""
        path = self.path(node)
        layers = [call for call in path if call.kind]
        return " ".join(dict.fromkeys(map(title, layers[-1:] + path[-1:])))

    def select(self, part: str) -> set[int]:
        """The identities of the nodes of a layer, a function or a line, with their bodies. `loop` is every loop."""
        wanted = _dotted(part.removesuffix("()"))

        def is_in_call(node: onnx.NodeProto) -> bool:
            return any(f"{_dotted(call.name)}.".startswith(f"{wanted}.") for call in self.path(node))

        on_line = [node for node in self.nodes if source_line(node) == part]
        found = (
            [node for node in self.nodes if is_in_call(node)]
            or [node for node in on_line if any(subgraphs(node))]
            or on_line
            or [node for node in self.nodes if node.op_type == "Loop" and wanted.lower() == "loop"]
        )
        if not found:
            raise NoSuchPart(self._no_such(part))
        inside = (inner for node in found for _, body in subgraphs(node) for inner in all_nodes(body))
        return {id(node) for node in (*found, *inside)}

    def _no_such(self, part: str) -> str:
        loops = [source_line(node) or "loop" for node in self.nodes if node.op_type == "Loop"]
        calls = sorted((call for node in self.nodes for call in self.path(node)), key=lambda call: call.depth)
        known = list(dict.fromkeys([*loops, *(call.name for call in calls)]))
        some = f"; it has {', '.join(known[:8])}{', ...' if known[8:] else ''}" if known else ""
        return f"the model has no layer, function or loop `{part}`{suggestion(part, known) or some}"


def title(call: Call) -> str:
    return call.name if call.kind else f"{call.name}()"


def _dotted(path: str) -> str:
    return path.strip("/ ").replace("/", ".")


def _recorded(model: onnx.ModelProto, node_count: int) -> list[Call | None] | None:
    """None if there is no record, or if another tool has since added or removed nodes."""
    with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
        record = json.loads(lookup(model, _CALLS_KEY) or "")
        calls: list[Call | None] = [None]
        for number, name, kind in record["calls"]:
            calls.append(Call(calls[number], printable(name), printable(kind)))
        if len(record["nodes"]) == node_count:
            return [calls[number] for number in record["nodes"]]
    return None


def _from_names(nodes: list[onnx.NodeProto]) -> Iterator[Call | None]:
    """Other exporters put the layer in a node's name: `/layer1/0/conv1/Conv`."""
    calls: dict[str, Call] = {}
    for node in nodes:
        name, call = printable(node.name), None
        steps = name.split("/")[:-1] if re.fullmatch(r"[\w./-]+", name) else []
        for depth, step in enumerate(steps, 1):
            if step:
                path = "/".join(steps[:depth])
                call = calls.setdefault(path, Call(call, path, "layer"))
        yield call
