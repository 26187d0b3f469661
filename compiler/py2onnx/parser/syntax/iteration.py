"""Iterators, and the loop over any iterable.

An iterator's state is in the heap, so it can be stepped anywhere, under any condition. Most loops take a shorter way:
they count through an indexable source, or let a generator run and hand them its items.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ops import Tensor
from py2onnx.ops.integers import exact
from py2onnx.parser.flow import branches, loops
from py2onnx.parser.lists import lists, write_through
from py2onnx.parser.state import arrays, orders
from py2onnx.parser.state.frames import Exit, Outcome
from py2onnx.parser.state.heap import DEAD, Cell, Marker
from py2onnx.parser.state.values import Array, Conflict, PyValue, Range, Rows, is_number
from py2onnx.parser.syntax import attributes, exceptions

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

DONE = Marker("done")  # what an exhausted iterator gives
STEPWISE = "stepwise"  # with a loop's key, a remedy: take no short cut over its iterator
_MANY_NUMBERS = 32
_PAST_THE_END = 2**62
_OWN_ITERATION = (tuple, list, collections.deque)


@dataclass(frozen=True)
class Site:
    """What is known of a loop from its text."""

    key: Hashable
    may_leave: bool  # before the items run out
    has_else: bool = False

    @classmethod
    def here(cls, vm: Interpreter, may_leave: bool) -> Site:
        return cls(tuple(frame.node for frame in vm.frames[-2:]), may_leave)

    def used_up(self) -> Conflict:
        """The state of an iterator that this loop took a short cut over."""
        return Conflict("this iterator is used both by a loop and elsewhere", remedy=(STEPWISE, self.key))


@dataclass(frozen=True)
class Indexed:
    """Items by position. A negative length is zero."""

    length: int | Tensor
    item: Callable[[Any], Any]
    over_objects: bool = False
    mutable: tuple[Any, ...] = ()  # the lists whose length this depends on
    iterators: tuple[Iterator, ...] = ()  # that counting through it uses up


class Iterator(Cell):
    """A built-in iterator. All of its state is its content in the heap; two of one class and `kind` can be joined."""

    python_type: Any = collections.abc.Iterator
    kind: Hashable = None

    @classmethod
    def make(cls, vm: Interpreter, *state: Any) -> PyValue:
        iterator = cls(vm.heap, name="the iterator")
        vm.heap.set(iterator, state)
        return iterator

    def step(self, vm: Interpreter) -> PyValue:
        """The next item or DONE, or a `Choice` of them."""
        raise NotImplementedError

    def indexed(self, vm: Interpreter) -> Indexed | None:
        """The remaining items, if they can be had by position."""
        return None

    def push(self, vm: Interpreter, sink: Callable[[Any], Outcome], site: Site) -> bool:
        """Hand every item to `sink`, until it answers RETURN. False, with nothing done, if this is not possible."""
        return False


class Cursor(Iterator):
    """Over a range, array, string, list or tuple. State: the source, the next position, and the direction (±1)."""

    def step(self, vm: Interpreter) -> PyValue:
        source, place, direction = vm.settle(vm.read(self))
        items = indexed(vm, vm.settle(source))
        assert items is not None

        def advance() -> PyValue:
            vm.write(self, (source, op.known(place + direction), direction))
            return items.item(place)

        def end() -> PyValue:
            if items.mutable:  # it stays exhausted, even if the list grows
                vm.write(self, (source, _PAST_THE_END, direction))
            return DONE

        inside = (op.tensor(place) < items.length) & (op.tensor(place) >= 0)
        return vm.branch(branches.decided(vm, inside), advance, end)

    def indexed(self, vm: Interpreter) -> Indexed | None:
        source, place, direction = vm.settle(vm.read(self))
        items = indexed(vm, vm.settle(source))
        assert items is not None
        if not isinstance(direction, int):
            return None
        if isinstance(place, int) and (place, direction) == (0, 1):
            return Indexed(items.length, items.item, items.over_objects, items.mutable, (self,))
        if direction == 1:
            length, item = items.length - place, lambda i: items.item(op.known(place + i))
        else:
            gone = op.greater_equal(place, items.length) if items.mutable else False  # the list has shrunk
            length, item = op.where(gone, 0, place + 1), lambda i: items.item(op.known(place - i))
        return Indexed(op.known(length), item, items.over_objects, items.mutable, (self,))


class Delegate(Iterator):
    """Over an object of the user's. State: the object, and the next index if it has `__getitem__` but no `__next__`."""

    def step(self, vm: Interpreter) -> PyValue:
        source, place = vm.read(self)
        if place is None:
            return exceptions.catching(vm, StopIteration, lambda: vm.call_method(source, "__next__"), DONE)
        vm.write(self, (source, op.known(place + 1)))
        return exceptions.catching(vm, IndexError, lambda: vm.getitem(source, place), DONE)


