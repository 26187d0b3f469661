"""The content of lists: a tuple of values where the length is known, and `Rows` where it is not."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import Failure, SequenceType, Value
from py2onnx.ir.editing import with_sizes
from py2onnx.ops import Tensor
from py2onnx.parser.lists import column_ops, item_aliases, item_types
from py2onnx.parser.state.heap import Cell
from py2onnx.parser.state.values import Choice, Composite, PyValue, Rows

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

Items: TypeAlias = tuple[Any, ...] | Rows
Index: TypeAlias = int | Tensor
_LONGEST_CHOICE = 32


def new(vm: Interpreter, items: Iterable[PyValue] | Rows) -> list[Any]:
    made: list[Any] = []
    [cell] = vm.heap.adopt(made)
    vm.heap.set(cell, copy(vm, items) if isinstance(items, Rows) else tuple(items))
    return made


def content(vm: Interpreter, owner: PyValue) -> Items:
    """The items of a list, deque or tuple."""
    if isinstance(owner, (tuple, Rows)):
        return owner if type(owner) in (tuple, Rows) else tuple(tuple.__iter__(owner))  # type: ignore[arg-type]
    if isinstance(owner, Composite):  # a library's tuple, whose items are made as they are asked for
        return content(vm, vm.call_method(owner, "__getitem__", slice(None)))
    cell = vm.heap.contents_cell(owner)
    items: Items = vm.settle(vm.heap.get(cell))
    return vm.lift(items) if items is cell.initial else items


def store(vm: Interpreter, owner: PyValue, items: Items) -> None:
    """Replace the items of a list or deque."""
    vm.write(vm.heap.contents_cell(owner), copy(vm, items))


def copy(vm: Interpreter, items: Items) -> Items:
    """The same items, for another container."""
    return replace(items, pool=item_aliases.new(vm, items.pool)) if isinstance(items, Rows) and items.pool else items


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


def get(vm: Interpreter, owner: PyValue, index: Index) -> PyValue:
    """`owner[index]`, with Python's negative indices and its error."""
    items = content(vm, owner)
    message = f"{'tuple' if isinstance(owner, (tuple, Rows)) else 'list'} index out of range"
    if isinstance(items, tuple) and isinstance(index, int):
        vm.check(-len(items) <= index < len(items), IndexError, message)
        return items[index]
    if isinstance(items, Rows) and isinstance(items.form, item_types.Number):  # the runtime's own check costs no node
        number = op.Gather(items.columns[0], index, failure=Failure(IndexError, message))
        return op.known(Tensor(number.value, items.form.weak))
    return item(vm, owner, position(vm, items, index, message))


def item(vm: Interpreter, owner: PyValue, place: Index) -> PyValue:
    """The item at a position that is known to be valid."""
    items = content(vm, owner)
    if isinstance(items, tuple):
        if isinstance(place, int):
            return items[place]
        if _picks_by_reference(vm, items):
            vm.want_known(place, "picking one of these objects")
            return _choice(vm, items, place)
        items = to_rows(vm, items)
        if items.pool and isinstance(owner, list) and isinstance(items.form, (item_types.Nested, item_types.Record)):
            vm.heap.set(vm.heap.contents_cell(owner), items)  # so that a write to the item has somewhere to go
    cells: list[Cell] = []
    value = item_types.unpack(
        vm, items.form, iter([column_ops.at(column, place) for column in columns(vm, items)]), cells
    )
    if items.pool:
        others = [items.pool, *vm.heap.live_aliases(items.pool)]
        for cell in cells:
            for other in others:
                vm.heap.link(cell, other)
        item_aliases.settle_in(vm, cells, item_aliases.Home(owner, place, items.pool, value))
    return value


def _picks_by_reference(vm: Interpreter, items: tuple[PyValue, ...]) -> bool:
    try:
        form = item_types.merge(*(item_types.form_of(vm, value) for value in items))
    except Refusal:
        return True
    if isinstance(form, item_types.Data):
        return item_aliases.EXACT_ALIASES in vm.remedies
    has_objects = any(isinstance(part, (item_types.Same, item_types.Data)) for part in item_types.variants(form))
    return has_objects or (item_types.is_mutable(form) and len(items) <= _LONGEST_CHOICE)


def _choice(vm: Interpreter, items: tuple[PyValue, ...], place: Tensor) -> PyValue:
    options = []
    for index, value in enumerate(items):
        here = op.equal(place, index)
        value = vm.narrow(value)
        options += [(here & g, v) for g, v in value.options] if isinstance(value, Choice) else [(here, value)]
    return vm.narrow(Choice(tuple(options), vm.stack(), "the item"))


