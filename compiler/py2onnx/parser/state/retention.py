"""Writes to what a framework has kept for its backward pass.

An eager backward pass reads an array as it is at the end, and a graph's reads it as it was. So each place that keeps
something has a `Watcher`, which is recorded as an alias of the cell: joins and lists hand it on to whatever may be the
same object. A write that it sees is refused, if the gradient turns out to pass through that place.

Where only a part of an array is kept, as in `f(buffer[t])`, the run checks that the writes leave that part alone.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Location, Refusal
from py2onnx.ir import Value
from py2onnx.ops import Tensor
from py2onnx.ops.custom import NO_GRADIENT
from py2onnx.parser.state import arrays
from py2onnx.parser.state.heap import Cell
from py2onnx.parser.state.values import Array
from py2onnx.parser.state.watchers import Watcher

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_CHECKED_WRITES = "checked writes"  # a remedy: track which elements are kept


@dataclass(frozen=True)
class _Part:
    """Of an array that is kept in part: which elements, and what the array was then. Both are flat."""

    mask: Cell
    elements: Cell


class Retention(Watcher):
    """What the function that is applied at one place has kept."""

    def __init__(self, vm: Interpreter, place: Location | None) -> None:
        super().__init__(vm.heap)
        self._results: list[Value] = []  # of the function, from every pass over that place
        self._refusal: Refusal | None = None
        self._what = f"the function at {place} has kept for its backward pass"
        self._named: dict[Cell, dict[str, Any]] = {}  # of an object or a module: the attributes that are kept
        self._parts: dict[Cell, _Part | None] = {}  # None where the whole is kept too

    def add_results(self, results: Iterable[Value]) -> None:
        self._results += results
        self._forbid_gradients()

    def _forbid_gradients(self) -> None:
        for result in self._results if self._refusal else ():
            if result.node is not None:
                result.node.attributes[NO_GRADIENT] = self._refusal

    def keep(self, vm: Interpreter, cell: Cell) -> None:
        self._parts[cell] = None
        self._watch(vm, cell)

    def keep_array(self, vm: Interpreter, array: Array) -> None:
        storage, whole = array.storage, vm.read(array.storage)
        if not arrays.has_positions(array):
            return self.keep(vm, storage)
        if self not in storage.aliases:
            self._parts[storage] = _Part(*(_beside(vm, storage, dtype) for dtype in (bool, whole.dtype)))
        self._watch(vm, storage)
        if (part := self._parts.get(storage)) and _CHECKED_WRITES in vm.remedies:
            places = op.Reshape(arrays.positions(vm, array), [-1])
            mask = op.ScatterElements(op.full([whole.size], False), places, op.full(places.shape, True))
            vm.heap.apply({part.mask: op.Or(vm.read(part.mask), mask), part.elements: op.Reshape(whole, [-1])})

    def _watch(self, vm: Interpreter, cell: Cell) -> None:
        for other in (cell, *vm.heap.live_aliases(cell)):
            if not isinstance(other, Watcher):
                vm.heap.link(self, other)

    @contextmanager
    def keeping_what_is_read(self, vm: Interpreter) -> Iterator[None]:
        """Keep all that was there before, and is read by the functions that are called in the block."""
        reads = _Reads(vm)
        with vm.heap.overlay(reads):
            yield
        for cell in reads.cells:
            self.keep(vm, cell)
            if (cell.holds == "attributes" or cell in reads.modules) and isinstance(now := vm.heap.get(cell), Mapping):
                self._named[cell] = {name: now[name] for name in reads.names if name in now}

    def after_write(self, vm: Interpreter, cell: Cell) -> None:
        if part := self._parts.get(cell):
            self._check_part(vm, part, op.Reshape(vm.read(cell), [-1]))
        elif self._refusal is None and self._matters(vm, cell):
            cause = f"this changes what {self._what}, which would then read the new value"
            self._refusal = Refusal(cause, "give that function a copy, or make a new value", vm.stack())
            self._forbid_gradients()

    def _matters(self, vm: Interpreter, cell: Cell) -> bool:
        new = vm.heap.get(cell)
        if cell in self._named:
            return any(new.get(name) is not value for name, value in self._named[cell].items())
        is_only_history = isinstance(new, Tensor) and new.value.node is not None and new.value.node.op == "Unchain"
        return not is_only_history

    def _check_part(self, vm: Interpreter, part: _Part, new: Tensor) -> None:
        if _CHECKED_WRITES not in vm.remedies:
            raise Refusal(f"this may change what {self._what}", remedies=[_CHECKED_WRITES])
        old = vm.read(part.elements)
        same = op.Equal(old, new)
        same = same | (op.IsNaN(old) & op.IsNaN(new)) if old.dtype.kind in "fc" else same
        changed = op.ReduceSum(op.Cast(vm.read(part.mask) & ~same, np.int32), keepdims=0)
        op.check(op.Equal(changed, 0), RuntimeError, f"this changes what {self._what}; give that function a copy")


def _beside(vm: Interpreter, storage: Cell, dtype: Any) -> Cell:
    """A cell of zeros that joins keep for as long as they keep `storage`."""
    cell = Cell(vm.heap, "array", initial=op.tensor(np.zeros(1, dtype)))
    cell.birth = storage.birth
    return cell


class _Reads(Mapping[Cell, Any]):
    """An overlay of the heap that has nothing, and notes what it is asked for."""

    def __init__(self, vm: Interpreter) -> None:
        self._vm, self._since, self._depth = vm, vm.heap.tick(), len(vm.frames)
        self._functions: set[ast.AST] = set()
        self.cells: dict[Cell, None] = {}
        self.modules: set[Cell] = set()
        self.names: set[str] = set()  # every name in the source of those functions

    def __contains__(self, cell: Any) -> bool:
        vm = self._vm
        if len(vm.frames) > self._depth and cell.birth < self._since and not isinstance(cell, Watcher):
            frame = vm.frame
            if frame.scope.node not in self._functions:
                self._functions.add(frame.scope.node)
                self.names.update(_names_in(frame.scope.node))
                self.modules.add(vm.heap.contents_cell(frame.globals))
            is_variable = cell.holds == "value" and cell in frame.cells.values()
            if is_variable or cell.holds not in ("value", "note"):
                self.cells[cell] = None
        return False

    def __getitem__(self, cell: Cell) -> Any:
        raise KeyError(cell)

    def __iter__(self) -> Iterator[Cell]:
        return iter(())

    def __len__(self) -> int:
        return 0


def _names_in(function: ast.AST) -> Iterator[str]:
    for node in ast.walk(function):
        match node:
            case ast.Attribute(attr=name) | ast.Name(id=name) | ast.Constant(value=str(name)):
                yield name


class _Retentions(dict[tuple[Location, ...], Retention]):
    """By the call that keeps the values."""


def here(vm: Interpreter) -> Retention:
    """The retention of the function that is being applied."""
    places = vm.scratch(_Retentions)
    if (stack := vm.stack()) not in places:
        places[stack] = Retention(vm, vm.location())
    return places[stack]
