"""A write to an object that is also held elsewhere, or may be: the run compares `identities`, and updates the holders.

This is what lets a program change a hypothesis that several lists of run-time length contain. Only holders of objects
from the same place in the program are concerned. Those that cannot take the new state become unreadable.
"""

from __future__ import annotations

import types
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from py2onnx import ops as op
from py2onnx.ir import SequenceType, Value
from py2onnx.ops import Tensor
from py2onnx.parser.flow import branches
from py2onnx.parser.lists import column_ops, identities, item_aliases, item_types, lists
from py2onnx.parser.lists.item_types import Data, Form, Nested, Record, Variants
from py2onnx.parser.state import value_kinds
from py2onnx.parser.state.heap import Cell
from py2onnx.parser.state.values import Array, Choice, Conflict, Rows

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter


class _Iterated(list[Any]):
    """The lists that loops are running over. No variable need hold them."""


@contextmanager
def iterating(vm: Interpreter, owners: tuple[Any, ...]) -> Iterator[None]:
    iterated = vm.scratch(_Iterated)
    iterated.append(owners)
    try:
        yield
    finally:
        iterated.pop()


def spread(vm: Interpreter, cell: Cell, before: Any) -> None:
    """Bring the aliases of `cell`, which held `before`, up to date; by their numbers, if it has one."""
    tag = identities.tag_of(vm, cell)
    item_aliases.spread_write(vm, cell, _Write(vm, cell, tag, before).to_aliases if tag else None)


class _Reach:
    """The cells that the program can still get at, as far as its variables show. To miss one is safe."""

    def __init__(self, vm: Interpreter) -> None:
        self.cells: set[Cell] = set()
        # For each pool, its rows; and the list that has them, if it can simply be given others.
        self.holders: dict[Cell, list[tuple[Rows, Cell | None]]] = {}
        roots = [*(cell for frame in vm.frames for cell in frame.cells.values()), *vm.heap.journal.arguments]
        certain: list[Any] = [*roots, *vm.scratch(_Iterated)]
        optional: list[Any] = []  # the options of choices, which may be placeholders
        while certain or optional:
            pending = certain or optional
            value = pending.pop()
            if isinstance(value, Cell):
                if value not in self.cells:
                    self.cells.add(value)
                    pending += self._content(vm, value, pending is certain)
            elif isinstance(value, Choice):
                for _, option in value.options:
                    optional += (
                        option.values() if type(option) is dict and not vm.heap.known_cells(option) else [option]
                    )
            elif isinstance(value, Rows):
                self._hold(value, None)
            elif isinstance(value, Array):
                self.cells.add(value.storage)
            elif not isinstance(value, (type, types.ModuleType)):
                pending += value_kinds.parts(value) or vm.heap.known_cells(value)

    def _content(self, vm: Interpreter, cell: Cell, is_certain: bool) -> list[Any]:
        content = vm.heap.peek(cell)
        if isinstance(content, Rows) and cell.holds == "items":
            self._hold(content, cell if is_certain and _is_the_programs(vm, cell) else None)
            return []
        return list(content.values()) if cell.holds != "value" and isinstance(content, dict) else [content]

    def _hold(self, rows: Rows, holder: Cell | None) -> None:
        if rows.pool:
            self.holders.setdefault(rows.pool, []).append((rows, holder))


def _is_the_programs(vm: Interpreter, cell: Cell) -> bool:
    """A change to anything else would be state or a written argument, even where it never happens."""
    return bool(cell.birth) and cell not in vm.heap.journal.arguments


@dataclass(frozen=True)
class _Place:
    """Where a form has a mutable object. `slot` is that object's form, or the `Variants` that it is one of."""

    form: Data | Record | Nested
    start: int  # of its columns
    slot: Form
    slot_start: int
    is_inner: bool  # it lies in a list of any length, and so has no columns of its own

    @property
    def number_column(self) -> int:
        return self.start + len(item_types.slots(self.form)) - 1


def _places(form: Form, start: int = 0, is_inner: bool = False) -> Iterator[_Place]:
    at = start
    for member in item_types.variants(form):
        at += isinstance(form, Variants)
        if isinstance(member, (Data, Record, Nested)):
            yield _Place(member, at, form, start, is_inner)
        if isinstance(member, Record):
            inner = at
            for field in member.fields:
                yield from _places(field, inner, is_inner)
                inner += len(item_types.slots(field))
        elif isinstance(member, Nested):
            yield from _places(member.item, at, is_inner=True)
        at += len(item_types.slots(member))


def with_new_numbers(vm: Interpreter, rows: Rows) -> Rows:
    """The rows of a deep copy, whose objects are none of the originals."""
    places = [place for place in _places(rows.form) if place.form.tag]
    if any(place.is_inner for place in places):
        return lists.to_rows(vm, rows, item_types.retagged(rows.form, lambda _: None))
    if not places:
        return rows
    columns = list(rows.columns)
    numbers = identities.renewed(vm, op.Concat([columns[place.number_column] for place in places], 0))
    for index, place in enumerate(places):
        columns[place.number_column] = numbers[index * rows.length : (index + 1) * rows.length].value
    return replace(rows, columns=tuple(columns))


