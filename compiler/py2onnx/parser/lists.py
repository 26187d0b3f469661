"""The content of lists: a tuple of values where the length is known, and `Rows` where it is not.

`Rows` store copies of their items. For mutable items, the rows' *pool* is an alias of each original and of each item
read back, so that no write goes unnoticed. A write to an item whose position is certain goes through to the list; any
other makes the list unreadable. A pool that is its own alias may hold one object twice.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import Failure, SequenceType, Value
from py2onnx.ops import Tensor
from py2onnx.parser import arrays, forms
from py2onnx.parser.heap import Cell
from py2onnx.parser.values import Array, Choice, Conflict, Rows

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

Items: TypeAlias = tuple[Any, ...] | Rows
Index: TypeAlias = int | Tensor
EXACT_ALIASES = "exact aliases"  # a remedy: where one of several arrays is picked, keep a `Choice` of them
_LONGEST_CHOICE = 32
_RAGGED = Failure(ValueError, "setting an array element with a sequence: the items differ in shape")


@dataclass(frozen=True, eq=False)
class _Home:
    """`item` is `owner[index]`, for as long as the owner's rows have this pool."""

    owner: Any
    index: Index
    pool: Cell
    item: Any


def new(vm: Interpreter, items: Iterable[Any] | Rows) -> list[Any]:
    made: list[Any] = []
    [cell] = vm.heap.adopt(made)
    vm.heap.set(cell, copy(vm, items) if isinstance(items, Rows) else tuple(items))
    return made


def content(vm: Interpreter, owner: Any) -> Items:
    """The items of a list, deque or tuple."""
    if isinstance(owner, (tuple, Rows)):
        return owner if type(owner) in (tuple, Rows) else tuple(tuple.__iter__(owner))  # type: ignore[arg-type]
    cell = vm.heap.contents_cell(owner)
    items: Items = vm.settle(vm.heap.get(cell))
    return vm.lift(items) if items is cell.initial else items


def store(vm: Interpreter, owner: Any, items: Items) -> None:
    """Replace the items of a list or deque."""
    vm.write(vm.heap.contents_cell(owner), copy(vm, items))


def copy(vm: Interpreter, items: Items) -> Items:
    """The same items, for another container."""
    return replace(items, pool=new_pool(vm, items.pool)) if isinstance(items, Rows) and items.pool else items


def length(items: Items) -> Index:
    return items.length if isinstance(items, Rows) else len(items)


def columns(vm: Interpreter, rows: Rows) -> tuple[Value, ...]:
    """The columns of `rows`, to compute with."""
    if rows.pool:
        vm.read(rows.pool)
    return rows.columns


def position(vm: Interpreter, items: Items, index: Index, message: str = "list index out of range") -> Index:
    """Python's `index` as a position from the front, with its check."""
    size = length(items)
    negative = op.known(op.tensor(index) < 0)
    place: Index = op.known(op.where(negative, index + size, index))
    vm.check((op.tensor(place) >= 0) & (op.tensor(place) < size), IndexError, message)
    return place


def get(vm: Interpreter, owner: Any, index: Index) -> Any:
    """`owner[index]`, with Python's negative indices and its error."""
    items = content(vm, owner)
    message = f"{'tuple' if isinstance(owner, (tuple, Rows)) else 'list'} index out of range"
    if isinstance(items, tuple) and isinstance(index, int):
        vm.check(-len(items) <= index < len(items), IndexError, message)
        return items[index]
    if isinstance(items, Rows) and isinstance(items.form, forms.Number):  # the runtime's own check costs no node
        number = op.Gather(items.columns[0], index, failure=Failure(IndexError, message))
        return op.known(Tensor(number.value, items.form.weak))
    return item(vm, owner, position(vm, items, index, message))


