"""Functions that join or split arrays, whose number may be known only at run time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import chainer.functions as F
import numpy as np
from chainer import Variable

from py2onnx import ops as op
from py2onnx.ir import Value
from py2onnx.kernels import ragged
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.definitions import variable_tuple
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.convention import Index, Number, Tensors
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, arrays

_MOST_SEPARATE_NODES = 16
_I64 = np.dtype(np.int64)


def _rank(xs: Tensors) -> int:
    if isinstance(xs, Value):
        return xs.type.rank
    expect.that(bool(xs), "at least one array")
    expect.same_dtype(*xs)
    return xs[0].ndim


@library.define(F.concat)
def concat(xs: Tensors, axis: int = 1) -> Tensor:
    axis = op.normalize_axis(axis, _rank(xs))
    return op.Concat(xs, axis) if isinstance(xs, list) else op.ConcatFromSequence(xs, axis, 0, expect.UNJOINABLE)


@library.define(F.stack)
def stack(xs: Tensors, axis: int = 0) -> Tensor:
    axis = op.normalize_axis(axis, _rank(xs) + 1)
    if isinstance(xs, Value):
        return op.ConcatFromSequence(xs, axis, 1, expect.UNJOINABLE)
    return op.Concat([op.Unsqueeze(x, [axis]) for x in xs], axis)


@library.define(F.hstack)
def hstack(xs: Tensors) -> Tensor:
    return concat(xs, min(_rank(xs) - 1, 1)) if _rank(xs) else stack(xs)


@library.define(F.vstack)
def vstack(xs: Tensors) -> Tensor:
    return concat(xs, 0) if _rank(xs) > 1 else stack(xs) if _rank(xs) else stack(xs)[:, None]


@library.define(F.dstack)
def dstack(xs: Tensors) -> Tensor:
    return concat(xs, 2) if _rank(xs) > 2 else op.Unsqueeze(stack(xs, -1), range(2 - _rank(xs)))


def equally_long(xs: Tensors) -> bool:
    """Whether all of `xs` have the same length on every input."""
    sizes = {xs.type.shape[0]} if isinstance(xs, Value) else {x.dims[0] for x in xs}
    return len(sizes) == 1 and None not in sizes


@library.define(F.pad_sequence)
def pad_sequence(xs: Tensors, length: Index | None = None, padding: Number = 0) -> Tensor:
    expect.that(_rank(xs) > 0, "arrays of rank 1 or more")
    if length is None and equally_long(xs):
        return stack(xs)
    joined = expect.batch(xs)
    if length is not None:
        expect.that(op.less_equal(joined.longest, length), "no array longer than `length`")
    return joined.padded(joined.longest if length is None else length, padding)


def _views(vm: Interpreter, x: Any, cut: Callable[[Tensor], Sequence[Tensor] | Value]) -> PyValue:
    """A tuple of the parts that `cut` makes of `x`, sharing its memory."""
    parts = cut(conversions.to_tensor(vm, x))
    if isinstance(parts, Value):
        rows = variable_tuple(vm, parts)
        arrays.may_be(vm, rows.pool, x.storage)
        return rows

    def part(index: int) -> Callable[[Tensor], Tensor]:
        return lambda whole: list(cut(whole))[index]  # type: ignore[arg-type]

    return tuple(arrays.view(vm, x, part(i), wrapper=Variable, first=first) for i, first in enumerate(parts))


@library.define(F.separate)
def separate(vm: Interpreter, x: PyValue, axis: int = 0) -> PyValue:
    def cut(whole: Tensor) -> Sequence[Tensor] | Value:
        count = whole.size_of(axis)
        op.check(count > 0, ZeroDivisionError, "there is nothing to separate along an empty axis")
        if isinstance(count, int) and count <= _MOST_SEPARATE_NODES:
            return [op.Gather(whole, index, axis) for index in range(count)]
        return whole.value if whole.ndim == 1 else op.SplitToSequence(whole, axis=axis, keepdims=0)

    return _views(vm, x, cut)


@library.define(F.split_axis)
def split_axis(
    vm: Interpreter, x: PyValue, indices_or_sections: PyValue, axis: int, force_tuple: bool = True
) -> PyValue:
    axis = op.normalize_axis(axis, conversions.to_tensor(vm, x).ndim)
    items = conversions.sequence_items(vm, indices_or_sections)
    if isinstance(items, tuple):
        bounds = [conversions.to_index(vm, item) for item in items]
        parts = _views(vm, x, lambda whole: _split_at(whole, bounds, axis))
    else:
        given = conversions.to_tensor(vm, indices_or_sections, None if isinstance(indices_or_sections, Array) else _I64)
        expect.that(given.ndim < 2, "one number of sections, or a list of indices", f"rank {given.ndim}")
        split = _split_at_vector if given.ndim else _split_evenly
        parts = _views(vm, x, lambda whole: split(whole, given.astype(_I64), axis))
    if force_tuple:
        return parts
    return vm.branch(vm.truth(vm.binary("eq", vm.call(len, parts), 1)), lambda: vm.getitem(parts, 0), lambda: parts)


def _split_evenly(x: Tensor, sections: Tensor, axis: int) -> Sequence[Tensor] | Value:
    count, size = op.known(Tensor(sections.value, weak=True)), x.size_of(axis)
    op.check(count > 0, ValueError, "number sections must be larger than 0.")
    if isinstance(count, int):
        return op.Split(x, count, axis)
    # As rows of one array, the parts keep their common size.
    stacked = op.Reshape(x, (*x.shape[:axis], count, size // count, *x.shape[axis + 1 :]))
    return op.SplitToSequence(stacked, axis=axis, keepdims=0)


def _split_at(x: Tensor, indices: Sequence[Index], axis: int) -> list[Tensor]:
    size = x.size_of(axis)
    if indices:
        expect.that(op.less_equal(indices[-1], size), "indices within the axis", indices[-1])
        op.current().assume(op.as_size(size - indices[-1]))
    edges = list(itertools.pairwise([0, *indices, size]))
    if all(op.current().is_nonnegative(op.as_size(end) - op.as_size(start)) for start, end in edges):
        return op.Split(x, [end - start for start, end in edges], axis)
    return [op.Slice(x, [start], [end], [axis]) for start, end in edges]


def _split_at_vector(x: Tensor, indices: Tensor, axis: int) -> Sequence[Tensor] | Value:
    if isinstance(count := indices.dims[0], int):
        return _split_at(x, [op.known(Tensor(indices[at].value, weak=True)) for at in range(count)], axis)
    size = op.shape_tensor([x.size_of(axis)])
    starts, ends = op.Concat([np.zeros(1, _I64), indices]), op.Concat([indices, size])

    def overlapping() -> Value:
        def add(at: Tensor, built: Value) -> Any:
            return None, [op.SequenceInsert(built, op.Slice(x, [starts[at]], [ends[at]], [axis]))], []

        expect.that(starts[-1] <= size[0], "indices within the axis")
        empty = op.SequenceEmpty(x.dtype, (*x.dims[:axis], None, *x.dims[axis + 1 :]))
        parts: Value = op.loop(ends.size_of(0), None, [empty], add)[0][0]
        return parts

    ascending = op.ReduceMin(ends - starts, keepdims=0) >= 0
    parts: Value = op.cond(ascending, lambda: op.SplitToSequence(x, ends - starts, axis), overlapping)
    return parts


@library.define(F.transpose_sequence)
def transpose_sequence(vm: Interpreter, xs: Tensors) -> PyValue:
    if isinstance(xs, list):
        return variable_tuple(vm, _transposed(xs)) if xs else ()
    shape = (None, *xs.type.shape[1:])

    def transposed() -> Value:
        parts = _transposed(xs)
        if isinstance(parts, Value):
            return parts
        return op.SequenceConstruct(parts) if parts else op.SequenceEmpty(xs.type.dtype, shape)

    return variable_tuple(
        vm, op.cond(op.SequenceLength(xs) > 0, transposed, lambda: op.SequenceEmpty(xs.type.dtype, shape))
    )


def _transposed(xs: Tensors) -> Tensors:
    joined = expect.batch(xs)
    lengths = joined.lengths
    expect.that(op.ReduceMin(lengths[:-1] >= lengths[1:], keepdims=0), "arrays in descending order of length")
    steps = xs[0].size_of(0) if isinstance(xs, list) else joined.longest
    alive = op.ReduceSum((op.arange(steps)[:, None] < lengths).astype(_I64), [1], keepdims=0)
    return ragged.pieces(ragged.unpadded(joined.padded(steps, time_major=True), alive), alive)
