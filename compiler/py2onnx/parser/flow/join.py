"""The one place where paths meet: the arms of a branch, or the entry and the back edge of a loop.

Values of one kind are joined part by part, down to tensors, which the caller turns into outputs of `If` or values
carried by `Loop`. Values of different kinds become a `Choice`. A mutable object that was made on one of the paths is
joined by its state into a new object, which is recorded as a possible alias of those that it came from.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import Region, Value
from py2onnx.ops import Tensor
from py2onnx.parser.flow import branches, grouping
from py2onnx.parser.flow.grouping import Option
from py2onnx.parser.lists import identities, item_aliases, lists
from py2onnx.parser.state import arrays, orders, value_kinds
from py2onnx.parser.state.heap import DEAD, UNBOUND, Cell, Changes, Holds
from py2onnx.parser.state.values import Array, Choice, Conflict, PyValue, Rows, Unreadable, is_number
from py2onnx.parser.state.watchers import Watcher

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_MOST_FACTS = 32

# Makes the value that is `sources[i]` on side `i`; None where nothing will read it. The string suggests a name, and
# the flag says that it is part of an option, so a placeholder at times.
Phi = Callable[[Sequence[Value | None], str, bool], Value]


@dataclass(frozen=True)
class Side:
    region: Region
    changes: Changes


class Join:
    """Joins `sides`, which parted at the heap's time `since`. The heap and the builder are as they were then.

    A loop's sides are its entry, its state so far, and the end of a trip from that state.
    """

    def __init__(
        self, vm: Interpreter, sides: Sequence[Side], since: int, phi: Phi, loop: bool = False, peeled: bool = False
    ) -> None:
        self.vm, self.sides, self.since, self.loop = vm, sides, since, loop
        self.changes: Changes = {}
        self.outline: list[tuple[str, object]] = []  # equal for two results that differ only in their tensors
        self.first_trip_differs = False  # a value enters the loop as a kind that no trip leaves it as
        self._phi, self._outer = phi, vm.builder.region
        self.peeled = peeled
        self.exact = item_aliases.EXACT_ALIASES in vm.remedies
        self.name = ""  # of the variable or attribute being joined
        self._in_option = False
        self._made: dict[object, tuple[int, Any]] = {}
        self._sources: dict[Cell, Sequence[Any]] = {}
        self._partial: set[Cell] = set()  # arrays that are, on some side, only views of their sources

    def run(self) -> Changes:
        changed = {cell for side in self.sides for cell in side.changes if cell.birth < self.since}
        for cell in sorted(changed, key=lambda cell: cell.serial):
            before = self.vm.heap.get(cell)
            contents = [side.changes.get(cell, before) for side in self.sides]
            if all(content is before for content in contents):
                continue
            self.name, start = cell.name, len(self.outline)
            self._note(cell.serial)
            after = self._note_after(cell, contents) if cell.holds == "note" else self._content(contents, cell.holds)
            if after is before:
                del self.outline[start:]
            else:
                self.changes[cell] = after
        self._inherit_identities()
        self._inherit_aliases()
        facts = [cell for cell in self.changes if cell.holds == "note" and cell.home is None]
        for cell in facts[:-_MOST_FACTS]:  # or a long run of early exits would take quadratic time
            del self.changes[cell]
        for cell in () if self.loop or self.vm.nesting.loops else self._sources:
            item_aliases.thin_out(self.vm, cell)
        return self.changes

    def _note(self, token: object) -> None:
        self.outline.append((self.name, token))

    @contextmanager
    def on(self, index: int) -> Iterator[None]:
        """Read and build as one side does."""
        with self.vm.heap.overlay(self.sides[index].changes), self.vm.builder.inside(self.sides[index].region):
            yield

    def each(self, values: Sequence[Any], read: Callable[[Any], Any]) -> list[Any]:
        """`read(value)` as each side sees it."""
        results = []
        for index, value in enumerate(values):
            with self.on(index):
                results.append(DEAD if value is DEAD else read(value))
        return results

    def _note_after(self, cell: Cell, notes: Sequence[Any]) -> Any:
        """A fact lasts if all paths agree on it; an object's place in a list, if the object was made on one path."""
        if self.loop:
            return None
        if cell.home is None:
            return notes[0] if len(set(notes)) == 1 else None
        home = item_aliases.lasting_home(notes) if cell.home.birth >= self.since else None
        return home if home and self._is_old(home.index) else None

    def _content(self, contents: Sequence[Any], holds: Holds) -> Any:
        if holds != "attributes" or any(isinstance(content, Conflict) for content in contents):
            return self._value(contents, holds)
        present = _present(contents)
        names = dict.fromkeys(name for content in present for name in content)
        joined, owner = {}, self.name
        for name in names:
            self.name = name
            joined[name] = self._value([c if c is DEAD else c.get(name, UNBOUND) for c in contents])
        self.name = owner
        unchanged = present and len(joined) == len(present[0]) and all(v is present[0][k] for k, v in joined.items())
        return present[0] if unchanged else joined if present else DEAD

    def _is_old(self, value: PyValue) -> bool:
        """Whether `value` means the same after the join, as it stands."""
        if isinstance(value, (Tensor, Value)):
            return self._outer.sees(value.value if isinstance(value, Tensor) else value)
        if isinstance(value, Array):
            return self._is_old((value.storage, value.wrapped)) and all(v.birth < self.since for v in value.views[-1:])
        if isinstance(value, Choice):
            return self._is_old(value.options)
        if isinstance(value, Rows):
            return self._is_old((value.columns, value.length, value.pool))
        parts = value_kinds.parts(value)
        return self.vm.heap.birth(value) < self.since if parts is None else all(map(self._is_old, parts))

    def _value(self, values: Sequence[Any], holds: Holds = "value") -> Any:
        present = _present(values)
        settled = next((value for value in present if isinstance(value, Conflict)), None if present else DEAD)
        if settled is not None:
            self._note(type(settled))
            return settled
        first = present[0]
        if all(v is first for v in present) and self._is_old(
            tuple(first.values()) if holds == "entries" and isinstance(first, dict) else first
        ):
            self._note("kept")
            return first
        try:
            options = self.each(values, self._options)
            groups = grouping.group(self, [[] if side is DEAD else side for side in options], holds)
        except Refusal as refusal:  # it is made of something unreadable
            self._note(Conflict)
            if isinstance(refusal, Unreadable):
                return refusal.conflict
            return Conflict(
                refusal.cause, refusal.hint, refusal.stack or self.vm.stack(), next(iter(refusal.remedies), None)
            )
        joined = []
        shared = self._entries(groups) if holds == "entries" else None
        twins = grouping.twins(groups)
        either = {key: self._either_twin(groups[key], groups[twin]) for key, twin in twins.items()}
        for key, members in groups.items():
            self._note(key)
            alike = either.get(key) or [DEAD if member is None else member[1] for member in members]
            outer, self._in_option = self._in_option, self._in_option or len(groups) > 1
            value = self._alike(alike) if shared is None else {name: shared(name, alike) for name in _present(alike)[0]}
            self._in_option = outer
            if key in twins and all(branches.is_incidental(self.vm, member[1]) for member in members if member):
                self.vm.incidental.add(op.tensor(value).value)
            if len(groups) == 1:
                return value
            guards = [DEAD if v is DEAD else m[0] if m else False for v, m in zip(values, members, strict=True)]
            joined.append((self._tensor(guards), value))
            lasts = members[-1] or (key in twins and groups[twins[key]][-1])
            if self.loop and values[-1] is not DEAD and not lasts and _is_worth_a_trip(members[0], options[0], holds):
                self.first_trip_differs = True
        from_loop = self.loop or self.peeled or any(isinstance(v, Choice) and v.from_loop for v in values)
        name = f"`{self.name}`" if self.name.isidentifier() else ""
        return Choice(tuple(joined), self.vm.stack(), name, from_loop)

    def _either_twin(self, own: Sequence[Option | None], other: Sequence[Option | None]) -> list[Any]:
        """On each side, the number of either kind, as one of the kind of `own`.

        Both options then hold one value, so code that treats them alike needs no branch, and their guards no place.
        """
        weak = next(op.is_weak(member[1]) for member in own if member)

        def pick(pair: Sequence[Option | None]) -> Any:
            if not (present := sorted(filter(None, pair), key=lambda member: op.is_weak(member[1]))):
                return DEAD
            (guard, a), (_, b) = present[0], present[-1]
            return Tensor((op.tensor(a) if a is b else op.Where(guard, a, b)).value, weak)

        return self.each(list(zip(own, other, strict=True)), pick)

    def _options(self, value: PyValue) -> list[Option]:
        value = branches.narrow(self.vm, self.vm.lift(value))
        options = value.options if isinstance(value, Choice) else [(True, value)]
        return [(guard, self.vm.lift(option)) for guard, option in options]

    def either(self, index: int, a: Option, b: Option) -> Option | None:
        """Two mutable options of one side as one. Otherwise every trip would add another."""
        if not isinstance(a[1], Array) and not self.vm.heap.birth(a[1]):
            return None
        guard, side = op.tensor(a[0]), self.sides[index]

        def select(sources: Sequence[Any], *_: object) -> Value:
            if None in sources:
                return next(filter(None, sources))  # type: ignore[no-any-return]
            return lists.values_of([op.cond(guard, lambda: sources[0], lambda: sources[1])])[0]

        with self.on(index):
            inner = Join(self.vm, [Side(side.region, {})] * 2, self.vm.heap.tick(), select)
            inner.exact = isinstance(a[1], Array) and a[1].storage is b[1].storage
            value = (inner._array if isinstance(a[1], Array) else inner._object)([a[1], b[1]])
            inner._inherit_identities()
            inner._inherit_aliases()
            side.changes.update(inner.changes)
            return op.Or(guard, b[0]), value

    # Joining values of one kind

    def _entries(self, groups: dict[object, list[Option | None]]) -> Callable[[Any, Sequence[Any]], Any]:
        """Joins the values under one key. Dicts that differ in other keys go on sharing an object that they hold."""
        joined: dict[Any, Any] = {}

        def join(name: Any, dicts: Sequence[Any]) -> Any:
            by_side = zip(*groups.values(), strict=True)
            held = [[member[1][name] for member in side if member and name in member[1]] for side in by_side]
            if all(value is side[0] for side in held for value in side):
                if name not in joined:
                    joined[name] = self._value([side[0] if side else DEAD for side in held])
                return joined[name]
            return self._value([entries if entries is DEAD else entries[name] for entries in dicts])

        return join

    def _alike(self, values: Sequence[Any]) -> Any:
        present = _present(values)
        first = present[0]
        if all(value is first for value in present) and self._is_old(first):
            self._note("kept")
            return first
        if is_number(first):
            return self._number(values)
        if isinstance(first, Array):
            return self._once(values, lambda: self._array(values))
        if isinstance(first, Rows):
            return self._rows(values)
        values = [value_kinds.as_composite(value) for value in values]
        if (parts := value_kinds.parts(value_kinds.as_composite(first))) is not None:
            split = [[DEAD] * len(parts) if value is DEAD else value_kinds.parts(value) or () for value in values]
            return value_kinds.rebuild(
                value_kinds.as_composite(first), [self._value(part) for part in zip(*split, strict=True)]
            )
        if isinstance(first, Cell) or any(self.vm.heap.birth(value) >= self.since for value in present):
            return self._object(values)
        return first

    def _number(self, values: Sequence[Any]) -> Any:
        first = _present(values)[0]
        joined = Tensor(self._tensor(values).value, op.tensor(first).weak)
        return first if joined.value is op.tensor(first).value else joined

    def _tensor(self, values: Sequence[Any]) -> Tensor:
        return Tensor(self._ir([v if v is DEAD else op.tensor(v).value for v in values]))

    def _ir(self, sources: Sequence[Any]) -> Value:
        present: list[Value] = _present(sources)
        if all(source is present[0] for source in present) and self._outer.sees(present[0]):
            self._note("kept")
            return present[0]
        joined: Value = self._once(
            sources, lambda: self._phi([None if s is DEAD else s for s in sources], self.name, self._in_option)
        )
        if self.vm.incidental.issuperset(present):
            self.vm.incidental.add(joined)
        return joined

    def _once(self, sources: Sequence[Any], make: Callable[[], Any]) -> Any:
        """What is one thing on every side is one thing after the join."""
        key = self._key(sources)
        if key in self._made:
            self._note(("again", self._made[key][0]))
        else:
            self._note("new")
            made = make()
            self._made.setdefault(key, (len(self._made), (made, sources)))
        return self._made[key][1][0]

    @staticmethod
    def _key(sources: Sequence[Any]) -> object:
        return tuple(
            (s.storage, s.views, s.wrapper, s.wrapped, s.twin) if isinstance(s, Array) else id(s) for s in sources
        )

    def _array(self, values: Sequence[Any]) -> Array:
        present: list[Array] = _present(values)
        wrapper = next((array.wrapper for array in present if array.wrapper), None)
        flags = [v if v is DEAD else v.wrapper is not None if v.wrapped is None else v.wrapped for v in values]
        wrapped = self._tensor(flags)
        self._note(wrapper)
        storages = [value if value is DEAD else value.storage for value in values]
        readonly = all(array.readonly for array in present)
        twin = present[0].twin if all(array.twin is present[0].twin for array in present) else arrays.EITHER_TWIN
        one_base = all(array.storage is present[0].storage and arrays.has_positions(array) for array in present)
        if self.exact and one_base and present[0].storage.birth < self.since:
            places = self._tensor(self.each(values, lambda array: arrays.positions(self.vm, array)))
            view = arrays.at_positions(self.vm, present[0].storage, places)
            return replace(
                view, twin=twin, wrapper=wrapper, wrapped=wrapped if wrapped.const is None else None, readonly=readonly
            )
        order = orders.common(_present(self.each(values, lambda array: orders.of(self.vm, array))))
        self._note(order)
        if any(array.views for array in present):
            storage = Cell(self.vm.heap, "array", self.name)
            self._sources[storage] = storages
            self._partial.add(storage)
            self.changes[storage] = self._tensor(self.each(values, self.vm.data))
        else:
            storage = self._cell(storages)
        orders.record(self.vm, storage, order)
        return Array(storage, (), wrapper, wrapped if wrapped.const is None else None, readonly=readonly, twin=twin)

    def _rows(self, values: Sequence[Any]) -> Rows:
        first: Rows = _present(values)[0]
        columns = [self._ir([v if v is DEAD else v.columns[i] for v in values]) for i in range(len(first.columns))]
        length = self._number([value if value is DEAD else value.length for value in values])
        pools = [DEAD if value is DEAD or value.pool is None else value.pool for value in values]
        return Rows(first.form, tuple(columns), length, self._cell(pools) if _present(pools) else None)

    def _cell(self, cells: Sequence[Any]) -> Cell:
        joined: Cell = self._alike(cells)
        return joined

    def _object(self, values: Sequence[Any]) -> Any:
        heap, key = self.vm.heap, self._key(values)
        if key in self._made:
            return self._once(values, lambda: None)
        present = _present(values)
        first = present[0]
        # What a watcher knows of a cell ends with the path that made the cell.
        is_watched = isinstance(first, Cell) and any(isinstance(alias, Watcher) for alias in first.aliases)
        if len(present) == 1 and not self.loop and not is_watched:
            made, targets = first, [first] if isinstance(first, Cell) else heap.cells_of(first)
        elif isinstance(first, Cell):
            made = type(first)(heap, first.holds, first.name)
            getattr(made, "__dict__", {}).update(getattr(first, "__dict__", {}))
            targets = [made]
        else:
            made = value_kinds.blank(type(first), first)
            targets = heap.adopt(made)
        self._once(values, lambda: made)  # before its content, which may lead back to it
        for index, target in enumerate(targets):
            cells = [v if v is DEAD or isinstance(v, Cell) else heap.cells_of(v)[index] for v in values]
            self._sources[target] = cells
            self.changes[target] = self._content(self.each(cells, heap.get), target.holds)
        return made

    def _inherit_identities(self) -> None:
        vm = self.vm
        for cell, sources in self._sources.items() if identities.are_on(vm) else ():
            if cell.holds in ("value", "note"):
                continue
            tag = functools.reduce(
                identities.either, _present(self.each(sources, functools.partial(identities.tag_of, vm)))
            )
            tag = identities.part_of(tag) if cell in self._partial else tag
            self._note(tag)
            identity = None
            if tag:
                numbers = self.each(sources, lambda source: identities.number(vm, source).value)
                number = self._phi([None if each is DEAD else each for each in numbers], "", False)
                identity = identities.Identity(Tensor(number), tag)
            self.changes[identities.note_of(vm, cell)] = identity

    def _inherit_aliases(self) -> None:
        heap, numbers = self.vm.heap, {cell: -n for n, cell in enumerate(self._sources)}
        pairs: dict[tuple[Cell, Cell], None] = {}
        for index in (0, 2) if self.loop else range(len(self.sides)):
            heirs: dict[Cell, list[Cell]] = {}
            for cell, sources in self._sources.items():
                heirs.setdefault(sources[index], []).append(cell)
            for cell, sources in self._sources.items():
                if (source := sources[index]) is DEAD:
                    continue
                for other in (source, *source.aliases):
                    alive = (
                        other.birth < self.since and self.sides[index].changes.get(other, heap.get(other)) is not DEAD
                    )
                    for partner in (*heirs.get(other, ()), *([other] if alive else ())):
                        if partner is not cell or (other is source and source in source.aliases):
                            pairs[cell, partner] = None
        for pair in pairs:
            heap.link(*pair)
        self._note(frozenset((numbers[cell], numbers.get(partner, partner.serial)) for cell, partner in pairs))


def _is_worth_a_trip(entry: Option | None, entries: Sequence[Option], holds: Holds) -> bool:
    """Whether to peel a trip for one of a loop's `entries`, if it is gone after that trip.

    A dict that may be filled already is empty only the first time round a nest, where the passes need one inner loop.
    """
    return entry is not None and entry[1] is not UNBOUND and not (holds == "entries" and len(entries) > 1)


def _present(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if value is not DEAD]