def step(vm: Interpreter, iterator: PyValue) -> PyValue:
    """The next item of any iterator, or DONE, or a `Choice` of them."""

    def one(source: PyValue) -> PyValue:
        if not isinstance(source, Iterator):
            source = Delegate.make(vm, source, None)
        return DONE if vm.read(source) is DONE else branches.deciding(vm, lambda: source.step(vm))

    return vm.split(iterator, one)


def iterate(vm: Interpreter, value: PyValue) -> PyValue:
    """Python's `iter(value)`."""
    value = vm.settle(vm.lift(value))
    if isinstance(value, Iterator):
        return value
    if indexed(vm, value) is not None:
        return Cursor.make(vm, value, 0, 1)
    kind = vm.type_of(value)
    if (method := attributes.lookup(vm, kind, "__iter__")) is not None:
        return vm.call(attributes.bind(vm, method, value, kind))
    if attributes.lookup(vm, kind, "__getitem__") is not None and not is_number(value):
        return Delegate.make(vm, value, 0)
    raise Raised(TypeError(f"'{kind.__name__}' object is not iterable"))


def indexed(vm: Interpreter, value: PyValue) -> Indexed | None:
    """`value` by position, if it is one of the built-in sequences or an iterator over some."""
    if isinstance(value, Iterator):
        return Indexed(0, lambda i: None) if vm.read(value) is DONE else value.indexed(vm)
    if isinstance(value, Array):
        return _array_rows(vm, value)
    if isinstance(value, (range, Range)):
        start, stride = value.start, value.step
        if isinstance(stride, int) and stride == 1:
            return Indexed(op.known(value.stop - start), lambda i: op.known(i + start))
        return Indexed(range_length(value), lambda i: op.known(i * stride + start))
    if type(value) in (str, bytes):
        value = tuple(value)
    if isinstance(value, Rows) or any(
        getattr(type(value), "__iter__", None) is kind.__iter__ for kind in _OWN_ITERATION
    ):
        items = lists.content(vm, value)
        numbers = isinstance(items, Rows) or (len(items) > _MANY_NUMBERS and all(map(is_number, items)))
        mutable = () if isinstance(value, (tuple, Rows)) else (value,)
        return Indexed(lists.length(items), lambda i: lists.item(vm, value, i), not numbers, mutable)
    return None


