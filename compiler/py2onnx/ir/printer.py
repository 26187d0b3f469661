"""The IR as text, for debugging and for tests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from py2onnx.ir.graph import Graph, Node, Region, Value

_INLINE_SIZE = 8


def to_text(graph: Graph | Region) -> str:
    """One line for each node, with small constants in place."""
    name, body = (graph.name, graph.body) if isinstance(graph, Graph) else ("region", graph)
    return "\n".join(_Printer().region(name, body, ""))


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Value, str] = {}

    def region(self, title: str, region: Region, indent: str) -> Iterator[str]:
        yield f"{indent}{title}({self._definitions(region.parameters)}):"
        for node in region.nodes:
            yield f"{indent}  {self._node(node)}"
            for label, inner in zip(("then", "else") if node.op == "If" else ("body",), node.regions):
                yield from self.region(label, inner, indent + "    ")
        yield f"{indent}  return {', '.join(map(self._use, region.results))}".rstrip()

    def _node(self, node: Node) -> str:
        operands = [*map(self._use, node.inputs), *(f"{key}={value}" for key, value in node.attributes.items())]
        target = f"{self._definitions(node.outputs)} = " if node.outputs else ""
        notes = " ".join(str(note) for note in (node.location, node.failure) if note is not None)
        return f"{target}{node.op}({', '.join(operands)})" + (f"  # {notes}" if notes else "")

    def _definitions(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self._use(value)}: {value.type}" for value in values)

    def _use(self, value: Value | None) -> str:
        if value is None:
            return "_"
        if value.const is not None and value.const.size <= _INLINE_SIZE:
            return str(value.const.tolist())
        return self._names.setdefault(value, f"%{value.name}{'.' if value.name else ''}{len(self._names)}")
