"""Local rewrites. A rule takes a node and its new inputs, and returns what replaces its outputs, or None.

What needs no look at the neighbours (`x * 1`, a Transpose of a Transpose) is done by the builders already.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Failure, Node, TensorType, Value, dims
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor, Trait
from py2onnx.ops.inserting import move_axis
from py2onnx.ops.sizes import compute, compute_shape, is_visible, number
from py2onnx.passes.simplify.magnitudes import compare_unscaled
from py2onnx.passes.simplify.selections import slice_once, update_under_a_mask

Rule: TypeAlias = Callable[..., Tensor | Value | list[Tensor] | None]
_LONGEST_SIZE_IN_A_LOOP = 6  # atoms
_OPPOSITES = {"Less": "GreaterOrEqual", "LessOrEqual": "Greater", "Greater": "LessOrEqual", "GreaterOrEqual": "Less"}


def shape_from_its_sources(node: Node, x: Value) -> Tensor | None:
    """Shape(x) -> its sizes, computed from their symbols

    Read sizes where they were born, so that a shape neither keeps `x` alive nor ties a node to a loop.
    """
    sizes = Tensor(x).dims[node.attributes.get("start", 0) : node.attributes.get("end")]
    limit = _LONGEST_SIZE_IN_A_LOOP if x.region is not None and x.region.parent is not None else 1
    if not is_visible(sizes) or any(dims.complexity(size) > limit for size in sizes):
        return None
    origins = [symbol.origin[0] for size in sizes for symbol in dims.symbols(size) if symbol.origin]
    if any(origin is x or not isinstance(origin.type, TensorType) for origin in origins):
        return None
    return compute_shape(sizes)


def rows_of(sequence: Value) -> Tensor | None:
    """The tensor whose rows are the items of `sequence`, if it was split from one."""
    node = made_by(sequence, "SplitToSequence")
    if node is None or len(node.inputs) > 1 or node.attributes["keepdims"]:
        return None
    x, axis = Tensor(operands(node)[0]), node.attributes["axis"]
    return move_axis(x, axis, 0)


def item_of_rows(node: Node, sequence: Value, position: Value) -> Tensor | None:
    """SequenceAt(SplitToSequence(x), i) -> Gather(x, i)"""
    rows = rows_of(sequence)
    return None if rows is None else op.Gather(rows, position, 0, node.failure)


def joined_rows(node: Node, sequence: Value) -> Tensor | None:
    """ConcatFromSequence(SplitToSequence(x)) -> x, transposed and reshaped"""
    rows, axis = rows_of(sequence), node.attributes["axis"]
    if rows is None:
        return None
    failure = node.failure or Failure(ValueError, "need at least one array to concatenate")
    op.check(op.Greater(rows.size_of(0), 0), failure.kind, failure.message)
    stacked = move_axis(rows, 0, axis)
    if node.attributes["new_axis"]:
        return stacked
    shape = stacked.shape
    return op.Reshape(stacked, [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]])


def reshape_once(node: Node, x: Value, shape: Value) -> Tensor | None:
    """Reshape(Reshape(x, a), b) -> Reshape(x, b)"""
    inner = made_by(x, "Reshape", "Unsqueeze", "Squeeze")
    return op.Reshape(operands(inner)[0], shape) if inner and op.may_raise(inner) is None else None


def implicit_broadcast(node: Node, *inputs: Value) -> Value | None:
    """Add(Expand(x, s), y) -> Add(x, y)

    An elementwise operator needs no `Expand` to a shape that its other operands give it anyway.
    """
    for position, value in enumerate(inputs):
        if (expand := made_by(value, "Expand")) and op.may_raise(expand) is None:
            narrow = [*inputs[:position], operands(expand)[0], *inputs[position + 1 :]]
            if op.broadcast_dims(*(Tensor(x).dims for x in narrow)) == op.broadcast_dims(
                *(Tensor(x).dims for x in inputs)
            ):
                return implicit_broadcast(node, *narrow) or op.rebuild(node, narrow)[0]
    return None


def opposite_comparison(node: Node, x: Value) -> Tensor | None:
    """Not(Less(a, b)) -> GreaterOrEqual(a, b)

    Of integers only, since NaN fails both comparisons.
    """
    comparison = made_by(x, *_OPPOSITES)
    if comparison is None or operands(comparison)[0].type.dtype.kind == "f":
        return None
    result: Tensor = getattr(op, _OPPOSITES[comparison.op])(*comparison.inputs)
    return result


def select_extreme(node: Node, condition: Value, a: Value, b: Value) -> Tensor | None:
    """Where(Less(a, b), a, b) -> Min(a, b), for integers"""
    comparison = made_by(condition, *_OPPOSITES)
    if comparison is None or a.type.dtype.kind not in "iu" or set(comparison.inputs) != {a, b}:
        return None
    return op.Min(a, b) if comparison.op.startswith("Less") == (comparison.inputs[0] is a) else op.Max(a, b)


def select_once(node: Node, condition: Value, a: Value, b: Value) -> Tensor | None:
    """Where(c, Where(c, a, _), b) -> Where(c, a, b)"""

    def chosen(value: Value, side: int) -> Value:
        inner = made_by(value, "Where")
        picked = operands(inner)[side] if inner and inner.inputs[0] is condition else value
        return picked if picked.type == value.type else value

    first, second = chosen(a, 1), chosen(b, 2)
    return None if first is a and second is b else op.Where(condition, first, second)


def complementary(node: Node, a: Value, b: Value) -> Tensor | None:
    """And(c, Not(c)) -> False; Or(c, Not(c)) -> True"""
    for one, other in ((a, b), (b, a)):
        if not one.type.rank and (negation := made_by(one, "Not")) and negation.inputs[0] is other:
            return op.tensor(node.op == "Or")
    return None


def gather_before_transposing(node: Node, x: Value, index: Value) -> Tensor | None:
    """Gather(Transpose(x), i) -> Transpose(Gather(x, i))"""
    transpose = made_by(x, "Transpose")
    if transpose is None or index.type.rank:
        return None
    order = list(transpose.attributes["perm"])
    source = order.pop(node.attributes["axis"])
    if x.region is not op.current().region and order != sorted(order):  # that would move work into a loop
        return None
    if x.region is not op.current().region and source != 0:  # whole rows are the cheapest to pick
        return None
    picked = op.Gather(operands(transpose)[0], index, source, node.failure)
    return op.Transpose(picked, [axis - (axis > source) for axis in order])


def vector_first(node: Node, a: Value, b: Value) -> Tensor | None:
    """MatMul(Transpose(m), v) -> MatMul(v, m)"""
    transpose = made_by(a, "Transpose")
    if transpose is None or (a.type.rank, b.type.rank) != (2, 1) or a.region is not op.current().region:
        return None
    return op.MatMul(b, operands(transpose)[0])


def gather_what_was_written(node: Node, x: Value, index: Value) -> Value | None:
    """Gather(ScatterND(x, [i], row), i) -> row"""
    scatter, position = made_by(x, "ScatterND"), number(index)
    if scatter is None or position is None or node.attributes["axis"] or scatter.attributes["reduction"] != "none":
        return None
    _, place, update = operands(scatter)
    fails_alike = node.failure is None or scatter.failure is not None
    return update if fails_alike and place.type.rank == 1 and place.sizes == (position,) else None


def gather_a_range(node: Node, x: Value, indices: Value) -> Tensor | None:
    """Gather(x, Range(len(x))) -> x"""
    span = made_by(indices, "Range")
    bounds = [number(value) for value in operands(span)] if span else None
    size = x.type.shape[node.attributes["axis"]]
    if bounds == [0, size, 1] or _counts_to(indices.const, size):
        return Tensor(x)
    return None


def _counts_to(array: np.ndarray | None, size: object) -> bool:
    return array is not None and array.shape == (size,) and bool((array == np.arange(array.size)).all())


def scatter_everything(node: Node, x: Value, indices: Value, updates: Value) -> Value | None:
    """ScatterND(x, Range(len(x)), rows) -> rows"""
    if node.attributes["reduction"] != "none" or indices.type.shape[1:] != (1,) or updates.type != x.type:
        return None
    column = made_by(indices, "Unsqueeze")
    span = made_by(column.inputs[0], "Range") if column else None
    whole = span is not None and [number(value) for value in operands(span)] == [0, x.type.shape[0], 1]
    return (
        updates if whole or (indices.const is not None and _counts_to(indices.const[:, 0], x.type.shape[0])) else None
    )


def split_off_nothing(node: Node, x: Value, lengths: Value) -> list[Tensor] | None:
    """Split(x, [0, len(x)]) -> x[:0], x"""
    axis, sizes = node.attributes["axis"], lengths.sizes
    if sizes is None or [size for size in sizes if size != 0] != [x.type.shape[axis]]:
        return None
    return [op.Slice(x, [0], [0], [axis]) if size == 0 else Tensor(x) for size in sizes]


def check_for_elements(node: Node, x: Value, axes: Value) -> Value | None:
    """ReduceMax(x, failure) -> Check(len(x) > 0), ReduceMax(x)

    A reduction that fails on an empty axis is a check of the shape, which can leave a loop, and a plain one.
    """
    if node.failure is None or op.current().region.parent is None or axes.const is None:
        return None
    sizes = [Tensor(x).dims[axis] for axis in axes.const]
    if not is_visible(sizes):
        return None
    op.check(op.Greater(op.Min(*map(compute, sizes)), 0), node.failure.kind, node.failure.message)
    return op.rebuild(replace(node, failure=None), [x, axes])[0]


def drop(node: Node, x: Value, *surrogate: Value) -> Value:
    """StopGradient(x) -> x, and likewise GradientFrom"""
    return x


_CANONICAL: Mapping[str, Sequence[Rule]] = {
    "And": [complementary],
    "ConcatFromSequence": [joined_rows],
    "Or": [complementary],
    "SequenceAt": [item_of_rows],
    "Shape": [shape_from_its_sources],
}
_ALGEBRA: Mapping[str, Sequence[Rule]] = {
    **{comparison: [compare_unscaled] for comparison in _OPPOSITES},
    "Gather": [gather_what_was_written, gather_before_transposing, gather_a_range],
    "MatMul": [vector_first],
    "Not": [opposite_comparison],
    "ReduceMax": [check_for_elements],
    "ReduceMin": [check_for_elements],
    "Reshape": [reshape_once],
    "ScatterND": [scatter_everything],
    "Slice": [slice_once],
    "Split": [split_off_nothing],
    "Where": [select_extreme, select_once],
}


def table(algebra: bool, for_gradient: bool) -> dict[str, list[Rule]]:
    """The rules for each operator, in the order in which they are tried."""
    rules = {name: list(found) for name, found in _CANONICAL.items()}
    if algebra:
        for name, found in _ALGEBRA.items():
            rules.setdefault(name, []).extend(found)
        for name in op.operators_with(Trait.ELEMENTWISE | Trait.BROADCASTS):
            rules.setdefault(name, []).append(implicit_broadcast)
    if not for_gradient:
        rules["StopGradient"] = rules["GradientFrom"] = [drop]
        rules.setdefault("ScatterND", []).append(update_under_a_mask)  # what it adds may have no finite slope
    return rules