def assign(vm: Interpreter, owner: PyValue, index: Index, value: PyValue) -> None:
    """`owner[index] = value`."""
    items = content(vm, owner)
    place = position(vm, items, index, "list assignment index out of range")
    cell = vm.heap.contents_cell(owner)
    if isinstance(items, tuple) and isinstance(place, int):
        vm.write(cell, (*items[:place], value, *items[place + 1 :]))
    elif not item_aliases.is_at(vm, value, owner, place):
        rows = fitting(vm, items, value)
        rows = replace(rows, pool=rows.pool and item_aliases.new(vm, rows.pool))
        vm.write(cell, put(vm, rows, item_aliases.Home(owner, place, rows.pool, value), insert=False))  # type: ignore[arg-type]


def append(vm: Interpreter, owner: PyValue, value: PyValue) -> None:
    items = content(vm, owner)
    if isinstance(items, tuple):
        vm.write(vm.heap.contents_cell(owner), (*items, value))
    else:
        rows = fitting(vm, items, value)
        home = item_aliases.Home(owner, rows.length, rows.pool, value)  # type: ignore[arg-type]
        vm.write(vm.heap.contents_cell(owner), put(vm, rows, home, insert=True))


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
    form = item_types.merge(form_of_items(vm, first), form_of_items(vm, second))
    a, b = to_rows(vm, first, form), to_rows(vm, second, form)

    def both(front: Value, back: Value) -> Value:
        if isinstance(front.type, SequenceType):
            return column_ops.extended(front, back, op.arange(0, b.length, 1))
        return op.Concat([front, back], 0).value

    pool = item_aliases.new(vm, a.pool, b.pool) if item_types.is_mutable(form) else None
    return Rows(form, tuple(map(both, a.columns, b.columns)), op.known(a.length + b.length), pool)


def take(vm: Interpreter, items: Items, places: Tensor, distinct: bool = True) -> Rows:
    """The items at the valid positions `places` (1-D, int64), which may repeat unless `distinct`."""
    rows = to_rows(vm, items)

    def taken(column: Value) -> Value:
        if isinstance(column.type, SequenceType):
            return column_ops.extended(op.SequenceEmpty(column.type.dtype, column.type.shape), column, places)
        return op.Gather(column, places).value

    pool = rows.pool and item_aliases.new(vm, rows.pool)
    if pool and not distinct:
        vm.heap.link(pool, pool)
    return Rows(rows.form, tuple(map(taken, rows.columns)), places.size_of(0), pool)


def fields(vm: Interpreter, rows: Rows) -> tuple[Rows, ...] | None:
    """For each field of the items, the rows of that field; None unless the items are tuples or lists of one length."""
    if not isinstance(rows.form, item_types.Record) or not issubclass(rows.form.kind, (tuple, list)):
        return None
    remaining = iter(rows.columns)
    return tuple(
        Rows(
            form,
            tuple(next(remaining) for _ in item_types.slots(form)),
            rows.length,
            item_aliases.new(vm, rows.pool) if item_types.is_mutable(form) else None,
        )
        for form in rows.form.fields
    )


def filled_in(vm: Interpreter, items: Items, is_result: bool = False) -> Items:
    """Rows without the options that only kept a place, with a check that none of those is left.

    They are the None of `[None] * n`, and among arrays the `0` that a sum starts from.
    """
    if not isinstance(items, Rows) or not isinstance(items.form, item_types.Variants):
        return items
    has_arrays = any(isinstance(form, item_types.Data) and form.rank for form in items.form.forms)
    remaining, kept = iter(items.columns), {}
    for form in items.form.forms:
        flags, *own = [next(remaining), *(next(remaining) for _ in item_types.slots(form))]
        is_none = isinstance(form, item_types.Same) and form.value is None
        if not is_none and not (has_arrays and item_types.is_stand_in(form)):
            kept[form] = [flags, *own]
            continue
        problem = f"an item of this list is still {'None' if is_none else 'the number that a loop started from'}"
        vm.check(op.Not(op.ReduceMax(flags, keepdims=0)), TypeError, problem)
        if is_result or not is_none:
            vm.builder.warn(f"the graph fails if {problem}")
    if len(kept) == len(items.form.forms):
        return items
    stored = [column for own in kept.values() for column in own[len(kept) == 1 :]]
    return replace(items, form=item_types.merge(*kept), columns=tuple(stored))