def item(vm: Interpreter, owner: Any, place: Index) -> Any:
    """The item at a position that is known to be valid."""
    items = content(vm, owner)
    if isinstance(items, tuple):
        if isinstance(place, int):
            return items[place]
        if _picks_by_reference(vm, items):
            vm.want_known(place, "picking one of these objects")
            return _choice(vm, items, place)
        items = to_rows(vm, items)
        if items.pool and isinstance(owner, list) and isinstance(items.form, (forms.Nested, forms.Record)):
            vm.heap.set(vm.heap.contents_cell(owner), items)  # so that a write to the item has somewhere to go
    cells: list[Cell] = []
    value = forms.unpack(vm, items.form, iter([_at(column, place) for column in columns(vm, items)]), cells)
    if items.pool:
        others = [items.pool, *vm.heap.live_aliases(items.pool)]
        for cell in cells:
            for other in others:
                vm.heap.link(cell, other)
        _settle_in(vm, cells, _Home(owner, place, items.pool, value))
    return value


def _picks_by_reference(vm: Interpreter, items: tuple[Any, ...]) -> bool:
    try:
        form = forms.merge(*(forms.form_of(vm, value) for value in items))
    except Refusal:
        return True
    if isinstance(form, forms.Data):
        return EXACT_ALIASES in vm.remedies
    has_objects = any(isinstance(part, (forms.Same, forms.Data)) for part in forms.variants(form))
    return has_objects or (forms.is_mutable(form) and len(items) <= _LONGEST_CHOICE)


def _choice(vm: Interpreter, items: tuple[Any, ...], place: Tensor) -> Any:
    options = []
    for index, value in enumerate(items):
        here = op.equal(place, index)
        value = vm.narrow(value)
        options += [(here & g, v) for g, v in value.options] if isinstance(value, Choice) else [(here, value)]
    return vm.narrow(Choice(tuple(options), vm.stack(), "the item"))


def assign(vm: Interpreter, owner: Any, index: Index, value: Any) -> None:
    """`owner[index] = value`."""
    items = content(vm, owner)
    place = position(vm, items, index, "list assignment index out of range")
    cell = vm.heap.contents_cell(owner)
    if isinstance(items, tuple) and isinstance(place, int):
        vm.write(cell, (*items[:place], value, *items[place + 1 :]))
    elif not _is_at(vm, value, owner, place):
        rows = _fitting(vm, items, value)
        rows = replace(rows, pool=rows.pool and new_pool(vm, rows.pool))
        vm.write(cell, _put(vm, rows, _Home(owner, place, rows.pool, value), insert=False))  # type: ignore[arg-type]


def append(vm: Interpreter, owner: Any, value: Any) -> None:
    items = content(vm, owner)
    if isinstance(items, tuple):
        vm.write(vm.heap.contents_cell(owner), (*items, value))
    else:
        rows = _fitting(vm, items, value)
        home = _Home(owner, rows.length, rows.pool, value)  # type: ignore[arg-type]
        vm.write(vm.heap.contents_cell(owner), _put(vm, rows, home, insert=True))


def remove(vm: Interpreter, items: Items, place: Index) -> Items:
    """`items` without the one at a valid position."""
    if isinstance(items, tuple) and isinstance(place, int):
        return (*items[:place], *items[place + 1 :])
    rows = to_rows(vm, items)

    def without(column: Value) -> Value:
        if isinstance(column.type, SequenceType):
            return op.SequenceErase(column, place)
        front = Tensor(column)[:place]
        is_last = difference(rows.length, place) == 1
        return (front if is_last else op.Concat([front, Tensor(column)[place + 1 :]], 0)).value

    return replace(rows, columns=tuple(map(without, rows.columns)), length=op.known(rows.length - 1))


def concatenate(vm: Interpreter, first: Items, second: Items) -> Items:
    if isinstance(first, tuple) and isinstance(second, tuple):
        return first + second
    if isinstance(second, tuple) and len(second) <= _LONGEST_CHOICE:
        result = new(vm, first)
        for value in second:
            append(vm, result, value)
        return content(vm, result)
    form = forms.merge(form_of_items(vm, first), form_of_items(vm, second))
    a, b = to_rows(vm, first, form), to_rows(vm, second, form)

    def both(front: Value, back: Value) -> Value:
        if isinstance(front.type, SequenceType):
            return _extend(front, back, op.arange(0, b.length, 1))
        return op.Concat([front, back], 0).value

    pool = new_pool(vm, a.pool, b.pool) if forms.is_mutable(form) else None
    return Rows(form, tuple(map(both, a.columns, b.columns)), op.known(a.length + b.length), pool)


