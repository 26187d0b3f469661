"""Reading and writing arrays through their views."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ops import Tensor
from py2onnx.parser.lists import identities
from py2onnx.parser.state import orders
from py2onnx.parser.state.heap import Cell
from py2onnx.parser.state.values import Array, Order, View

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

SEPARATE_WRAPPERS = "separate wrappers"  # a remedy: no two wrappers share a cell, so each can be given another array
EITHER_TWIN = "either twin"  # the `twin` of an array that is one object or another, depending on the path


class _Viewed(set[Cell]):
    """The storage of which a view has been taken, on any path."""


def note_view(vm: Interpreter, storage: Cell) -> None:
    vm.scratch(_Viewed).add(storage)


def has_views(vm: Interpreter, storage: Cell) -> bool:
    return storage in vm.scratch(_Viewed)


def read(vm: Interpreter, array: Array) -> Tensor:
    """The present data of `array`."""
    stored: Tensor = vm.settle(vm.heap.get(array.storage))  # a choice, if its rank was changed on some paths
    stale = []
    data, step = stored, array
    while step.views:
        if step.cache and step.cache[0] is stored and vm.builder.region.sees(step.cache[1].value):
            data = step.cache[1]
            break
        stale.append(step)
        assert step.base is not None
        step = step.base
    for step in reversed(stale):
        data = step.views[-1].read(data)
        step.cache = (stored, data)
    if stored.value in vm.incidental:
        vm.incidental.add(data.value)
    return data


def write(vm: Interpreter, array: Array, data: Tensor) -> None:
    """Replace all the data of `array`. `data` has its dtype and shape."""
    if array.readonly:
        raise Raised(ValueError("assignment destination is read-only"))
    while array.views:
        assert array.base is not None
        step, base = array.views[-1], read(vm, array.base)
        data = step.write(base, data) if step.write else _scatter_back(step, base, data)
        array = array.base
    if isinstance(old := vm.heap.get(array.storage), Tensor) and old.value in vm.incidental:
        vm.incidental.add(data.value)
    vm.write(array.storage, Tensor(data.value))


def view(
    vm: Interpreter,
    array: Array,
    reader: Callable[[Tensor], Tensor],
    writer: Callable[[Tensor, Tensor], Tensor] | None = None,
    wrapper: type | None = None,
    readonly: bool = False,
    first: Tensor | None = None,
    order: Order | None = None,
    retypes: bool = False,
) -> Array:
    """A view of `array`. `reader` only moves elements about, whatever their dtype, and may be called again later.

    `first` is what it gives now, if the caller has that already. `order` is how it lies in memory, if that is
    certain. A reader that `retypes` does more than move elements, and needs a `writer`.
    """
    step = View(reader, writer, vm.heap.tick(), order=order, retypes=retypes)
    note_view(vm, array.storage)
    result = Array(array.storage, (*array.views, step), wrapper, readonly=readonly or array.readonly, base=array)
    result.cache = None if first is None else (vm.read(array.storage), first)
    rank = read(vm, result).ndim  # a bad index fails here, not where the view is first used
    orders.note(vm, array.storage, order, rank)
    return result


def rewrap(array: Array, wrapper: type | None) -> Array:
    """The same memory, held by `wrapper` or bare."""
    return Array(array.storage, array.views, wrapper, readonly=array.readonly, base=array.base, cache=array.cache)


def twin(array: Array, wrapper: type | None) -> Array:
    """Another object for the same memory."""
    made = rewrap(array, wrapper)
    made.twin = object()
    return made


def maybe_view(vm: Interpreter, array: Array, data: Tensor, wrapper: type | None = None) -> Array:
    """A new array that may or may not share memory with `array`: after a write to one, reading the other is refused."""
    result = vm.new_array(data, wrapper)
    may_be(vm, result.storage, array.storage)
    orders.declare(vm, result.storage, None, data.ndim)
    return result


def may_be(vm: Interpreter, new: Cell, old: Cell) -> None:
    """Record that `new` may be `old`, and so whatever `old` may be."""
    if new.holds == "array":
        identities.may_share_memory(vm, new, old)
    for other in (old, *vm.heap.live_aliases(old)):
        if other is not new:
            vm.heap.link(new, other)


def has_positions(array: Array) -> bool:
    """Whether `array` is a view whose elements are some of its storage's."""
    return bool(array.views) and not any(step.retypes for step in array.views)


def positions(vm: Interpreter, array: Array) -> Tensor:
    """For each element of `array`, where it is in its flattened storage."""
    places = _numbered(vm.read(array.storage))
    for step in array.views:
        places = step.read(places) if step.places is None else step.places
    return places


def at_positions(vm: Interpreter, storage: Cell, places: Tensor) -> Array:
    """The view that has these `positions`."""

    def gather(base: Tensor) -> Tensor:
        # As an option that is not the one, the view is still read, and its placeholder points at element 0.
        return op.Gather(op.Pad(op.Reshape(base, [-1]), [0, 1]), places)

    step = View(gather, None, vm.heap.tick(), places)
    return Array(storage, (step,), base=Array(storage))


def _numbered(like: Tensor) -> Tensor:
    return op.Reshape(op.arange(0, like.size, 1), like.shape)


def _scatter_back(step: View, base: Tensor, data: Tensor) -> Tensor:
    places = step.read(_numbered(base))
    flat = op.ScatterElements(op.Reshape(base, [-1]), op.Reshape(places, [-1]), op.Reshape(data, [-1]))
    return op.Reshape(flat, base.shape)