def range_length(value: range | Range) -> int | Tensor:
    if isinstance(value, range):
        return max(0, -((value.start - value.stop) // value.step))
    span = exact(op.subtract(value.stop, value.start), value.stop)
    if op.known(value.step) != 1:
        span = -(exact(-span, span) // value.step)
    length: int | Tensor = op.known(op.maximum(span, 0))
    return length


def _array_rows(vm: Interpreter, array: Array) -> Indexed:
    data = vm.data(array)
    if data.ndim == 0:
        raise Raised(TypeError("iteration over a 0-d array"))

    def row(index: int | Tensor) -> PyValue:
        if data.ndim == 1 and array.wrapper is None:
            return op.Gather(vm.data(array), index)
        if data.ndim == 1 and array.wrapped is not None:
            return vm.getitem(array, index)
        if array.wrapper and array.wrapped is None and arrays.SEPARATE_WRAPPERS in vm.remedies:
            return arrays.maybe_view(vm, array, op.Gather(vm.data(array), index), array.wrapper)

        def put(base: Tensor, new: Tensor) -> Tensor:
            return op.ScatterND(base, op.Unsqueeze(op.tensor(index, np.int64), [0]), new)

        order = orders.indexed(orders.of(vm, array), [index, *[slice(None)] * (data.ndim - 1)])
        view = arrays.view(vm, array, lambda base: op.Gather(base, index), put, array.wrapper, order=order)
        view.wrapped = array.wrapped
        return view

    return Indexed(data.size_of(0), row)


def for_each(
    vm: Interpreter, iterable: PyValue, body: Callable[[Any], Outcome], site: Site, pausing: Cell | None = None
) -> Outcome:
    """Run `body(item)` for each item. `pausing` is where to keep the iterator, if the body may yield."""
    iterator = iterate(vm, iterable)
    remedy = (STEPWISE, site.key)
    if pausing:
        vm.heap.set(pausing, iterator)
    elif isinstance(iterator, Iterator) and remedy not in vm.remedies:
        items = indexed(vm, iterator)
        if items is not None and len(set(items.iterators)) == len(items.iterators):
            return _count_through(vm, items, body, site)
        left = vm.heap.new(None)

        def sink(item: PyValue) -> Outcome:
            return branches.finish(vm, body(item), lambda way: _pushed(vm, way, left, site))

        if iterator.push(vm, sink, site):
            vm.write(iterator, site.used_up() if site.may_leave else DONE)
            way = vm.read(left)
            vm.heap.set(left, DEAD)
            return branches.fork_on(vm, way, lambda option: option or Exit.NORMAL)
    return go_on(vm, iterator, body, site)


def _pushed(vm: Interpreter, way: Exit, left: Cell, site: Site) -> Outcome:
    if way in (Exit.NORMAL, Exit.CONTINUE):
        return Exit.NORMAL
    vm.heap.set(left, way if way is not Exit.BREAK or site.has_else else None)
    return Exit.RETURN


def _count_through(vm: Interpreter, items: Indexed, body: Callable[[Any], Outcome], site: Site) -> Outcome:
    for iterator in items.iterators:
        vm.write(iterator, site.used_up())
    lengths = [lists.length(lists.content(vm, owner)) for owner in items.mutable]

    def trip(index: int | Tensor) -> Outcome:
        def stays(way: Exit) -> Outcome:
            for owner, before in zip(items.mutable, lengths, strict=True):
                now = vm.heap.get(vm.heap.contents_cell(owner))
                if not isinstance(now, (tuple, Rows)) or lists.difference(lists.length(now), before) != 0:
                    raise Refusal(
                        "this list changes its length while a loop runs over it", remedies=[(STEPWISE, site.key)]
                    )
            return way

        outcome = body(branches.deciding(vm, lambda: items.item(index)))
        for way in (Exit.NORMAL, Exit.CONTINUE):
            if way in branches.exits(outcome) and items.mutable:
                with vm.heap.overlay(outcome[way].changes if isinstance(outcome, dict) else {}):
                    stays(way)
        return outcome

    count = items.length if isinstance(items.length, Tensor) else max(items.length, 0)
    trips = loops.Trips(site.key, trip, count, None, items.over_objects and isinstance(count, int), site.has_else)
    with write_through.iterating(vm, items.mutable):
        outcome = loops.repeat(vm, trips)
    if items.iterators and not site.may_leave and isinstance(outcome, Exit):
        vm.heap.set(items.iterators[0], DONE)
    return outcome


def go_on(vm: Interpreter, iterator: PyValue, body: Callable[[Any], Outcome], site: Site) -> Outcome:
    """The general loop: `while (item := next(iterator, DONE)) is not DONE`."""
    pending = Cell(vm.heap, name="the item")

    def keep(item: PyValue) -> bool:
        vm.heap.set(pending, DEAD if item is DONE else item)
        return item is not DONE

    def trip(index: int | Tensor) -> Outcome:
        item = vm.read(pending)
        vm.heap.set(pending, DEAD)
        return body(item)

    trips = loops.Trips(site.key, trip, None, lambda: vm.split(step(vm, iterator), keep), has_else=site.has_else)
    return loops.repeat(vm, trips)


def collect(vm: Interpreter, iterable: PyValue) -> lists.Items:
    iterable = vm.settle(vm.lift(iterable))
    if type(iterable) in (tuple, list, Rows):
        return lists.copy(vm, lists.content(vm, iterable))
    items = None if isinstance(iterable, Iterator) else indexed(vm, iterable)
    if items and isinstance(items.length, int) and items.length <= (4096 if type(iterable) is range else _MANY_NUMBERS):
        return tuple(items.item(index) for index in range(items.length))
    if isinstance(iterable, (range, Range)):
        return lists.of_numbers(op.arange(iterable.start, iterable.stop, iterable.step), weak=True)
    if isinstance(iterable, Array) and iterable.wrapper is None and vm.data(iterable).ndim == 1:
        return lists.of_numbers(vm.data(iterable), weak=False)
    gathered = vm.new_list()
    vm.each(iterable, lambda item: branches.deciding(vm, lambda: lists.append(vm, gathered, item)))
    return lists.content(vm, gathered)


def unpack(vm: Interpreter, value: PyValue, before: int, after: int | None = None) -> list[Any]:
    """The values for `a, b = value`, or, with `after`, for a target list with a star."""
    value = vm.settle(vm.lift(value))
    items = indexed(vm, value) if not isinstance(value, Iterator) else None
    if items is None:
        value = vm.items(value)
        items = indexed(vm, value)
        assert items is not None
    size = op.maximum(items.length, 0)
    expected = f"expected {before}" if after is None else f"expected at least {before + after}"
    got = f", got {int(size)}" if size.const is not None else ""
    vm.check(size >= before + (after or 0), ValueError, f"not enough values to unpack ({expected}{got})")
    if after is None:
        vm.check(size <= before, ValueError, f"too many values to unpack ({expected})")
    front = [items.item(index) for index in range(before)]
    if after is None:
        return front
    back = [items.item(op.known(size - after + index)) for index in range(after)]
    every = vm.items(value)
    middle = (
        every[before : len(every) - after]
        if isinstance(every, tuple)
        else lists.take(vm, every, op.arange(before, size - after, 1))
    )
    return [*front, vm.new_list(middle), *back]