def take(vm: Interpreter, items: Items, places: Tensor, distinct: bool = True) -> Rows:
    """The items at the valid positions `places` (1-D, int64): a slice, a permutation, or with repeats if not `distinct`."""
    rows = to_rows(vm, items)

    def taken(column: Value) -> Value:
        if isinstance(column.type, SequenceType):
            return _extend(op.SequenceEmpty(column.type.dtype, column.type.shape), column, places)
        return op.Gather(column, places).value

    pool = rows.pool and new_pool(vm, rows.pool)
    if pool and not distinct:
        vm.heap.link(pool, pool)
    return Rows(rows.form, tuple(map(taken, rows.columns)), places.size_of(0), pool)


def fields(vm: Interpreter, rows: Rows) -> tuple[Rows, ...] | None:
    """For each field of the items, the rows of that field; None unless the items are tuples or lists of one length."""
    if not isinstance(rows.form, forms.Record) or not issubclass(rows.form.kind, (tuple, list)):
        return None
    remaining = iter(rows.columns)
    return tuple(
        Rows(
            form,
            tuple(next(remaining) for _ in forms.slots(form)),
            rows.length,
            new_pool(vm, rows.pool) if forms.is_mutable(form) else None,
        )
        for form in rows.form.fields
    )


def without_none(vm: Interpreter, items: Items, message: str) -> Items:
    """Rows that began as `[None] * n`, with a check that all of them have been filled in since."""
    if not isinstance(items, Rows) or not isinstance(items.form, forms.Variants):
        return items
    remaining, kept = iter(items.columns), {}
    for form in items.form.forms:
        flags, *own = [next(remaining), *(next(remaining) for _ in forms.slots(form))]
        if isinstance(form, forms.Same) and form.value is None:
            vm.check(op.Not(op.ReduceMax(flags, keepdims=0)), TypeError, message)
        else:
            kept[form] = [flags, *own]
    if len(kept) == len(items.form.forms):
        return items
    stored = [column for own in kept.values() for column in own[len(kept) == 1 :]]
    return replace(items, form=forms.merge(*kept), columns=tuple(stored))


def unroll(vm: Interpreter, items: Items, why: str) -> tuple[Any, ...]:
    """`items` one by one; the length is pinned if it is not known."""
    if isinstance(items, tuple):
        return items
    count = vm.constant(items.length, f"{why} (the length of the list)")
    return tuple(item(vm, items, index) for index in range(count))


def form_of_items(vm: Interpreter, items: Items) -> forms.Form:
    return items.form if isinstance(items, Rows) else forms.merge(*(forms.form_of(vm, value) for value in items))


def to_rows(vm: Interpreter, items: Items, form: forms.Form | None = None) -> Rows:
    """`items` as rows of `form`, which can hold them all."""
    form = form or form_of_items(vm, items)
    if isinstance(items, Rows):
        return items if items.form == form else _convert(vm, items, form)
    cells: list[Cell] = []
    packed = [forms.pack(vm, value, form, cells) for value in items]
    stored = tuple(_column([row[i] for row in packed], slot) for i, slot in enumerate(forms.slots(form)))
    pool = new_pool(vm) if forms.is_mutable(form) else None
    _capture(vm, pool, cells)
    return Rows(form, stored, len(items), pool)


def of_numbers(column: Tensor, weak: bool) -> Rows:
    """The elements of a 1-D tensor: NumPy scalars, or if `weak` (for bool, int64 and float64) Python numbers."""
    return Rows(forms.Number(column.dtype, weak), (column.value,), column.size_of(0))


def of_arrays(vm: Interpreter, sequence: Value, wrapper: type | None = None, length: Index | None = None) -> Rows:
    """The tensors of a sequence, of rank 1 or more, as new arrays."""
    form = forms.Data(sequence.type.dtype, sequence.type.rank, wrapper)
    return Rows(form, (sequence,), op.known(op.SequenceLength(sequence)) if length is None else length, new_pool(vm))


