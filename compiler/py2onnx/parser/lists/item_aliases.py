"""Aliases between lists of run-time length and their mutable items, and what a write does to an alias.

`Rows` store copies of their items. For mutable items, the rows' *pool* is an alias of each original and of each item
read back, so that no write goes unnoticed. A write to an item whose position is certain goes through to the list; any
other makes the list unreadable. A pool that is its own alias may hold one object twice. If such a list is
read all the same, the program is compiled again with `identities`, and `write_through` takes over.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from py2onnx.ops import Tensor
from py2onnx.parser.lists import column_ops, identities, item_types, lists
from py2onnx.parser.state import arrays
from py2onnx.parser.state.heap import Cell
from py2onnx.parser.state.values import Array, Conflict, PyValue, Rows, Unreadable
from py2onnx.parser.state.watchers import Watcher

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

EXACT_ALIASES = "exact aliases"  # a remedy: where one of several arrays is picked, keep a `Choice` of them
_ALL_ALIASES = "all aliases"  # a remedy: retire none
_MOST_ALIASES = 32
_POOL = "the list"


@dataclass(frozen=True, eq=False)
class Home:
    """`item` is `owner[index]`, for as long as the owner's rows have this pool."""

    owner: Any
    index: int | Tensor
    pool: Cell
    item: Any


def new(vm: Interpreter, *sources: Cell | None) -> Cell:
    """A pool for the objects of all `sources`."""
    pool = vm.heap.new(None, name=_POOL)
    for source in filter(None, sources):
        if source in source.aliases or pool in source.aliases or _shares_an_alias(pool, source):
            vm.heap.link(pool, pool)
        arrays.may_be(vm, pool, source)
        if isinstance(state := vm.heap.get(source), Conflict):
            vm.heap.set(pool, state)
    return pool


def is_pool(cell: Cell) -> bool:
    return cell.holds == "value" and cell.name == _POOL


def _shares_an_alias(a: Cell, b: Cell) -> bool:
    return any(a in alias.aliases for alias in b.aliases if not isinstance(alias, Watcher))


def capture(vm: Interpreter, pool: Cell | None, cells: Iterable[Cell]) -> None:
    for cell in cells if pool else ():
        assert pool is not None
        if pool in cell.aliases:
            vm.heap.link(pool, pool)
        arrays.may_be(vm, pool, cell)


def settle_in(vm: Interpreter, cells: Iterable[Cell], home: Home) -> None:
    for cell in cells if isinstance(home.owner, list) else ():
        if cell.home is None:
            cell.home = Cell(vm.heap, "note", initial=None, old=True)
            cell.home.home = cell
        vm.heap.set(cell.home, home)


def _home_of(vm: Interpreter, cell: Cell) -> Home | None:
    home: Home | None = vm.heap.get(cell.home) if cell.home else None
    if home is None or home.pool in home.pool.aliases or isinstance(vm.heap.get(home.pool), Conflict):
        return None
    rows = vm.heap.get(vm.heap.contents_cell(home.owner))
    return home if isinstance(rows, Rows) and rows.pool is home.pool else None


def lasting_home(notes: Iterable[Any]) -> Home | None:
    """Of the notes that several paths have on one object, the one that can outlast their join, given its index."""
    homes = [note for note in notes if note is not None]
    if len(homes) != 1 or not isinstance(homes[0], Home):
        return None
    item = homes[0].item
    whole = type(item) is list or (isinstance(item, Array) and not item.views and item.wrapped is None)
    return homes[0] if whole else None


def _only_cell(vm: Interpreter, value: PyValue) -> Cell | None:
    """The cell that is all there is to `value`, if it is a whole array or a list of immutable items."""
    if isinstance(value, Array):
        return None if value.views else value.storage
    if type(value) is list and isinstance(rows := vm.heap.get(vm.heap.contents_cell(value)), Rows) and not rows.pool:
        return vm.heap.contents_cell(value)
    return None


def is_at(vm: Interpreter, value: PyValue, owner: PyValue, place: int | Tensor) -> bool:
    """Whether `value` is `owner[place]` already, as at the end of `rows[i] += 1`."""
    cell = _only_cell(vm, value)
    home = _home_of(vm, cell) if cell else None
    return home is not None and home.item is value and home.owner is owner and lists.difference(home.index, place) == 0