def unroll(vm: Interpreter, items: Items, why: str) -> tuple[Any, ...]:
    """`items` one by one; the length is pinned if it is not known."""
    if isinstance(items, tuple):
        return items
    count = vm.constant(items.length, f"{why} (the length of the list)")
    return tuple(item(vm, items, index) for index in range(count))


def form_of_items(vm: Interpreter, items: Items) -> item_types.Form:
    return (
        items.form if isinstance(items, Rows) else item_types.merge(*(item_types.form_of(vm, value) for value in items))
    )


def to_rows(vm: Interpreter, items: Items, form: item_types.Form | None = None) -> Rows:
    """`items` as rows of `form`, which can hold them all."""
    form = form or form_of_items(vm, items)
    if isinstance(items, Rows):
        return items if items.form == form else _convert(vm, items, form)
    cells: list[Cell] = []
    packed = [item_types.pack(vm, value, form, cells) for value in items]
    stored = tuple(
        column_ops.from_tensors([row[i] for row in packed], slot) for i, slot in enumerate(item_types.slots(form))
    )
    pool = item_aliases.new(vm) if item_types.is_mutable(form) else None
    item_aliases.capture(vm, pool, cells)
    return Rows(form, stored, len(items), pool)


def of_numbers(column: Tensor, weak: bool) -> Rows:
    """The elements of a 1-D tensor: NumPy scalars, or if `weak` (for bool, int64 and float64) Python numbers."""
    return Rows(item_types.Number(column.dtype, weak), (column.value,), column.size_of(0))


def of_arrays(vm: Interpreter, sequence: Value, wrapper: type | None = None, length: Index | None = None) -> Rows:
    """The tensors of a sequence, of rank 1 or more, as new arrays."""
    form = item_types.Data(sequence.type.dtype, sequence.type.rank, wrapper)
    return Rows(
        form, (sequence,), op.known(op.SequenceLength(sequence)) if length is None else length, item_aliases.new(vm)
    )


def values_of(results: Iterable[Tensor | Value]) -> list[Value]:
    return [result.value if isinstance(result, Tensor) else result for result in results]


def _convert(vm: Interpreter, rows: Rows, form: item_types.Form) -> Rows:
    if item_types.are_stored_alike(rows.form, form):
        return replace(rows, form=form)
    if (widened := item_types.widened(rows, form)) is not None:
        return replace(rows, form=form, columns=widened)
    items: list[Tensor] = []

    def repack(trip: Tensor, *built: Tensor | Value) -> PyValue:
        value = item_types.unpack(vm, rows.form, iter([column_ops.at(column, trip) for column in rows.columns]), [])
        items[:] = item_types.pack(vm, value, form, [])
        return True, list(map(column_ops.appended, values_of(built), items)), []

    stored = [column_ops.from_tensors([], slot) for slot in item_types.slots(form)]
    if stored and not isinstance(rows.form, item_types.Nothing):
        stored = values_of(op.loop(rows.length, None, stored, repack)[0])
        for column, item in zip(stored, items, strict=True):
            if isinstance(column.type, SequenceType):  # it has no other items
                column.type = with_sizes(column.type, [n if vm.builder.sees_size(n) else None for n in item.dims])
    return Rows(
        form, tuple(stored), rows.length, rows.pool or (item_aliases.new(vm) if item_types.is_mutable(form) else None)
    )


def fitting(vm: Interpreter, items: Items, value: PyValue) -> Rows:
    """`items` as rows that could hold `value` too."""
    return to_rows(vm, items, item_types.merge(form_of_items(vm, items), item_types.form_of(vm, value)))


def put(vm: Interpreter, rows: Rows, home: item_aliases.Home, insert: bool) -> Rows:
    """`rows` with the item of `home` at its index: at the end if `insert`, and otherwise in place of another."""
    cells: list[Cell] = []
    packed = item_types.pack(vm, home.item, rows.form, cells)
    arrivals = [cell for cell in cells if cell.home is None or vm.heap.get(cell.home) is not home]
    item_aliases.capture(vm, rows.pool, arrivals)
    item_aliases.settle_in(vm, arrivals, home)
    if insert:
        return replace(
            rows, columns=tuple(map(column_ops.appended, rows.columns, packed)), length=op.known(rows.length + 1)
        )
    return replace(
        rows, columns=tuple(column_ops.replaced(c, home.index, t) for c, t in zip(rows.columns, packed, strict=True))
    )


def difference(a: Index, b: Index) -> int | None:
    """`a - b`, if that is the same on every input."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.value is b.value:
        return 0
    gap = op.known(a - b)
    return gap if isinstance(gap, int) else None