def values_of(results: Iterable[Tensor | Value]) -> list[Value]:
    return [result.value if isinstance(result, Tensor) else result for result in results]


def _convert(vm: Interpreter, rows: Rows, form: forms.Form) -> Rows:
    def repack(trip: Tensor, *built: Tensor | Value) -> Any:
        value = forms.unpack(vm, rows.form, iter([_at(column, trip) for column in rows.columns]), [])
        return True, list(map(_appended, values_of(built), forms.pack(vm, value, form, []))), []

    stored = [_column([], slot) for slot in forms.slots(form)]
    if stored and not isinstance(rows.form, forms.Nothing):
        stored = values_of(op.loop(rows.length, None, stored, repack)[0])
    return Rows(form, tuple(stored), rows.length, rows.pool or (new_pool(vm) if forms.is_mutable(form) else None))


def _fitting(vm: Interpreter, items: Items, value: Any) -> Rows:
    return to_rows(vm, items, forms.merge(form_of_items(vm, items), forms.form_of(vm, value)))


def _put(vm: Interpreter, rows: Rows, home: _Home, insert: bool) -> Rows:
    cells: list[Cell] = []
    packed = forms.pack(vm, home.item, rows.form, cells)
    arrivals = [cell for cell in cells if cell.home is None or vm.heap.get(cell.home) is not home]
    _capture(vm, rows.pool, arrivals)
    _settle_in(vm, arrivals, home)
    if insert:
        return replace(rows, columns=tuple(map(_appended, rows.columns, packed)), length=op.known(rows.length + 1))
    return replace(rows, columns=tuple(_replaced(c, home.index, t) for c, t in zip(rows.columns, packed, strict=True)))


# Columns


def stack_column(column: Value, length: int | Tensor) -> Tensor:
    """A list's column as one tensor. With no items it has no rows, and the items' sizes as far as they are known."""
    if not isinstance(column.type, SequenceType):
        return Tensor(column)
    stacked: Tensor = op.cond(
        op.tensor(length) > 0,
        lambda: op.ConcatFromSequence(column, 0, 1, _RAGGED),
        lambda: op.tensor(
            np.zeros([0, *(s if isinstance(s, int) else 0 for s in column.type.shape)], column.type.dtype)
        ),
    )
    return stacked


def _column(tensors: Sequence[Tensor], slot: forms.Slot) -> Value:
    dtype, rank = slot
    if rank:
        return op.SequenceConstruct(tensors) if tensors else op.SequenceEmpty(dtype, (None,) * rank)
    if all(tensor.const is not None for tensor in tensors):
        return op.tensor(np.array([tensor.const for tensor in tensors], dtype)).value
    return op.Concat([op.Unsqueeze(tensor, [0]) for tensor in tensors], 0).value


def _at(column: Value, place: Index) -> Tensor:
    return op.SequenceAt(column, place) if isinstance(column.type, SequenceType) else op.Gather(column, place)


def _appended(column: Value, tensor: Tensor) -> Value:
    if isinstance(column.type, SequenceType):
        return op.SequenceInsert(column, tensor)
    return op.Concat([column, op.Unsqueeze(tensor, [0])], 0).value


def _replaced(column: Value, place: Index, tensor: Tensor) -> Value:
    if isinstance(column.type, SequenceType):
        return op.SequenceErase(op.SequenceInsert(column, tensor, place), place + 1)
    return op.ScatterND(column, op.Unsqueeze(op.tensor(place), [0]), tensor).value


def _extend(front: Value, source: Value, places: Tensor) -> Value:
    def add(trip: Tensor, built: Value) -> Any:
        return True, [op.SequenceInsert(built, op.SequenceAt(source, op.Gather(places, trip)))], []

    return values_of(op.loop(places.size_of(0), None, [front], add)[0])[0]


