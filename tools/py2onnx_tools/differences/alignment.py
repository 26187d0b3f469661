"""Pairing the vertices of two models from their outputs backwards, and reporting what differs."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from py2onnx.display import notation
from py2onnx.program.ports import type_text
from py2onnx_tools.comparison import absolute_errors, summary
from py2onnx_tools.differences.dataflow import Dataflow, Vertex, colours

_LOOKAHEAD = 4  # how far towards the inputs two vertices are compared, to judge whether they are a pair
_LONGEST_INSERTION = 3


@dataclass(frozen=True)
class Difference:
    sign: str  # "~" changed, "-" only in the first, "+" only in the second
    text: str
    place: str = ""


def model_differences(first: onnx.ModelProto, second: onnx.ModelProto) -> list[Difference]:
    return [*_interface_differences(first, second), *_Alignment(Dataflow(first), Dataflow(second)).differences()]


def value_change(old: Any, new: Any) -> str | None:
    """How a stored value or an attribute has changed, and by how much; None if it has not."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        changes = ((index, value_change(*pair)) for index, pair in enumerate(zip(old, new)))
        return next((f"item {index}: {change}" for index, change in changes if change), None)
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and summary(old) == summary(new):
        errors = absolute_errors(old, new)
        differing = int(np.count_nonzero(old != new if old.dtype.kind in "iu" else errors))
        if differing and old.size > notation.SMALL:
            return f"{summary(old)}, {differing} of {old.size} values differ, by up to {errors.max():.4g}"
        if old.size > notation.SMALL or notation.array_values(old) == notation.array_values(new):
            return None
        amount = f" (by up to {errors.max():.4g})" if old.ndim and old.dtype.kind == "f" else ""
        return f"{notation.array_values(old)} -> {notation.array_values(new)}{amount}"
    return None if _spelt(old) == _spelt(new) else f"{_spelt(old)} -> {_spelt(new)}"