class _Write:
    def __init__(self, vm: Interpreter, cell: Cell, tag: identities.Tag, before: Any) -> None:
        self.vm, self.cell, self.tag, self.before, self.after = vm, cell, tag, before, vm.heap.peek(cell)
        self.number = identities.number(vm, cell)
        self.is_array = cell.holds == "array"
        if self.is_array:
            self.is_followed = tag.whole and isinstance(before, Tensor) and self._has_type(before.dtype, before.ndim)
        else:
            contents = before, self.after
            self.is_followed = cell.owner is not None and all(isinstance(c, (dict, tuple, Rows)) for c in contents)

    def to_aliases(self, aliases: list[Cell]) -> list[Cell]:
        """Returns those that are left out of date. Pools come first, while all that they take is still readable."""
        reach = _Reach(self.vm)
        stale = [pool for pool in aliases if item_aliases.is_pool(pool) and not self._to_pool(pool, reach)]
        return stale + [cell for cell in aliases if not item_aliases.is_pool(cell) and not self._to_cell(cell, reach)]

    def _has_type(self, dtype: Any, rank: int) -> bool:
        return bool(dtype == self.after.dtype and rank == self.after.ndim)

    # Objects that stand by themselves

    def _to_cell(self, other: Cell, reach: _Reach) -> bool:
        """Whether `other` is up to date afterwards."""
        vm, cell, content, tag = self.vm, self.cell, self.vm.heap.peek(other), identities.tag_of(self.vm, other)
        is_of_a_kind = other.holds == cell.holds and type(other.owner) is type(cell.owner)
        if not is_of_a_kind or isinstance(content, Conflict) or (tag and not tag.meets(self.tag)):
            return True
        if not (self.is_followed and tag and tag.whole) or isinstance(content, Choice):
            return False
        if self.is_array and not self._has_type(content.dtype, content.ndim):
            return True
        if isinstance(content, dict) and content.keys() != self.before.keys():
            return True
        if other not in reach.cells or not _is_the_programs(vm, other):
            return False
        is_same = branches.decided(vm, op.Equal(identities.number(vm, other), self.number))
        vm.branch(is_same, lambda: vm.heap.set(other, self._changed(content)), lambda: None)
        return True

    def _changed(self, content: Any) -> Any:
        """`content` after the same write. The entries that the write left alone need no join."""
        if not isinstance(content, dict):
            return lists.copy(self.vm, self.after)
        same = {key for key, value in self.before.items() if key in self.after and self.after[key] is value}
        return {key: content[key] if key in same else value for key, value in self.after.items()}

    # Objects in lists of run-time length

    def _to_pool(self, pool: Cell, reach: _Reach) -> bool:
        """Whether `pool` is up to date afterwards. Rows that change get a new one, in case a holder was missed."""
        if pool not in reach.holders or isinstance(self.vm.heap.peek(pool), Conflict):
            return False
        is_untouched = True
        for rows, holder in reach.holders[pool]:
            if places := self._places_in(rows.form):
                is_untouched = False
                are_plain = all(place.form.tag and place.form.tag.whole and not place.is_inner for place in places)
                if holder and self.is_followed and are_plain:
                    self.vm.heap.set(holder, self._updated(rows))
        return is_untouched

    def _places_in(self, form: Form) -> list[_Place]:
        return [place for place in _places(form) if self._may_be(place.form)]

    def _may_be(self, form: Form) -> bool:
        """Whether the written object can be stored as `form`."""
        if not isinstance(form, (Data, Record, Nested)) or (form.tag and not form.tag.meets(self.tag)):
            return False
        if isinstance(form, Data):
            is_comparable = self.is_followed and form.tag and form.tag.whole
            return self.is_array and (not is_comparable or self._has_type(form.dtype, form.rank))
        if form.kind is not type(self.cell.owner):
            return False
        has_keys = self.is_followed and isinstance(form, Record) and form.kind is not list
        return not has_keys or set(getattr(form, "keys", ())) == self.before.keys()

    def _updated(self, rows: Rows) -> Rows:
        vm = self.vm
        if not self.is_array:
            rows = lists.to_rows(vm, rows, self._widened(rows.form, item_types.form_of(vm, self.cell.owner)))
        columns, arrivals = list(rows.columns), list[Cell]()
        for place in self._places_in(rows.form):
            here = op.Equal(rows.columns[place.number_column], self.number)
            if self.is_array:
                start, packed = place.start, [self.after]
            else:
                start, packed = place.slot_start, item_types.pack(vm, self.cell.owner, place.slot, arrivals)
            for index, tensor in enumerate(packed, start):
                columns[index] = _replaced_where(here, columns[index], tensor)
        pool = item_aliases.new(vm, rows.pool)
        item_aliases.capture(vm, pool, arrivals)
        return replace(rows, columns=tuple(columns), pool=pool)

    def _widened(self, form: Form, new: Form) -> Form:
        """`form`, with room for `new` wherever the written object goes."""
        members = item_types.variants(form)
        takes_it = any(map(self._may_be, members))
        wider = [
            replace(m, fields=tuple(self._widened(field, new) for field in m.fields)) if isinstance(m, Record) else m
            for m in members
        ]
        return item_types.merge(*wider, *([new] if takes_it else []))


def _replaced_where(mask: Tensor, column: Value, tensor: Tensor) -> Value:
    if not isinstance(column.type, SequenceType):
        return op.Where(mask, tensor, column).value
    places = op.NonZero(mask)[0]

    def put(trip: Tensor, built: Value) -> Any:
        return True, [column_ops.replaced(built, op.Gather(places, trip), tensor)], []

    result: Value = op.loop(places.size_of(0), None, [column], put)[0][0]
    return result
