"""All mutable state of the program being compiled. The user's own objects are never written to."""

from __future__ import annotations

import types
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from py2onnx.parser.state.journal import Journal


@dataclass(frozen=True, eq=False, repr=False)
class Marker:
    name: str

    def __repr__(self) -> str:
        return f"<{self.name}>"


UNBOUND = Marker("unbound")  # reading it is Python's NameError or AttributeError
DEAD = Marker("dead")  # nothing will read it, so it joins with anything
_UNWRITTEN = Marker("unwritten")

# What a cell holds:
#   value       any value: a variable, or the state of an iterator
#   array       a Tensor
#   items       of a list or deque: a tuple, or `Rows` if the length is known only at run time
#   entries     of a dict, a set (whose values are None) or a module: a dict, replaced on each write
#   attributes  of an object or a class: a dict, likewise
#   note        something known on this path, forgotten where paths disagree
# Any of them but a note may hold a `Conflict`; items and entries may hold a `Choice`.
Holds: TypeAlias = Literal["value", "array", "items", "entries", "attributes", "note"]


class Cell:
    """One mutable place. Its content is in the heap, so that each path through the program can have its own."""

    __slots__ = (
        "aliases",
        "birth",
        "holds",
        "home",
        "identity",
        "initial",
        "name",
        "origin",
        "owner",
        "retired",
        "serial",
    )

    def __init__(self, heap: Heap, holds: Holds = "value", name: str = "", initial: Any = DEAD, old: bool = False):
        self.serial = heap.tick()
        self.birth = 0 if old else self.serial  # 0: it was there before the program ran
        self.holds, self.name, self.initial = holds, name, initial
        self.aliases: dict[Cell, None] = {}  # cells that may be this one at run time, in a fixed order
        self.retired: Any = None  # its content on every path from now on; see `Heap.retire`
        self.home: Cell | None = None  # a note on where this object sits in a list; of that note, the object
        self.identity: Cell | None = None  # a note on which object this is at run time; see `identities`
        self.origin = heap.locate and heap.locate()  # where in the program it was made
        self.owner: Any = None  # the list, dict or instance whose state this is


@dataclass(frozen=True)
class State:
    """Declares a place that no object of the program holds, such as a library's setting. See `Interpreter.state`."""

    name: str
    initial: Any = None


Changes: TypeAlias = dict[Cell, Any]