def _spelt(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size <= notation.SMALL:
        return f"{summary(value)} {notation.array_values(value)}"
    return summary(value) if isinstance(value, (np.ndarray, list)) else str(value)


def _interface_differences(first: onnx.ModelProto, second: onnx.ModelProto) -> Iterator[Difference]:
    old, new = ({item.domain or "ai.onnx": item.version for item in model.opset_import} for model in (first, second))
    for domain in sorted(old.keys() | new.keys()):
        if old.get(domain) != new.get(domain):
            yield Difference("~", f"operator set {domain}: {old.get(domain, 'none')} -> {new.get(domain, 'none')}")
    for role in ("input", "output"):
        for a, b in itertools.zip_longest(getattr(first.graph, role), getattr(second.graph, role)):
            if a is None or b is None:
                info = b if a is None else a
                yield Difference("+" if a is None else "-", f"{role} `{info.name}`: {type_text(info.type)}")
            elif type_text(a.type, dimension_names=False) != type_text(b.type, dimension_names=False):
                yield Difference("~", f"{role} `{b.name}`: {type_text(a.type)} -> {type_text(b.type)}")


class _Alignment:
    def __init__(self, first: Dataflow, second: Dataflow) -> None:
        self.first, self.second = first, second
        everything = first.vertices + second.vertices
        self.exact = colours(everything, Vertex.signature)
        self.outline = colours(everything, lambda vertex: vertex.operator)
        self.partner: dict[Vertex, Vertex] = {}
        self.seen: set[tuple[Vertex, Vertex]] = set()
        self.found: list[tuple[Vertex, Difference]] = []
        self.moved: set[tuple[Vertex, Vertex]] = set()
        self.likeness = functools.cache(self._likeness)

    def differences(self) -> list[Difference]:
        roots = [(a, self.second.roots[key], key) for key, a in self.first.roots.items() if key in self.second.roots]
        pending = collections.deque((a, b, key, None) for a, b, key in roots)
        while pending:
            pending.extend(self._pair(*pending.popleft()))
        self._report_unpaired(self._report_moves())
        if not self.found:  # never call two models equal on the strength of a guessed pairing
            self.found = [
                (b, Difference("~", f"{key} is wired differently")) for a, b, key in roots if not self._same(a, b)
            ]
        order = {vertex: at for flow in (self.first, self.second) for at, vertex in enumerate(flow.vertices)}
        return [difference for _, difference in sorted(self.found, key=lambda entry: order[entry[0]])]

    def _same(self, a: Vertex, b: Vertex) -> bool:
        return self.exact[a] == self.exact[b]

    def _pair(self, a: Vertex, b: Vertex, role: str, users: tuple[Vertex, Vertex] | None) -> Iterator[Any]:
        """Compare what stands in the same `role` in both models, and yield the pairs of their inputs."""
        if self.partner.get(a) is b:
            return
        if self.outline[a] != self.outline[b]:
            a, b = self._skip_insertions(a, b)
        user, place = (users[1], _place(*users)) if users else (b, "")
        if a.kind == b.kind == "constant":
            is_literal = notation.is_literal(b.attributes["value"])
            if not self._same(a, b) and (is_literal or (a, b) not in self.seen):
                self._compare_attributes(a, b, user, f"constant, {role}" if is_literal else f"weight `{b.name}`", place)
            self.seen.add((a, b))
        elif a in self.partner or b in self.partner or not _comparable(a, b):
            if self.partner.get(a) is not b and not self._same(a, b):
                self.found.append((user, Difference("~", f"{role}: {_describe(a)} -> {_describe(b)}", place)))
        else:
            self.partner[a], self.partner[b] = b, a
            if a.operator != b.operator:
                self.found.append((b, Difference("~", f"operator {a.operator} -> {b.operator}", _place(a, b))))
            elif len(a.inputs) != len(b.inputs):
                change = f"{b.operator}: {len(a.inputs)} -> {len(b.inputs)} inputs"
                self.found.append((b, Difference("~", change, _place(a, b))))
            if not self._same(a, b):
                subject = f"weight `{b.name}`" if b.kind == "input" else b.operator
                self._compare_attributes(a, b, b, subject, _place(a, b) or place)
            for at, pair in enumerate(zip(a.inputs, b.inputs)):
                yield *pair, f"input {at} of {b.operator}", (a, b)

    def _compare_attributes(self, a: Vertex, b: Vertex, at: Vertex, subject: str, place: str) -> None:
        for key in sorted(a.attributes.keys() | b.attributes.keys()):
            if key == "region":
                self._note_move(a, b)
            elif change := value_change(a.attributes.get(key, "unset"), b.attributes.get(key, "unset")):
                label = subject if b.kind in ("constant", "input") else f"{subject} {key}"
                self.found.append((at, Difference("~", f"{label}: {change}", place)))

    def _note_move(self, a: Vertex, b: Vertex) -> None:
        if a.attributes.get("region") != b.attributes.get("region"):
            self.moved.add((a, b))

    def _report_moves(self) -> set[Vertex]:
        """One line for each block. Returns the new or vanished branches and loops that those lines account for."""
        named, blocks = set(), collections.defaultdict(list)
        order = {vertex: at for at, vertex in enumerate(self.second.vertices)}
        for a, b in sorted(self.moved, key=lambda pair: order[pair[1]]):
            node = b
            while a.owner and b.owner and (a.owner, b.owner) in self.moved:  # a body goes with its node
                a, b = a.owner, b.owner
            blocks[a.attributes["region"], b.attributes["region"], a.owner, b.owner].append(node)
        for (old, new, source, target), block in blocks.items():
            lines = [vertex.line for vertex in block]
            place = " .. ".join(dict.fromkeys(filter(None, (lines[0], lines[-1]))))
            subject = block[0].operator if len(block) == 1 else f"{len(block)} nodes"
            ends = []
            for region, owner, adjective in (old, source, "removed"), (new, target, "new"):
                if owner is not None and owner not in self.partner:
                    named.add(owner)
                    region = f"{region} of the {adjective} {_call(owner)}{f' at {owner.line}' * bool(owner.line)}"
                ends.append(region)
            self.found.append((block[0], Difference("~", f"{subject} moved from {ends[0]} to {ends[1]}", place)))
        return named

    def _skip_insertions(self, a: Vertex, b: Vertex) -> tuple[Vertex, Vertex]:
        """Step over a few nodes on one side, if what lies behind them is the better match for the other side."""
        options = [(a, b, 0)]
        options += [(behind, b, steps) for behind, steps in self._behind(a)]
        options += [(a, behind, steps) for behind, steps in self._behind(b)]

        def merit(option: tuple[Vertex, Vertex, int]) -> float:
            x, y, steps = option
            if x in self.partner or y in self.partner:
                return 1 - 0.1 * steps if self.partner.get(x) is y else -1
            return self.likeness(x, y, _LOOKAHEAD) - 0.1 * steps

        return max(options, key=merit)[:2]

    def _behind(self, vertex: Vertex) -> Iterator[tuple[Vertex, int]]:
        level = [vertex]
        for steps in range(1, _LONGEST_INSERTION + 1):
            free = [item for item in level if item.kind != "input" and item not in self.partner]
            level = list(dict.fromkeys(source for item in free for source in item.inputs if source.kind != "constant"))
            yield from ((source, steps) for source in level[:16])

    def _likeness(self, a: Vertex, b: Vertex, depth: int) -> float:
        if self.outline[a] == self.outline[b]:
            return 1.0 if self._same(a, b) else 0.95
        if a.kind != b.kind or not depth:
            return 0.0
        inputs = sum(self.likeness(x, y, depth - 1) for x, y in zip(a.inputs, b.inputs))
        return 0.45 * (a.operator == b.operator) + 0.45 * inputs / max(len(a.inputs), len(b.inputs), 1)

    def _report_unpaired(self, named: set[Vertex]) -> None:
        """What is left is in one model only, unless the other has an equal left over, as in code that is never used."""
        left = []
        for flow in (self.first, self.second):
            used = {source for vertex in flow.vertices for source in vertex.inputs} | set(flow.roots.values())
            spare = (v for v in flow.vertices if v.kind == "node" or (v.kind == "constant" and v not in used))
            spare = (v for v in spare if v not in named and not (v.operator == "Identity" and v.owner in named))
            left.append([vertex for vertex in spare if vertex not in self.partner])
        for sign, mine, theirs in ("-", left[0], left[1]), ("+", left[1], left[0]):
            equals = collections.Counter(vertex.signature() for vertex in theirs)
            for vertex in mine:
                equals[vertex.signature()] -= 1
                if equals[vertex.signature()] < 0:
                    text = _call(vertex) if vertex.kind == "node" else f"unused {_describe(vertex)}"
                    self.found.append((vertex, Difference(sign, text, vertex.line)))


def _call(node: Vertex) -> str:
    """`Mul(x, 0.5)`"""

    def operand(vertex: Vertex) -> str:
        if vertex.kind == "constant" and notation.is_literal(vertex.attributes["value"]):
            return notation.array_values(vertex.attributes["value"])
        return vertex.name or "_"

    return f"{node.operator}({', '.join(map(operand, node.inputs))})"


def _comparable(a: Vertex, b: Vertex) -> bool:
    return a.kind == b.kind and (a.kind == "node" or a.operator == b.operator)


def _place(a: Vertex, b: Vertex) -> str:
    return " -> ".join(dict.fromkeys(filter(None, (a.line, b.line))))


def _describe(vertex: Vertex) -> str:
    if vertex.kind == "constant":
        return f"constant {_spelt(vertex.attributes['value'])}"
    if vertex.kind == "input":
        return f"`{vertex.name}` ({vertex.operator})" if vertex.name else vertex.operator
    return f"{vertex.operator} at {vertex.line}" if vertex.line else vertex.operator
