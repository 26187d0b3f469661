"""Numbers that tell, at run time, whether two mutable objects are one.

Under the remedy `IDENTITIES`, every list, dict, instance and array has a number: that of the loop trip that made it,
and its cell's serial. Joins carry the number along, and `Rows` store it in a further column. See `write_through`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ops import Tensor
from py2onnx.parser.state.heap import Cell, Marker, State

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

IDENTITIES = "identities"
STREAMED = "streamed"  # rules that remedy out: objects are numbered anew on each call, and state outlives one
_TRIPS = State("trips", np.int64(0))  # how many trips all loops together have begun
_SERIALS = np.int64(2**32)
_OLD_MEMORY = np.int64(1)  # the user's own arrays may overlap, so they count as parts of one
_FROM_BIRTH = Marker("from birth")


@dataclass(frozen=True)
class Tag:
    """What is known of an object's number at compile time."""

    origins: frozenset[Hashable]  # the places in the program that can have made the object
    whole: bool = True  # otherwise it is an array that may share memory with the one of that number, and no other

    def meets(self, other: Tag) -> bool:
        return not self.origins.isdisjoint(other.origins)


def either(a: Tag | None, b: Tag | None) -> Tag | None:
    """None stands for an object whose number is not known."""
    return a and b and Tag(a.origins | b.origins, a.whole and b.whole)


def part_of(tag: Tag | None) -> Tag | None:
    return tag and Tag(tag.origins, whole=False)


@dataclass(frozen=True, eq=False)
class Identity:
    number: Tensor
    tag: Tag


class _Running(list[tuple[int, Tensor]]):
    """For each loop whose body is being compiled: the heap's time when it began, and the first number of its trip."""


def are_on(vm: Interpreter) -> bool:
    return IDENTITIES in vm.remedies and STREAMED not in vm.remedies


@contextmanager
def trip(vm: Interpreter) -> Iterator[None]:
    """Around the body of a run-time loop, whose objects are new ones on each trip."""
    if not are_on(vm):
        yield
        return
    running = vm.scratch(_Running)
    running.append((vm.heap.tick(), op.Mul(_reserve(vm, np.int64(1)), _SERIALS)))
    try:
        yield
    finally:
        running.pop()


def _reserve(vm: Interpreter, count: Any) -> Tensor:
    """The first of `count` numbers that no trip has had or will have."""
    cell = vm.state(_TRIPS)
    used = op.tensor(vm.heap.get(cell))
    vm.heap.set(cell, op.Add(used, op.tensor(count, np.int64)))
    return op.Add(used, np.int64(1))


def renewed(vm: Interpreter, numbers: Tensor) -> Tensor:
    """Numbers for copies: new ones, which are equal where `numbers` (1-D) are."""
    places = op.Unique(numbers)[2]
    return op.Mul(op.Add(places, _reserve(vm, Tensor(op.tensor(numbers.size_of(0)).value))), _SERIALS)


def _noted(vm: Interpreter, cell: Cell) -> Any:
    if not are_on(vm):
        return None
    return _FROM_BIRTH if cell.identity is None else vm.heap.peek(cell.identity)


def tag_of(vm: Interpreter, cell: Cell) -> Tag | None:
    noted = _noted(vm, cell)
    if noted is not _FROM_BIRTH:
        return noted.tag if isinstance(noted, Identity) else None
    return Tag(frozenset([cell.origin if cell.birth else None]), whole=bool(cell.birth) or cell.holds != "array")


def number(vm: Interpreter, cell: Cell) -> Tensor:
    """Of a cell that has a tag."""
    noted = _noted(vm, cell)
    if isinstance(noted, Identity):
        return noted.number
    assert noted is _FROM_BIRTH
    if cell.holds == "array" and not cell.birth:
        return op.tensor(_OLD_MEMORY)
    serial = np.int64(cell.serial + _OLD_MEMORY)
    first = next((first for began, first in reversed(vm.scratch(_Running)) if cell.birth > began), None)
    return op.tensor(serial) if first is None else op.Add(first, serial)


def note_of(vm: Interpreter, cell: Cell) -> Cell:
    """Where the `Identity` of `cell` is kept, if it is not that of its birth. None there says that it is unknown."""
    if cell.identity is None:
        cell.identity = Cell(vm.heap, "note", initial=_FROM_BIRTH)
        cell.identity.birth, cell.identity.home = cell.birth, cell
    return cell.identity


def assign(vm: Interpreter, cell: Cell, stored: Tensor | None, tag: Tag | None) -> None:
    if are_on(vm):
        vm.heap.set(note_of(vm, cell), Identity(Tensor(stored.value), tag) if tag and stored is not None else None)


def may_share_memory(vm: Interpreter, new: Cell, old: Cell) -> None:
    """The array `new` is about to be recorded as an alias of `old`."""
    is_traceable = not new.aliases and new.identity is None and old.holds == "array"
    tag = part_of(tag_of(vm, old)) if is_traceable else None
    assign(vm, new, number(vm, old) if tag else None, tag)
