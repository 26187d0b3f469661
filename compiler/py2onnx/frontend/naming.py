"""`output_names`: the user's own names for the result's leaves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from py2onnx.errors import Refusal
from py2onnx.ir import Graph
from py2onnx.program import layout as ports
from py2onnx.program.layout import Given, Group, Layout, Leaf, Maybe, Table, leaves

_PREFIXES = (ports.PAST_PREFIX, ports.STATE_PREFIX, ports.WRITTEN_PREFIX, ports.PARAM_PREFIX, ports.GRADIENT_PREFIX)
_RESERVED = tuple(f"{prefix}/" for prefix in _PREFIXES)


def name_outputs(graph: Graph, result: Layout, names: Sequence[str]) -> Layout:
    """Rename the first outputs of `graph`, which are those of `result`, and return `result` under the new names."""
    old = [leaf.name for leaf in leaves(result)]
    if len(names) != len(old):
        cause = f"`output_names` has {len(names)}, but the result has {len(old)}: {', '.join(old) or 'no array'}"
        raise Refusal(cause, "give one name for each output, in that order")
    inputs = {value.name for value in graph.body.parameters}
    for index, name in enumerate(names):
        if name in names[:index]:
            raise Refusal(f"`output_names` has `{name}` twice")
        if name in inputs or name == "checks" or name.startswith(_RESERVED):
            owner = "an input" if name in inputs else "the compiler's own outputs"
            raise Refusal(f"`output_names` has `{name}`, a name that belongs to {owner}", "choose another")
    graph.output_names[: len(names)] = names
    renamed: Layout = _renamed(result, iter(names))
    return renamed


def _renamed(layout: Layout, names: Iterator[str]) -> Any:
    match layout:
        case Leaf():
            return replace(layout, name=next(names))
        case Group():
            return replace(layout, items=tuple(_renamed(item, names) for item in layout.items))
        case Table():
            return Table(_renamed(layout.row, names))
        case Maybe() | Given() if layout.inner is not None:
            return replace(layout, inner=_renamed(layout.inner, names))
    return layout
