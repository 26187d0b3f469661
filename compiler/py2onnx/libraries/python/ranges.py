"""`range`, with bounds that are known or not."""

from __future__ import annotations

from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.convention import Index
from py2onnx.libraries.python import sequences
from py2onnx.libraries.python.common import weak
from py2onnx.libraries.python.library import library
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Interpreter, PyValue, Range, is_number


def _make(*bounds: Any) -> range | Range:
    known = [weak(bound) for bound in bounds]
    return range(*known) if all(isinstance(bound, int) for bound in known) else Range(*known)


@library.define(range)
def new_range(vm: Interpreter, *bounds: Index) -> PyValue:
    if not 1 <= len(bounds) <= 3:
        raise Raised(TypeError(f"range expected 1 to 3 arguments, got {len(bounds)}"))
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    vm.check(op.not_equal(step, 0), ValueError, "range() arg 3 must not be zero")
    return _make(start, stop, step)


@library.define(range.__len__)
def length(self: PyValue, /) -> PyValue:
    return parser.range_length(self)


@library.define(vars(range)["__bool__"])
def is_not_empty(vm: Interpreter, self: PyValue, /) -> PyValue:
    return vm.truth(length(self))


@library.define(range.__iter__)
def iterate(vm: Interpreter, self: PyValue, /) -> PyValue:
    return parser.iterate(vm, self)


@library.define(range.__reversed__)
def iterate_backwards(vm: Interpreter, self: PyValue, /) -> PyValue:
    return parser.Cursor.make(vm, self, weak(length(self) - 1), -1)


@library.define(range.__getitem__)
def get_item(vm: Interpreter, self: PyValue, index: PyValue, /) -> PyValue:
    size = length(self)
    if isinstance(index, slice):
        start, stop, step = sequences.slice_indices(sequences.to_slice(vm, index), size)
        return _make(self.start + start * self.step, self.start + stop * self.step, step * self.step)
    index = sequences.to_index(vm, self, index)
    place = op.where(op.less(index, 0), index + size, index)
    vm.check((place >= 0) & (place < size), IndexError, "range object index out of range")
    return weak(self.start + place * self.step)


@library.define(range.__contains__)
def contains(vm: Interpreter, self: PyValue, value: PyValue, /) -> PyValue:
    if not is_number(value):
        return parser.search(vm, self, value)
    x = op.tensor(value)
    x = x.astype("float64" if x.dtype.kind == "f" else "int64")
    between = op.Where(
        op.greater(self.step, 0), (x >= self.start) & (x < self.stop), (x <= self.start) & (x > self.stop)
    )
    if x.dtype.kind != "f" and isinstance(self.step, int) and abs(self.step) == 1:
        return weak(between)
    return weak(between & op.equal((x - self.start) % self.step, 0))


@library.inline(range.index)
def _index(self: range, value: int) -> int:
    if value not in self:
        raise ValueError("the value is not in the range")
    return int((value - self.start) // self.step)


@library.inline(range.count)
def _count(self: range, value: int) -> int:
    return int(value in self)


@library.inline(range.__eq__)
def _equal(self: range, other: Any) -> Any:
    if not isinstance(other, range):
        return NotImplemented
    size = len(self)
    return size == len(other) and (size == 0 or self.start == other.start) and (size < 2 or self.step == other.step)


@library.inline(range.__ne__)
def _differs(self: range, other: Any) -> Any:
    return not _equal(self, other) if isinstance(other, range) else NotImplemented
