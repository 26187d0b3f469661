"""Changing lists and deques in place."""

from __future__ import annotations

from collections import deque
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import SequenceType, Value
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index
from py2onnx.libraries.python import searching, sequences
from py2onnx.libraries.python.common import is_empty_form, methods, weak
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, PyValue, Rows, item_types, lists


class BoundedDeque(deque[Any]):
    """A deque whose `maxlen` is known only at run time, and so is kept in the heap, as the attribute `limit`."""


@library.define(deque.maxlen)
def limit_of(vm: Interpreter, self: PyValue, /) -> PyValue:
    if isinstance(self, BoundedDeque):
        return vm.getattr(self, "limit")
    return deque.maxlen.__get__(self) if isinstance(self, deque) else None


@library.define(deque)
def new_deque(vm: Interpreter, iterable: PyValue = (), maxlen: Index | None = None) -> PyValue:
    if maxlen is not None:
        vm.check(op.greater_equal(maxlen, 0), ValueError, "maxlen must be non-negative")
    if isinstance(maxlen, Tensor):
        made = parser.allocate(vm, BoundedDeque)
        vm.setattr(made, "limit", maxlen)
    else:
        made = parser.allocate(vm, deque, deque(maxlen=maxlen))
    extend(vm, made, iterable)
    return made


@library.define(list.__init__)
def initialise_list(vm: Interpreter, self: PyValue, iterable: PyValue = (), /) -> None:
    lists.store(vm, self, vm.items(iterable))


@library.define(deque.__init__)
def initialise_deque(vm: Interpreter, self: PyValue, /, iterable: PyValue = (), maxlen: int | None = None) -> None:
    if maxlen != self.maxlen:
        if not vm.heap.birth(self):
            raise Refusal("changing the `maxlen` of a deque is not supported", "make a new deque")
        deque.__init__(self, (), maxlen)
    clear(vm, self)
    extend(vm, self, iterable)


@library.define(*methods("copy __copy__", list, deque))
def copy(vm: Interpreter, self: PyValue, /) -> PyValue:
    items = lists.content(vm, self)
    return vm.new_list(items) if isinstance(self, list) else new_deque(vm, items, limit_of(vm, self))


@library.define(list.clear, deque.clear)
def clear(vm: Interpreter, self: PyValue, /) -> None:
    lists.store(vm, self, ())


# Adding items


def _drop_excess(vm: Interpreter, self: Any, place: int) -> None:
    """After one item was added to a deque, keep it within its `maxlen`."""
    if (limit := limit_of(vm, self)) is not None:
        is_over = vm.truth(op.greater(lists.length(lists.content(vm, self)), limit))
        vm.branch(is_over, lambda: delete_item(vm, self, place), lambda: None)


@library.define(list.append, deque.append)
def append(vm: Interpreter, self: PyValue, value: object, /) -> None:
    lists.append(vm, self, value)
    _drop_excess(vm, self, 0)


@library.define(deque.appendleft)
def append_left(vm: Interpreter, self: PyValue, value: object, /) -> None:
    lists.store(vm, self, _inserted(vm, lists.content(vm, self), 0, value))
    _drop_excess(vm, self, -1)


@library.define(list.extend, deque.extend)
def extend(vm: Interpreter, self: PyValue, iterable: PyValue, /) -> None:
    if isinstance(iterable, parser.Iterator):  # it may look at the items that it has added so far
        return vm.each(iterable, lambda item: vm.call(list.append, self, item))
    added, items, limit = vm.items(iterable), lists.content(vm, self), limit_of(vm, self)
    items = added if is_empty_form(items) else lists.concatenate(vm, items, added)
    if limit is not None:
        items = sequences.sliced(vm, items, slice(weak(op.maximum(lists.length(items) - limit, 0)), None))
    lists.store(vm, self, items)


@library.inline(deque.extendleft)
def _extend_left(self: deque[Any], iterable: Any) -> None:
    for item in list(iterable):
        deque.appendleft(self, item)