def thin_out(vm: Interpreter, cell: Cell) -> None:
    """An array that many joins have renewed may be any of its forebears. Tracking them all takes quadratic time."""
    if len(cell.aliases) <= _MOST_ALIASES or _ALL_ALIASES in vm.remedies:
        return
    variables = (vm.heap.get(variable) for frame in vm.frames for variable in frame.needed_later())
    held = {value.storage for value in variables if isinstance(value, Array)}
    forebears = sorted(
        (a for a in cell.aliases if a.holds == "array" and a.birth > vm.heap.start and a not in held),
        key=lambda a: a.birth,
    )
    for forebear in forebears[: -_MOST_ALIASES // 4]:
        vm.heap.retire(forebear, Conflict("this array has too many possible aliases", remedy=_ALL_ALIASES))


class _Guard(Cell):
    """An alias that objects to any write."""

    objection: Conflict


class _Guards(dict[Hashable, _Guard]):
    """One for each place and objection: a loop whose every pass made a new alias would never settle."""


def forbid_writes(vm: Interpreter, cell: Cell, cause: str, hint: str | None = None, remedy: Hashable = None) -> None:
    """Refuse any later write to `cell`, or to what may be it."""
    fresh = _Guard(vm.heap, initial=None, old=True)
    guard = vm.scratch(_Guards).setdefault((vm.stack(), cause, remedy), fresh)
    guard.objection = Conflict(cause, hint, remedy=remedy)
    for other in (cell, *vm.heap.live_aliases(cell)):
        if not isinstance(other, _Guard):
            vm.heap.link(guard, other)


def spread_write(vm: Interpreter, cell: Cell, update: Callable[[list[Cell]], list[Cell]] | None = None) -> None:
    """`cell` has been written to: update the aliases for which that is possible, and make the rest unreadable.

    `update` is another way to update them, which returns the rest.
    """
    home = None if update else _home_of(vm, cell)
    aliases = vm.heap.live_aliases(cell)
    for alias in aliases:
        if isinstance(alias, _Guard):
            raise Unreadable(alias.objection, None)
    if update:
        watchers = [alias for alias in aliases if isinstance(alias, Watcher)]
        aliases = [*update([alias for alias in aliases if not isinstance(alias, Watcher)]), *watchers]
    if home:
        rows = lists.put(vm, lists.fitting(vm, lists.content(vm, home.owner), home.item), home, insert=False)
        vm.write(vm.heap.contents_cell(home.owner), rows)
    conflict = None
    for alias in aliases:
        if isinstance(alias, Watcher):
            alias.after_write(vm, cell)
            continue
        if home and (alias is home.pool or _follows(vm, alias, home)):
            continue
        conflict = conflict or Conflict(
            "depending on run-time data, this write may or may not change another array or list that is read later",
            "write to a copy, or build a new value instead of writing in place",
            vm.stack(),
            _remedy(vm, cell, aliases),
        )
        vm.heap.set(alias, conflict)


def _remedy(vm: Interpreter, written: Cell, aliases: list[Cell]) -> Hashable:
    """Arrays that are picked from a few are best kept apart; objects in lists of run-time length cannot be."""
    is_listed_object = any(map(is_pool, aliases)) and any(cell.owner is not None for cell in (written, *aliases))
    order = (identities.IDENTITIES, EXACT_ALIASES) if is_listed_object else (EXACT_ALIASES, identities.IDENTITIES)
    return next((remedy for remedy in order if remedy not in vm.remedies), None)


def _follows(vm: Interpreter, alias: Cell, written: Home) -> bool:
    """Bring another item read from the same list up to date, if that can be done."""
    home = _home_of(vm, alias)
    if home is None or home.pool is not written.pool:
        return False
    if home is written or lists.difference(home.index, written.index):
        return True
    if _only_cell(vm, home.item) is not alias:
        return False
    rows = vm.heap.get(vm.heap.contents_cell(home.owner))
    now = _only_cell(
        vm, item_types.unpack(vm, rows.form, iter([column_ops.at(column, home.index) for column in rows.columns]), [])
    )
    if now is not None:
        vm.heap.set(alias, vm.heap.get(now))
    return now is not None
