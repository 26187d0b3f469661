"""How arrays lie in memory. A graph has no such thing, but a program can see it: flattening is a view or a copy by it.

Each storage cell and each view has an `Order`, or None where that is not certain. What depends on an order that is not
certain must be refused. Storage for which none is recorded is row-major until the program first has an array that may
not be, and uncertain from then on, since results inherit the order of their operands.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Size
from py2onnx.ops import Tensor
from py2onnx.parser.state.heap import Cell
from py2onnx.parser.state.values import Array, Order

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter


@dataclass
class _Knowledge:
    recorded: dict[Cell, Order | None] = field(default_factory=dict)
    gapped: set[Cell] = field(default_factory=set)  # storage that has a view which may have gaps
    mixed_since: float = math.inf  # when the program first had an array that may not be row-major
    last_mixed: int = 0


def _knowledge(vm: Interpreter) -> _Knowledge:
    return vm.scratch(_Knowledge)


def row_major(rank: int) -> Order:
    return Order(tuple(range(rank)))


def column_major(rank: int) -> Order:
    return Order(tuple(reversed(range(rank))))


def of_real(array: np.ndarray) -> Order | None:
    """The order of an array that exists now."""
    if array.flags.c_contiguous:
        return row_major(array.ndim)
    steps = [abs(step) for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
    if 0 in steps or len(set(steps)) < len(steps):
        return None
    axes = tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))
    return Order(axes, array.transpose(axes).flags.c_contiguous)


def laid_out(array: np.ndarray, order: Order | None) -> np.ndarray:
    """A copy of `array` whose axes are in `order`."""
    return array.copy() if order is None else array.transpose(order.axes).copy().transpose(np.argsort(order.axes))


# Recording


def note_mixed(vm: Interpreter) -> None:
    """The program now has an array that may not be row-major, or is about to make one."""
    knowledge = _knowledge(vm)
    knowledge.last_mixed = vm.heap.tick()
    knowledge.mixed_since = min(knowledge.mixed_since, knowledge.last_mixed)


def is_mixed(vm: Interpreter, since: int = 0) -> bool:
    """Whether `note_mixed` has been called after the heap's time `since`."""
    return _knowledge(vm).last_mixed > since


def record(vm: Interpreter, storage: Cell, order: Order | None) -> None:
    _knowledge(vm).recorded[storage] = order


def is_recorded(vm: Interpreter, storage: Cell) -> bool:
    return storage in _knowledge(vm).recorded


def note(vm: Interpreter, storage: Cell, order: Order | None, rank: int) -> None:
    """The program now has all or part of `storage` in `order`, and may pass that on where no order is recorded."""
    if order is None or not order.dense:
        _knowledge(vm).gapped.add(storage)
    if rank > 1 and (order is None or not _ascends(order.axes)):
        note_mixed(vm)


def declare(vm: Interpreter, storage: Cell, order: Order | None, rank: int) -> None:
    record(vm, storage, order)
    note(vm, storage, order, rank)


# Asking


def of(vm: Interpreter, array: Array) -> Order | None:
    if array.views:
        return array.views[-1].order
    knowledge, storage = _knowledge(vm), array.storage
    if storage in knowledge.recorded:
        return knowledge.recorded[storage]
    data = vm.heap.get(storage)
    if not isinstance(data, Tensor) or (data.ndim > 1 and storage.birth > knowledge.mixed_since):
        return None
    if any(alias in knowledge.gapped and alias.birth < storage.birth for alias in storage.aliases):
        return None  # it came out of a list, and may be that view
    return row_major(data.ndim)


def _long(axes: Sequence[int], sizes: Sequence[Size]) -> list[int]:
    """The axes whose place matters."""
    return [axis for axis in axes if sizes[axis] != 1]


def _ascends(axes: Sequence[int]) -> bool:
    return list(axes) == sorted(axes)


def nesting(vm: Interpreter, array: Array) -> list[int] | None:
    """The axes of `array` that may be longer than 1, from the one with the longest step to that with the shortest."""
    sizes, order = vm.data(array).dims, of(vm, array)
    axes = _long(range(len(sizes)) if order is None else order.axes, sizes)
    return axes if order is not None or len(axes) < 2 else None


def keeps_rows(vm: Interpreter, array: Array) -> bool:
    """Whether `array` is certainly row-major, but for gaps."""
    axes = nesting(vm, array)
    return axes is not None and _ascends(axes)


