"""What a call has done to the things that outlive it: the model's own objects, and the arguments.

Unlike the heap, the journal undoes nothing. So it covers every path through the program, and trial runs too.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from py2onnx.errors import Location

if TYPE_CHECKING:
    from py2onnx.parser.state.heap import Cell


@dataclass(frozen=True)
class Write:
    before: Any
    after: Any
    stack: tuple[Location, ...]


class Journal:
    def __init__(self, peek: Callable[[Cell], Any]) -> None:
        self._peek = peek
        self.stack: Callable[[], tuple[Location, ...]] = tuple  # where the program is
        # By (cell, the one key that was looked up or None): each content that the program has seen, by its id.
        self.reads: dict[tuple[Cell, str | None], dict[int, Any]] = {}
        self.writes: dict[Cell, list[Write]] = {}
        self.classes: list[type] = []  # those that the call has made, which the heap does not tell from the user's
        self.arguments: dict[Cell, Any] = {}  # the cells of the mutable arguments, and what they held at first
        self.written_arguments: list[Cell] = []
        self.read_after_write: set[tuple[Cell, Cell]] = set()  # (an argument that was written, one read later)
        self.compared: dict[tuple[Cell, Cell], tuple[Location, ...]] = {}  # arguments that `is` has told apart
        self.addressed: set[Cell] = set()  # those among them that were told apart by where their memory is
        # See `argument_orders`: the arguments whose order has shown, and those whose order a write to a cell shows.
        self.ordered: dict[Cell, tuple[Location, ...]] = {}
        self.ordered_if_written: dict[Cell, dict[Cell, tuple[Location, ...]]] = {}
        self.laid_out: set[Cell] = set()  # storage whose order the program has chosen

    def note_read(self, cell: Cell, content: Any, key: str | None = None) -> None:
        if not cell.birth and cell.holds != "note":
            self.reads.setdefault((cell, key), {})[id(content)] = content
        for written in self.written_arguments:
            if self._peek(written) is not self.arguments[written]:
                self.read_after_write.update((written, read) for read in self.arguments_behind(cell))

    def note_write(self, cell: Cell, content: Any) -> None:
        if not cell.birth or cell in self.arguments:
            self.writes.setdefault(cell, []).append(Write(self._peek(cell), content, self.stack()))
        for other in (cell, *cell.aliases) if self.ordered_if_written else ():
            self.ordered = self.ordered_if_written.get(other, {}) | self.ordered
        if cell in self.arguments and cell not in self.written_arguments:
            self.written_arguments.append(cell)

    def note_distinct(self, a: Cell, b: Cell) -> None:
        for first in self.arguments_behind(a):
            for second in self.arguments_behind(b):
                self.compared.setdefault((first, second), self.stack())

    def arguments_behind(self, cell: Cell) -> list[Cell]:
        """The arguments that `cell` is, or may be."""
        return [other for other in (cell, *cell.aliases) if other in self.arguments]
