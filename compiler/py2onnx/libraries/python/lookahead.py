"""The iterators that are simplest to compile by reading ahead: `cycle`, `tee`, `groupby` and `heapq.merge`.

Each has a quick form for input that can be read early without anybody noticing, and one that reads as Python does.
"""

from __future__ import annotations

import heapq
import itertools
import types
from collections.abc import Iterator
from typing import Any

from py2onnx.libraries.python.common import END, MISSING, pinned
from py2onnx.libraries.python.library import library
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Closure, Interpreter, PyValue, Range, Rows

_READ_LATE = "read late"  # a remedy


@library.define()
def _can_read_early(vm: Interpreter, iterable: PyValue, key: PyValue = None) -> PyValue:
    """Whether reading `iterable` and calling `key` do the same at any time. A write that changes that undoes it."""
    is_lambda = getattr(key, "__name__", "") == "<lambda>"
    if isinstance(key, (Closure, types.FunctionType)):
        if not is_lambda or (key.cells if isinstance(key, Closure) else key.__closure__):
            return False
    elif key is not None and not isinstance(key, (type, types.BuiltinFunctionType)):
        return False
    iterable = vm.lift(iterable)
    if type(iterable) in (tuple, Rows, range, Range, str, bytes):
        return True
    if _READ_LATE in vm.remedies or not (isinstance(iterable, Array) or type(iterable) is list):
        return False
    cell = iterable.storage if isinstance(iterable, Array) else vm.heap.contents_cell(iterable)
    parser.forbid_writes(vm, cell, "this changes what an iterator has read already", remedy=_READ_LATE)
    return True


@library.inline(itertools.cycle)
def _cycle(iterable: Any, /) -> Iterator[Any]:
    return _round(list(iterable)) if _can_read_early(iterable) else _cycle_late(iter(iterable))


def _round(items: list[Any]) -> Iterator[Any]:
    place = 0
    while items:
        yield items[place]
        place = (place + 1) % len(items)


def _cycle_late(source: Any) -> Iterator[Any]:
    seen: list[Any] = []
    place = 0
    while _has_item(source, seen, place) or seen:
        place = place % len(seen)
        yield seen[place]
        place += 1


def _has_item(source: Any, seen: list[Any], place: int) -> bool:
    """Whether `seen[place]` exists, after taking one more from `source` if need be."""
    if place == len(seen):
        item = next(source, END)
        if item is not END:
            seen.append(item)
    return place < len(seen)


@library.inline(itertools.tee)
def _tee(iterable: Any, n: int = 2, /) -> tuple[Any, ...]:
    count = pinned(n, "the number of iterators")
    if _can_read_early(iterable):
        items = list(iterable)
        return tuple([iter(items) for _ in range(count)])
    source, seen = iter(iterable), []  # type: ignore[var-annotated]
    return tuple([_follow(source, seen) for _ in range(count)])


def _follow(source: Any, seen: list[Any]) -> Iterator[Any]:
    place = 0
    while _has_item(source, seen, place):
        yield seen[place]
        place += 1


@library.inline(itertools.groupby)
def _group(iterable: Any, key: Any = None) -> Iterator[Any]:
    return _whole_groups(iterable, key) if _can_read_early(iterable, key) else _Grouping(iter(iterable), key).groups()


def _whole_groups(iterable: Any, key: Any) -> Iterator[Any]:
    label: Any = MISSING
    group: list[Any] = []
    for item in iterable:
        own = item if key is None else key(item)
        if label is MISSING:
            label = own
        elif not label == own:
            yield label, iter(group)
            group.clear()  # Python's group is used up once the next is asked for
            label, group = own, []
        group.append(item)
    if label is not MISSING:
        yield label, iter(group)
        group.clear()


class _Grouping:
    """One item is held at most: that which has been read, and which no group has given out yet."""

    def __init__(self, source: Any, key: Any) -> None:
        self.source, self.key, self.number = source, key, 0
        self.item: Any = END
        self.label: Any = END

    def holds_item(self) -> bool:
        if self.item is END:
            item = self.item = next(self.source, END)
            if item is not END:
                self.label = item if self.key is None else self.key(item)
        return self.item is not END

    def groups(self) -> Iterator[Any]:
        current: Any = MISSING
        while self.holds_item():
            if current is not MISSING and current == self.label:
                self.item = END
            else:
                current = self.label
                yield current, self.members(current, self.number)
                self.number += 1

    def members(self, label: Any, number: int) -> Iterator[Any]:
        while number == self.number and self.holds_item() and label == self.label:
            item, self.item = self.item, END
            yield item


@library.inline(heapq.merge)
def _merge(*iterables: Any, key: Any = None, reverse: bool = False) -> Any:
    """Takes the best head each time, as `heapq` does, so unsorted inputs give the same order too."""
    if all([_can_read_early(iterable, key) for iterable in iterables]):  # noqa: C419
        return _merge_lists([list(iterable) for iterable in iterables], key, reverse)
    streams = [((item if key is None else key(item), item) for item in iterable) for iterable in iterables]
    merged: Any = streams[0]
    for stream in streams[1:]:
        merged = _merge_two(merged, stream, reverse)
    return (item for _, item in merged)


def _merge_two(first: Any, second: Any, reverse: bool) -> Iterator[Any]:
    a: Any = next(first, END)
    b: Any = next(second, END)
    while a is not END or b is not END:
        takes_second = a is END or (b is not END and (a[0] < b[0] if reverse else b[0] < a[0]))
        yield b if takes_second else a
        if takes_second:
            b = next(second, END)
        else:
            a = next(first, END)


def _merge_lists(queues: list[Any], key: Any, reverse: bool) -> Iterator[Any]:
    merged = queues[0] if queues else []
    for second in queues[1:]:
        first, merged, i, j = merged, [], 0, 0
        while i < len(first) and j < len(second):
            a, b = (first[i], second[j]) if key is None else (key(first[i]), key(second[j]))
            if a < b if reverse else b < a:
                merged.append(second[j])
                j += 1
            else:
                merged.append(first[i])
                i += 1
        merged = merged + first[i:] + second[j:]
    return iter(merged)