def is_contiguous(vm: Interpreter, array: Array, wanted: Order | None = None) -> bool:
    """Whether `array` is without gaps and in the `wanted` order (row-major by default), whatever its sizes are."""
    order, sizes = of(vm, array), vm.data(array).dims
    wanted = wanted or row_major(len(sizes))
    return order is not None and order.dense and _long(order.axes, sizes) == _long(wanted.axes, sizes)


def contiguity(vm: Interpreter, array: Array, wanted: Order) -> bool | Tensor | None:
    """Likewise for the sizes of this run: an axis of one element may stand anywhere. None if it cannot be told."""
    order, data = of(vm, array), vm.data(array)
    if order is None or not order.dense:
        return None
    pairs = itertools.combinations(order.axes, 2)
    swapped = [(a, b) for a, b in pairs if wanted.axes.index(a) > wanted.axes.index(b)]
    if not swapped:
        return True
    harmless = [op.equal(data.size_of(a), 1) | op.equal(data.size_of(b), 1) for a, b in swapped]
    return vm.truth(functools.reduce(op.And, harmless) | op.equal(data.size, 0))


def steps(vm: Interpreter, array: Array) -> list[Any] | None:
    """For each axis, how many elements lie between one index and the next. None if it cannot be told."""
    order, shape = of(vm, array), vm.data(array).shape
    if order is None or not order.dense:
        return None
    faster = (order.axes[order.axes.index(axis) + 1 :] for axis in range(len(shape)))
    return [math.prod(shape[axis] for axis in axes) for axes in faster]


# The orders of views and results


def rearranged(order: Order | None, sources: Sequence[int | None], dense: bool = True) -> Order | None:
    """Of a view whose axes are `sources` of its base; None is a new axis of length 1. `dense`: it adds no gaps."""
    if order is None:
        return None
    slots = iter(sources.index(axis) for axis in order.axes if axis in sources)
    axes = tuple(place if source is None else next(slots) for place, source in enumerate(sources))
    return Order(axes, order.dense and dense)


def indexed(order: Order | None, items: Sequence[Any]) -> Order | None:
    """Of the view that `items` select: an integer or a slice for each axis, and None for a new one."""
    if order is None:
        return None
    used, numbers = [item for item in items if item is not None], itertools.count()
    sources = [None if item is None else next(numbers) for item in items]
    kept = [source for source, item in zip(sources, items, strict=True) if item is None or isinstance(item, slice)]
    # One run of memory is picked by integers, then one plain slice, then whole axes.
    run = list(itertools.dropwhile(lambda item: not isinstance(item, slice), (used[axis] for axis in order.axes)))
    whole = all(isinstance(item, slice) and item.start is item.stop is item.step is None for item in run[1:])
    return rearranged(order, kept, whole and all(item.step is None for item in run[:1]))


def reshaped(vm: Interpreter, array: Array, sizes: Sequence[Size]) -> Order | None:
    """Of `array` with its elements, taken row by row, in the shape `sizes`. None unless that is certainly a view."""
    order, before = of(vm, array), vm.data(array).dims
    old = _long(range(len(before)), before)
    if order is not None and (len(old) < 2 or is_contiguous(vm, array)):
        return Order(tuple(range(len(sizes))), order.dense)
    if [before[axis] for axis in old] != [size for size in sizes if size != 1]:
        return None
    return rearranged(order, [None if size == 1 else old.pop(0) for size in sizes])


def inherited(vm: Interpreter, sizes: Sequence[Size], operands: Sequence[Array]) -> Order | None:
    """Of an elementwise result of the shape `sizes`, which takes the order that its operands agree on."""
    votes, leader = [], None
    for operand in operands:
        axes, own = nesting(vm, operand), vm.data(operand).dims
        if axes is None:
            return None
        votes.append([axis + len(sizes) - len(own) for axis in axes])
        if tuple(own) == tuple(sizes):  # any other may turn out to be broadcast, and then has no say
            leader = of(vm, operand) or leader
    if all(map(_ascends, votes)):
        return row_major(len(sizes))
    if leader is not None and all(vote == [axis for axis in leader.axes if axis in vote] for vote in votes):
        return Order(leader.axes)
    return None


def common(orders: Sequence[Order | None]) -> Order | None:
    """Of an array that is in one of `orders`."""
    certain = [order for order in orders if order is not None]
    if len(certain) < len(orders) or len({order.axes for order in certain}) != 1:
        return None
    return Order(certain[0].axes, all(order.dense for order in certain))
