"""Looking inside a compiled model."""

import collections


def _nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g)


def in_loops(program):
    """How often each operator occurs inside a Loop or a Scan."""
    loops = [node for node in _nodes(program.model.graph) if node.op_type in ("Loop", "Scan")]
    return collections.Counter(inner.op_type for loop in loops for inner in _nodes(loop.attribute[-1].g))


def carried_counts(program):
    loops = (node for node in _nodes(program.model.graph) if node.op_type in ("Loop", "Scan"))
    return [len(node.input) - (2 if node.op_type == "Loop" else node.attribute[0].i) for node in loops]


def uses_sequences(program):
    return any("Sequence" in node.op_type for node in _nodes(program.model.graph))


def ordinary_operators(program):
    """How often each operator occurs, without the branches that run only for NaN and infinities."""

    def walk(graph, suspicious):
        for node in graph.node:
            is_guard = node.op_type == "ReduceSumSquare" or (
                node.op_type in ("Sum", "Less", "And", "If") and not suspicious.isdisjoint(node.input)
            )
            if is_guard and node.op_type != "If":
                suspicious.update(node.output)
            yield node.op_type
            for attribute in node.attribute:
                if attribute.HasField("g") and not (is_guard and attribute.name == "else_branch"):
                    yield from walk(attribute.g, suspicious)

    return collections.Counter(walk(program.model.graph, set()))
