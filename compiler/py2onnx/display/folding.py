"""Which groups of a picture are open, and the boxes that result."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from py2onnx.display.flow import Group, Nest, Vertex

# About what one screen holds at a size that can be read.
_MOST_BOXES = 34
_MOST_ROWS = 21
_FEW_BOXES = 8
_MOST_TRIES = 150

_CALLS = ("layer", "function")
_Children: TypeAlias = dict[Group | None, dict[Group, None]]


@dataclass(eq=False)
class Box:
    """One vertex, or those of a closed `group`."""

    nest: Nest  # the open groups around it
    group: Group | None
    members: list[Vertex] = field(default_factory=list)
    sources: dict[Box, None] = field(default_factory=dict)  # an ordered set

    def follows(self, other: Box) -> bool:
        found = [self]
        seen = {self}
        for box in found:
            found += [source for source in box.sources if source not in seen]
            seen.update(box.sources)
        return other in seen


def fold(vertices: list[Vertex], depth: int | None) -> list[Box]:
    """With calls opened to `depth`. Without one, as much is open as fits a screen."""
    if depth is not None:
        calls = ([group for group in vertex.nest if group.kind in _CALLS] for vertex in vertices)
        closed = {group for nest in calls for group in nest[depth:]}
        return _boxes(vertices, set(_members(vertices)) - closed)
    if len(vertices) <= 2 * _MOST_BOXES and _fits(everything := _boxes(vertices, set(_members(vertices)))):
        return everything
    _gather_runs(vertices)
    return _boxes(vertices, _worth_opening(vertices))


def operator_counts(vertices: list[Vertex]) -> Counter[str]:
    return Counter(v.title for v in vertices if v.kind == "operator" or (v.kind == "control" and v.line))


def _members(vertices: list[Vertex]) -> dict[Group, list[Vertex]]:
    members = defaultdict(list)
    for vertex in vertices:
        for group in vertex.nest:
            members[group].append(vertex)
    return members


def _children(vertices: list[Vertex]) -> _Children:
    children: _Children = defaultdict(dict)
    for vertex in vertices:
        for outer, inner in zip((None, *vertex.nest), vertex.nest):
            children[outer][inner] = None
    return children


def _boxes(vertices: list[Vertex], opened: set[Group]) -> list[Box]:
    boxes: list[Box] = []
    box_of: dict[Vertex, Box] = {}
    latest: dict[Group | None, Box] = {}
    sizes = Counter(group for vertex in vertices for group in vertex.nest)
    # A layer of one operator is one box either way, and closed it shows both names.
    opened = {group for group in opened if group.kind != "join" and (sizes[group] > 1 or group.kind not in _CALLS)}
    for vertex in vertices:
        nest = tuple(itertools.takewhile(opened.__contains__, vertex.nest))
        group = vertex.nest[len(nest)] if len(nest) < len(vertex.nest) else None
        sources = dict.fromkeys(box_of[source] for source in vertex.sources)
        box = latest.get(group) if group else None
        # Data that leaves a group and comes back, as to a layer's backward pass, gets a second box.
        if box is None or any(s is not box and s not in box.sources and s.follows(box) for s in sources):
            box = latest[group] = Box(nest, group)
            boxes.append(box)
        sources.pop(box, None)
        box.members.append(vertex)
        box.sources.update(sources)
        box_of[vertex] = box
    return boxes


def _rows(boxes: list[Box]) -> int:
    """The longest chain. A box may have gained a source that was made after it, so one sweep is not enough."""
    rows = dict.fromkeys(boxes, 1)
    for _ in boxes:
        before = sum(rows.values())
        for box in boxes:
            rows[box] = 1 + max((rows[source] for source in box.sources), default=0)
        if sum(rows.values()) == before:
            break
    return max(rows.values(), default=0)


def _fits(boxes: list[Box]) -> bool:
    return len(boxes) <= _MOST_BOXES and _rows(boxes) <= _MOST_ROWS


def _gather_runs(vertices: list[Vertex]) -> None:
    """Put calls in a row that differ only by a number in a `run`. Opened, it shows the first, and the `rest` as one."""
    children, wrappers = _children(vertices), dict[Group, Nest]()

    def likeness(group: Group) -> Hashable:
        return re.sub(r"\d+", "", group.title), _sort_of(group, children)

    for siblings in list(children.values()):
        for _, alike in itertools.groupby((group for group in siblings if group.kind in _CALLS), likeness):
            first, *others = alike
            if len(others) > 1:
                run, rest = Group("run", ""), Group("rest", "")
                wrappers |= {first: (run,), **dict.fromkeys(others, (run, rest))}
    for vertex in vertices:
        vertex.nest = tuple(each for group in vertex.nest for each in (*wrappers.get(group, ()), group))


def _worth_opening(vertices: list[Vertex]) -> set[Group]:
    """Loops first, then the largest calls, one of each sort, and last what is left over."""
    members, children = _members(vertices), _children(vertices)
    opened: set[Group] = set()
    sorts: set[Hashable] = set()
    shown = _boxes(vertices, opened)

    def urgency(group: Group) -> tuple[int, int]:
        return {"if": 1, "line": 0}.get(group.kind, 2), len(members[group]) * (4 if group.kind == "loop" else 1)

    def with_arms(group: Group) -> Iterator[Group]:
        yield group
        yield from (arm for arm in children[group] if arm.kind == "arm")

    waiting = list(children[None])
    for _ in range(_MOST_TRIES):
        if not waiting:
            break
        group = max(waiting, key=urgency)
        waiting.remove(group)
        # What one line of the source has made is opened only where there is little else to see.
        is_basic = group.kind in ("line", *_CALLS) and len({vertex.line for vertex in members[group]} - {""}) == 1
        is_repeat = group.kind in _CALLS and _sort_of(group, children) in sorts
        if group.kind in ("join", "rest") or is_repeat or (is_basic and len(shown) > _FEW_BOXES):
            continue
        boxes = _boxes(vertices, opened | set(with_arms(group)))
        is_nearly_all = len(members[group]) > 0.6 * len(vertices) and len(shown) <= _FEW_BOXES
        is_nearly_all &= len(boxes) < 2 * _MOST_BOXES
        if _fits(boxes) or len(boxes) == len(shown) or (is_nearly_all and group.kind != "line"):
            shown = boxes
            opened.update(with_arms(group))
            sorts.add(_sort_of(group, children))
            waiting += [inner for each in with_arms(group) for inner in children[each] if inner not in opened]
    return opened


def _sort_of(group: Group, children: _Children) -> Hashable:
    return group.detail or group.title, frozenset(inner.detail for inner in children[group] if inner.kind == "layer")