def difference(a: Index, b: Index) -> int | None:
    """`a - b`, if that is the same on every input."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.value is b.value:
        return 0
    gap = op.known(a - b)
    return gap if isinstance(gap, int) else None


# Aliases


def new_pool(vm: Interpreter, *sources: Cell | None) -> Cell:
    """A pool for the objects of all `sources`."""
    pool = vm.heap.new(None, name="the list")
    for source in filter(None, sources):
        if source in source.aliases or pool in source.aliases or any(pool in a.aliases for a in source.aliases):
            vm.heap.link(pool, pool)
        arrays.may_be(vm, pool, source)
        if isinstance(state := vm.heap.get(source), Conflict):
            vm.heap.set(pool, state)
    return pool


def _capture(vm: Interpreter, pool: Cell | None, cells: Iterable[Cell]) -> None:
    for cell in cells if pool else ():
        assert pool is not None
        if pool in cell.aliases:
            vm.heap.link(pool, pool)
        arrays.may_be(vm, pool, cell)


def _settle_in(vm: Interpreter, cells: Iterable[Cell], home: _Home) -> None:
    for cell in cells if isinstance(home.owner, list) else ():
        if cell.home is None:
            cell.home = Cell(vm.heap, "note", initial=None, old=True)
            cell.home.home = cell
        vm.heap.set(cell.home, home)


def _home_of(vm: Interpreter, cell: Cell) -> _Home | None:
    home: _Home | None = vm.heap.get(cell.home) if cell.home else None
    if home is None or home.pool in home.pool.aliases or isinstance(vm.heap.get(home.pool), Conflict):
        return None
    rows = vm.heap.get(vm.heap.contents_cell(home.owner))
    return home if isinstance(rows, Rows) and rows.pool is home.pool else None


def lasting_home(notes: Iterable[Any]) -> _Home | None:
    """Of the notes that several paths have on one object, the one that can outlast their join, given its index."""
    homes = [note for note in notes if note is not None]
    if len(homes) != 1 or not isinstance(homes[0], _Home):
        return None
    item = homes[0].item
    whole = type(item) is list or (isinstance(item, Array) and not item.views and item.wrapped is None)
    return homes[0] if whole else None


def _only_cell(vm: Interpreter, value: Any) -> Cell | None:
    """The cell that is all there is to `value`, if it is a whole array or a list of immutable items."""
    if isinstance(value, Array):
        return None if value.views else value.storage
    if type(value) is list and isinstance(rows := vm.heap.get(vm.heap.contents_cell(value)), Rows) and not rows.pool:
        return vm.heap.contents_cell(value)
    return None


def _is_at(vm: Interpreter, value: Any, owner: Any, place: Index) -> bool:
    """Whether `value` is `owner[place]` already, as at the end of `rows[i] += 1`."""
    cell = _only_cell(vm, value)
    home = _home_of(vm, cell) if cell else None
    return home is not None and home.item is value and home.owner is owner and difference(home.index, place) == 0


def spread_write(vm: Interpreter, cell: Cell) -> None:
    """`cell` has been written to: update the aliases for which that is possible, and make the rest unreadable."""
    home = _home_of(vm, cell)
    aliases = vm.heap.live_aliases(cell)
    if home:
        rows = _put(vm, _fitting(vm, content(vm, home.owner), home.item), home, insert=False)
        vm.write(vm.heap.contents_cell(home.owner), rows)
    conflict = None
    for alias in aliases:
        if home and (alias is home.pool or _follows(vm, alias, home)):
            continue
        conflict = conflict or Conflict(
            "this write may or may not change another array or list, depending on run-time data, and that one is read later",
            "write to a copy, or build a new value instead of writing in place",
            vm.stack(),
            EXACT_ALIASES,
        )
        vm.heap.set(alias, conflict)


def _follows(vm: Interpreter, alias: Cell, written: _Home) -> bool:
    """Bring another item read from the same list up to date, if that can be done."""
    home = _home_of(vm, alias)
    if home is None or home.pool is not written.pool:
        return False
    if home is written or difference(home.index, written.index):
        return True
    if _only_cell(vm, home.item) is not alias:
        return False
    rows = vm.heap.get(vm.heap.contents_cell(home.owner))
    now = _only_cell(vm, forms.unpack(vm, rows.form, iter([_at(column, home.index) for column in rows.columns]), []))
    if now is not None:
        vm.heap.set(alias, vm.heap.get(now))
    return now is not None
