"""Rules for slices and masks, in the form of those in `rules`."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Node, Size, Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor

_CHEAP = frozenset("Abs Add Cast Div Max Min Mul Neg Sqrt Sub".split())  # on floats, beside a pass of `NonZero`
_DEEPEST = 6


def slice_once(node: Node, x: Value, *bounds: Value | None) -> Tensor | None:
    """Slice(Slice(x, rows), columns) -> Slice(x, rows and columns)"""
    inner = made_by(x, "Slice")
    if inner is None or x.region is not op.current().region:
        return None
    (source, *first), second = operands(inner), [bound for bound in bounds if bound]
    if len(first) + len(second) > 6 or any(bound.region is x.region for bound in first + second):
        return None  # joining bounds that each trip computes would add nodes
    axes = [*(first[2].sizes or ()), *(second[2].sizes or ())]
    if len(set(axes)) < len(axes) or first[2].const is None or second[2].const is None:
        return None
    return op.Slice(source, op.Concat([first[0], second[0]]), op.Concat([first[1], second[1]]), axes)


def update_under_a_mask(node: Node, x: Value, points: Value, updates: Value) -> Tensor | None:
    """x[mask] = f(y[mask]) -> Where(mask, f(y), x), where `f` is a little arithmetic"""
    turned = made_by(points, "Transpose")
    search = made_by(turned.inputs[0], "NonZero") if turned else None
    if search is None or node.attributes["reduction"] != "none" or updates.type.rank != 1:
        return None
    mask, count = operands(search)[0], search.outputs[0].type.shape[1]
    if mask.type.dtype != bool or not _has_shape_of(x, mask):
        return None
    checkpoint, found = op.current().checkpoint(), {}

    def everywhere(value: Value, depth: int) -> Value | None:
        if value not in found:
            found[value] = spread(value, depth) if value.type.rank else value
        return found[value]

    def spread(value: Value, depth: int) -> Value | None:
        if not depth or value.node is None or value.type.rank != 1:
            return None
        source, (first, *rest) = value.node, operands(value.node) or [value]
        if source.op == "Compress":
            flat = made_by(rest[0], "Reshape")
            is_ours = rest[0] is mask or (flat is not None and flat.inputs[0] is mask)
            return first if is_ours and _has_shape_of(first, mask) else None
        if source.op in ("Expand", "Reshape"):  # which fit the updates to the points
            return everywhere(first, depth) if rest[0].sizes == (count,) else None
        if source.op not in _CHEAP or (source.op == "Div" and value.type.dtype.kind != "f"):
            return None
        inputs = [everywhere(each, depth - 1) for each in (first, *rest)]
        return None if None in inputs else op.rebuild(source, inputs)[0]

    if (new := everywhere(updates, _DEEPEST)) is None:
        op.current().rewind(checkpoint)
        return _scatter_flat(Tensor(x), Tensor(mask), updates, count) if x.type.rank > 1 else None
    return op.Where(mask, new, x)


def _scatter_flat(x: Tensor, mask: Tensor, updates: Value, count: Size | None) -> Tensor:
    """`Compress` finds the places five times as fast as `NonZero` does."""
    places = op.Compress(op.arange(x.size), op.Reshape(mask, [-1]), 0)

    def refit(value: Value) -> Value:
        fit = made_by(value, "Expand", "Reshape")
        if fit is None or operands(fit)[1].sizes != (count,):
            return value
        return op.rebuild(fit, [refit(operands(fit)[0]), op.Shape(places).value])[0]

    return op.Reshape(op.ScatterElements(op.Reshape(x, [-1]), places, refit(updates), distinct=1), x.shape)


def _has_shape_of(x: Value, mask: Value) -> bool:
    gaps = (a - b for a, b in zip(Tensor(x).dims, Tensor(mask).dims))
    return x.type.rank == mask.type.rank and all(op.current().is_nonnegative(side) for g in gaps for side in (g, -g))