@library.define(list.__iadd__, deque.__iadd__)
def add_in_place(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
    if isinstance(other, Array):  # Python asks the array first, so `items += array` is an addition of arrays
        return NotImplemented
    extend(vm, self, other)
    return self


@library.define(deque.__add__)
def add_deques(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
    return add_in_place(vm, copy(vm, self), other) if isinstance(other, deque) else NotImplemented


@library.define(list.__imul__)
def multiply_in_place(vm: Interpreter, self: PyValue, times: Index, /) -> PyValue:
    lists.store(vm, self, sequences.repeated(vm, lists.content(vm, self), times))
    return self


def _inserted(vm: Interpreter, items: lists.Items, place: Index, value: PyValue) -> lists.Items:
    if is_empty_form(items):
        return (value,)
    if isinstance(items, tuple) and isinstance(place, int):
        return (*items[:place], value, *items[place:])
    form = item_types.merge(lists.form_of_items(vm, items), item_types.form_of(vm, value))
    old, new = lists.to_rows(vm, items, form), lists.to_rows(vm, (value,), form)

    def with_it(column: Value, one: Value) -> Value:
        if isinstance(column.type, SequenceType):
            return op.SequenceInsert(column, op.SequenceAt(one, 0), place)
        if isinstance(place, int) and place == 0:
            return op.Concat([one, column], 0).value
        return op.Concat([Tensor(column)[:place], one, Tensor(column)[place:]], 0).value

    pool = parser.new_pool(vm, old.pool, new.pool) if item_types.is_mutable(form) else None
    return Rows(form, tuple(map(with_it, old.columns, new.columns)), op.known(old.length + 1), pool)


@library.define(list.insert, deque.insert)
def insert(vm: Interpreter, self: PyValue, index: Index, value: object, /) -> None:
    items = lists.content(vm, self)
    if (limit := limit_of(vm, self)) is not None:
        vm.check(op.less(lists.length(items), limit), IndexError, "deque already at its maximum size")
    place = sequences.slice_indices(slice(index, None), lists.length(items))[0]
    lists.store(vm, self, _inserted(vm, items, place, value))


# Replacing and removing items


@library.define(list.__setitem__, deque.__setitem__)
def set_item(vm: Interpreter, self: PyValue, index: PyValue, value: object, /) -> None:
    if isinstance(index, slice) and isinstance(self, list):
        return _set_slice(vm, self, sequences.to_slice(vm, index), vm.items(value))
    lists.assign(vm, self, sequences.to_index(vm, self, index), value)


def _set_slice(vm: Interpreter, self: Any, item: slice, new: lists.Items) -> None:
    items = lists.content(vm, self)
    start, stop, step = sequences.slice_indices(item, lists.length(items))
    if isinstance(step, int) and step == 1:
        front = () if item.start is None else sequences.sliced(vm, items, slice(None, start))
        back = () if item.stop is None else sequences.sliced(vm, items, slice(weak(op.maximum(start, stop)), None))
        return lists.store(vm, self, lists.concatenate(vm, lists.concatenate(vm, front, new), back))

    def spread() -> None:
        vm.call(_spread, self, vm.call(range, start, stop, step), new)

    vm.branch(vm.truth(op.equal(step, 1)), lambda: _set_slice(vm, self, slice(start, stop), new), spread)


def _spread(items: list[Any], places: range, values: tuple[Any, ...]) -> None:
    if len(places) != len(values):
        raise ValueError("attempt to assign a sequence to an extended slice of another size")
    for place, value in zip(places, values):
        list.__setitem__(items, place, value)


def _without(items: tuple[Any, ...], places: range) -> list[Any]:
    return [item for place, item in enumerate(items) if place not in places]


@library.define(list.__delitem__, deque.__delitem__)
def delete_item(vm: Interpreter, self: PyValue, index: PyValue, /) -> None:
    items = lists.content(vm, self)
    if not isinstance(index, slice):
        place = _valid(vm, items, sequences.to_index(vm, self, index), "list assignment index out of range")
        return lists.store(vm, self, lists.remove(vm, items, place))
    item = sequences.to_slice(vm, index)
    if item.step is None:
        return _set_slice(vm, self, item, ())
    places = vm.call(range, *sequences.slice_indices(item, lists.length(items)))
    lists.store(vm, self, vm.items(vm.call(_without, items, places)))


def _valid(vm: Interpreter, items: lists.Items, index: Index, message: str) -> Index:
    if is_empty_form(items):
        raise Raised(IndexError(message))
    if isinstance(index, int) and index in (0, -1):
        vm.check(vm.truth(lists.length(items)), IndexError, message)
        place: Index = op.known(lists.length(items) - 1) if index else 0
        return place
    return lists.position(vm, items, index, message)


@library.define(list.pop, deque.pop)
def pop(vm: Interpreter, self: PyValue, index: PyValue = -1, /) -> PyValue:
    items = lists.content(vm, self)
    from_an_end = isinstance(index, int) and index in (0, -1)
    message = f"pop from empty {vm.type_of(self).__name__}" if from_an_end else "pop index out of range"
    place = _valid(vm, items, conversions.to_index(vm, index), message)
    since = vm.heap.tick()
    value = lists.item(vm, items, place)
    lists.store(vm, self, lists.remove(vm, items, place))
    rest = lists.content(vm, self)
    if isinstance(items, Rows) and isinstance(rest, Rows) and rest.pool and rest.pool not in rest.pool.aliases:
        for cell in [cell for cell in rest.pool.aliases if cell.birth > since]:  # the item is in the list no longer
            del rest.pool.aliases[cell], cell.aliases[rest.pool]
    return value


@library.define(deque.popleft)
def pop_left(vm: Interpreter, self: PyValue, /) -> PyValue:
    return pop(vm, self, 0)


@library.define(list.remove, deque.remove)
def remove(vm: Interpreter, self: PyValue, value: PyValue, /) -> None:
    place = searching.index(vm, self, value)
    lists.store(vm, self, lists.remove(vm, lists.content(vm, self), place))


# Reordering


@library.define(list.reverse, deque.reverse)
def reverse(vm: Interpreter, self: PyValue, /) -> None:
    lists.store(vm, self, sequences.sliced(vm, lists.content(vm, self), slice(None, None, -1)))


@library.define(deque.rotate)
def rotate(vm: Interpreter, self: PyValue, steps: Index = 1, /) -> None:
    items = lists.content(vm, self)
    if is_empty_form(items):
        return
    size = lists.length(items)
    cut = weak(-steps % op.maximum(size, 1))
    if isinstance(items, tuple) and isinstance(cut, int):
        lists.store(vm, self, items[cut:] + items[:cut])
    else:
        lists.store(vm, self, lists.take(vm, items, (op.arange(size) + cut) % op.maximum(size, 1)))
