"""`heapq`. Heaps are sifted by the standard library's own Python, so the list has the same order as in CPython."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.libraries.python.common import weak
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue, Rows, item_types, lists

_sift_to_root, _sift_to_leaf = vars(heapq)["_siftdown"], vars(heapq)["_siftup"]


@library.inline(heapq.heappush)
def _push(heap: list[Any], item: Any, /) -> None:
    heap.append(item)
    _sift_to_root(heap, 0, len(heap) - 1)


@library.inline(heapq.heapreplace)
def _replace(heap: list[Any], item: Any, /) -> Any:
    least, heap[0] = heap[0], item
    _sift_to_leaf(heap, 0)
    return least


@library.inline(heapq.heappop)
def _pop(heap: list[Any], /) -> Any:
    last = heap.pop()
    return _replace(heap, last) if heap else last


@library.inline(heapq.heappushpop)
def _push_then_pop(heap: list[Any], item: Any, /) -> Any:
    return _replace(heap, item) if heap and heap[0] < item else item


@library.inline(heapq.heapify)
def _heapify(heap: list[Any], /) -> None:
    for place in range(len(heap) // 2 - 1, -1, -1):
        _sift_to_leaf(heap, place)


@library.inline(heapq.nsmallest)
def _smallest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key)[: max(n, 0)]


@library.inline(heapq.nlargest)
def _largest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


# Comparing items that hold lists is much code, which the interpreter's loops would compile many times over. So for
# those, the same sifting is done on the items' positions, in loops that are built once.


class _Sifting:
    def __init__(self, vm: Interpreter, heap: PyValue) -> None:
        self.vm, self.heap, self.rows = vm, heap, lists.to_rows(vm, lists.content(vm, heap))
        self.order = op.arange(0, self.rows.length, 1)

    @staticmethod
    def suits(vm: Interpreter, heap: PyValue) -> bool:
        items = lists.content(vm, heap) if type(heap) is list else ()
        leaves = list(_leaves(items.form)) if isinstance(items, Rows) else []
        return item_types.Nested in leaves and object not in leaves

    def _is_less(self, order: Tensor, a: Tensor, b: Tensor) -> Tensor:
        vm, mark = self.vm, self.vm.heap.mark()
        first, second = (lists.item(vm, self.rows, weak(op.Gather(order, place))) for place in (a, b))
        less = op.tensor(vm.truth(vm.binary("lt", first, second)))
        vm.heap.rollback(mark)
        return Tensor(less.value)

    def to_root(self, start: Tensor, place: Tensor) -> None:
        def climb(trip: Tensor, order: Tensor, place: Tensor) -> Any:
            parent = (place - 1) // 2
            moves = self._is_less(order, place, parent)
            return moves & (parent > start), [_swapped(order, place, op.Where(moves, parent, place)), parent], []

        self.order = op.loop(None, place > start, [self.order, place], climb)[0][0]

    def to_leaf(self, start: Tensor) -> None:
        end = op.tensor(self.rows.length)

        def sink(trip: Tensor, order: Tensor, place: Tensor) -> Any:
            left = 2 * place + 1
            stays_left = op.cond(left + 1 < end, lambda: self._is_less(order, left, left + 1), lambda: np.True_)
            child = op.Where(stays_left, left, left + 1)
            return 2 * child + 1 < end, [_swapped(order, place, child), child], []

        self.order, place = op.loop(None, 2 * start + 1 < end, [self.order, start], sink)[0]
        self.to_root(start, place)

    def store(self) -> None:
        lists.store(self.vm, self.heap, replace(lists.take(self.vm, self.rows, self.order), length=self.rows.length))


def _leaves(form: item_types.Form) -> Iterator[type]:
    """`Nested` for each list of any length in an item, and `object` for each part that may compare by its own code."""
    if isinstance(form, item_types.Nested):
        yield from (item_types.Nested, *_leaves(form.item))
    elif isinstance(form, item_types.Record) and form.kind in (tuple, list, dict):
        yield from (leaf for field in form.fields for leaf in _leaves(field))
    elif isinstance(form, item_types.Variants):
        yield from (leaf for part in form.forms for leaf in _leaves(part))
    elif isinstance(form, item_types.Record) or not isinstance(getattr(form, "value", None), str | None):
        yield object


def _swapped(order: Tensor, a: Tensor, b: Tensor) -> Tensor:
    places = op.arange(0, order.size_of(0), 1)
    return op.Where(op.Equal(places, a), op.Gather(order, b), op.Where(op.Equal(places, b), op.Gather(order, a), order))


def _position(place: PyValue) -> Tensor:
    return Tensor(op.tensor(place, np.int64).value)


@library.define(_sift_to_root)
def sift_to_root(vm: Interpreter, heap: PyValue, start: PyValue, place: PyValue, /) -> PyValue:
    if not _Sifting.suits(vm, heap):
        return DECLINE
    sifting = _Sifting(vm, heap)
    sifting.to_root(_position(start), _position(place))
    sifting.store()


@library.define(_sift_to_leaf)
def sift_to_leaf(vm: Interpreter, heap: PyValue, start: PyValue, /) -> PyValue:
    if not _Sifting.suits(vm, heap):
        return DECLINE
    sifting = _Sifting(vm, heap)
    sifting.to_leaf(_position(start))
    sifting.store()