class Heap:
    """Maps cells to contents, and keeps a trail of writes so that a branch or a trial run can be undone."""

    def __init__(self) -> None:
        self.clock = 0
        self.start = 0  # when the program began: the caller sees older cells, such as arguments, after it ends
        self.locate: Callable[[], Hashable] | None = None
        self.rollbacks = 0
        self.alias_log: list[tuple[Cell, Cell]] = []
        self.journal = Journal(self.peek)
        self.old_objects: list[tuple[Any, Cell]] = []  # the user's own, as far as the program has met them
        self._contents: Changes = {}
        self._trail: list[tuple[Cell, Any]] = []
        self._overlays: list[Mapping[Cell, Any]] = []
        self._cells: dict[tuple[int, bool], Cell] = {}
        self._owners: list[object] = []  # kept alive, since their ids are keys

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def get(self, cell: Cell, key: str | None = None) -> Any:
        """The content of `cell`. `key` promises that no other entry of it will be looked at."""
        content = self.peek(cell)
        self.journal.note_read(cell, content, key)
        return content

    def peek(self, cell: Cell) -> Any:
        """The same, for the compiler's own books: it does not count as a read by the program."""
        if cell.retired:
            return cell.retired
        for overlay in reversed(self._overlays):
            if cell in overlay:
                return overlay[cell]
        return self._contents.get(cell, cell.initial)

    def set(self, cell: Cell, content: Any) -> None:
        self._trail.append((cell, self._contents.get(cell, _UNWRITTEN)))
        self._contents[cell] = content

    def new(self, content: Any, holds: Holds = "value", name: str = "") -> Cell:
        cell = Cell(self, holds, name)
        self.set(cell, content)
        return cell

    def apply(self, changes: Mapping[Cell, Any]) -> None:
        for cell, content in changes.items():
            self.set(cell, content)

    def written_cells(self) -> list[Cell]:
        return list(self._contents)

    def mark(self) -> int:
        return len(self._trail)

    def last_write(self, mark: int) -> object:
        """Stands for all the writes before `mark`: it is another object once any of them has been undone."""
        return self._trail[mark - 1] if 0 < mark <= len(self._trail) else None

    def wrote_older(self, mark: int, time: int) -> bool:
        """Whether a cell that was born before `time` has been written since `mark`."""
        return any(cell.birth < time for cell, _ in self._trail[mark:])

    def rollback(self, mark: int) -> Changes:
        """Undo the writes since `mark`, and return their net effect."""
        self.rollbacks += 1
        undone = self._trail[mark:]
        changes = {cell: self._contents[cell] for cell, _ in undone}
        for cell, before in reversed(undone):
            if before is _UNWRITTEN:
                del self._contents[cell]
            else:
                self._contents[cell] = before
        del self._trail[mark:]
        return changes

    @contextmanager
    def overlay(self, changes: Mapping[Cell, Any]) -> Iterator[None]:
        """Read as if `changes` were applied."""
        self._overlays.append(changes)
        try:
            yield
        finally:
            self._overlays.pop()

    def link(self, a: Cell, b: Cell) -> None:
        """Record that `a` and `b` may be one object at run time."""
        if b not in a.aliases:
            a.aliases[b] = b.aliases[a] = None
            self.alias_log.append((a, b))

    def retire(self, cell: Cell, content: Any) -> None:
        """Stop tracking the aliases of a cell that is probably garbage. `content` must refuse any later read."""
        cell.retired = content
        for alias in list(cell.aliases):
            del alias.aliases[cell]
        cell.aliases.clear()

    def live_aliases(self, cell: Cell) -> list[Cell]:
        return [alias for alias in cell.aliases if alias is not cell and self.peek(alias) is not DEAD]

    def contents_cell(self, owner: Any) -> Cell:
        """The cell with the content of a list, deque, dict, set or closure cell."""
        return self._cells.get((id(owner), False)) or self._register(owner, False, _snapshot(owner), old=True)

    def attributes_cell(self, owner: Any) -> Cell:
        if isinstance(owner, types.ModuleType):
            return self.contents_cell(vars(owner))
        return self._cells.get((id(owner), True)) or self._register(owner, True, _real_attributes(owner), old=True)

    def adopt(self, owner: Any) -> list[Cell]:
        """Take in an object that the program has just made, with its present state. Returns its cells."""
        cells = []
        if isinstance(owner, CONTAINERS):
            cells.append(self._register(owner, False, _snapshot(owner), old=False))
        if type(owner) not in CONTAINERS:
            cells.append(self._register(owner, True, _real_attributes(owner), old=False))
        return cells

    def cells_of(self, owner: Any) -> list[Cell]:
        """The cells that hold the state of `owner`, in the order of `adopt`."""
        cells = [self.contents_cell(owner)] if isinstance(owner, CONTAINERS) else []
        return cells if type(owner) in CONTAINERS else [*cells, self.attributes_cell(owner)]

    def known_cells(self, owner: Any) -> list[Cell]:
        """Those of them that the program has met so far."""
        return [cell for attributes in (False, True) if (cell := self._cells.get((id(owner), attributes)))]

    def birth(self, owner: Any) -> int:
        if isinstance(owner, Cell):
            return owner.birth
        cell = self._cells.get((id(owner), False)) or self._cells.get((id(owner), True))
        return cell.birth if cell else 0

    def _register(self, owner: Any, attributes: bool, content: Any, old: bool) -> Cell:
        holds: Holds = "attributes" if attributes else _holds(owner)
        cell = Cell(self, holds, type(owner).__name__, content if old else DEAD, old)
        self._cells[id(owner), attributes], cell.owner = cell, owner
        self._owners.append(owner)
        if attributes and type(content) is dict:
            self._cells[id(content), False] = cell  # `vars(owner)` is the same place
            self._owners.append(content)
        if old:
            self.old_objects.append((owner, cell))
        else:
            self.set(cell, content)
        return cell


CONTAINERS = (list, deque, dict, set)


def _holds(owner: Any) -> Holds:
    return "items" if isinstance(owner, (list, deque)) else "entries" if isinstance(owner, (dict, set)) else "value"


def _snapshot(owner: Any) -> Any:
    if isinstance(owner, list):
        return tuple(list.__iter__(owner))
    if isinstance(owner, deque):
        return tuple(deque.__iter__(owner))
    if isinstance(owner, set):
        return dict.fromkeys(set.__iter__(owner))
    if isinstance(owner, dict):
        return owner if type(owner) is dict else dict(owner.items())
    try:
        return owner.cell_contents
    except ValueError:
        return UNBOUND


def _real_attributes(owner: Any) -> Mapping[str, Any]:
    try:
        attributes: Mapping[str, Any] = object.__getattribute__(owner, "__dict__")
    except AttributeError:
        attributes = {}
    return vars(owner) if isinstance(owner, type) else attributes
