"""What each operator that mixes the parts of complex numbers computes. A complex operand arrives as a `Pair`."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node
from py2onnx.kernels import complex_pairs as pairs
from py2onnx.kernels.complex_pairs import Pair
from py2onnx.ops import Tensor
from py2onnx.ops.core import real_dtype

Rule = Callable[..., Pair | Tensor]  # takes the node, then its operands

# These do the same to both parts: they only move elements, or are linear.
_PARTWISE = frozenset(
    "Add Sub Neg Round ReduceSum ReduceMean CumSum Where Identity StopGradient Placeholder "
    "Reshape Expand Tile Transpose Squeeze Unsqueeze Concat Split Slice Pad Trilu Compress ConstantOfShape "
    "Gather GatherElements GatherND ScatterND ScatterElements SplitToSequence ConcatFromSequence "
    "SequenceEmpty SequenceConstruct SequenceInsert SequenceErase SequenceAt".split()
)
ORDERING = frozenset("Less LessOrEqual Greater GreaterOrEqual Max Min ReduceMax ReduceMin ArgMax ArgMin TopK".split())
MEASURING = frozenset({"Shape", "SequenceLength"})  # either part tells


def is_partwise(node: Node) -> bool:
    return node.op in _PARTWISE and node.attributes.get("reduction", "none") in ("none", "add")


def _cast(node: Node, x: Pair | Tensor) -> Pair | Tensor:
    dtype = node.outputs[0].type.dtype
    if isinstance(x, Tensor):
        return Pair(x.astype(real_dtype(dtype)), op.zeros_like(x, real_dtype(dtype)))
    return pairs.is_nonzero(x) if dtype.kind == "b" else x.astype(real_dtype(dtype))


def _multiplied_out(product: Callable[..., Tensor], *factors: Pair) -> Pair:
    """A `product` that is linear in each factor: one real product for each choice of parts that is not zero."""
    sums: list[Tensor | None] = [None, None]
    for choice in itertools.product(*(range(1 if pairs.is_zero(z.im) else 2) for z in factors)):
        term = product(*(z[part] for z, part in zip(factors, choice)))
        negative, place = divmod(sum(choice) % 4, 2)  # of that power of i
        so_far = sums[place]
        sums[place] = term if so_far is None else so_far - term if negative else so_far + term
    re, im = sums
    assert re is not None
    return Pair(re, op.zeros_like(re) if im is None else im)


def _einsum(node: Node, *factors: Pair) -> Pair:
    return _multiplied_out(lambda *parts: op.Einsum(parts, node.attributes["equation"]), *factors)


def _gemm(node: Node, a: Pair, b: Pair, bias: Pair | None = None) -> Pair:
    result = _multiplied_out(functools.partial(op.Gemm, **node.attributes), a, b)
    beta = node.attributes["beta"]
    return result if bias is None else Pair(result.re + beta * bias.re, result.im + beta * bias.im)


def _product(node: Node, z: Pair, axes: Tensor) -> Pair:
    reduced = op.normalize_axes(axes, z.re.ndim)
    kept = [axis for axis in range(z.re.ndim) if axis not in reduced]
    count, shape = math.prod(map(z.re.size_of, reduced)), [z.re.size_of(axis) for axis in kept]
    rows = z.each(lambda part: op.Reshape(op.Transpose(part, reduced + kept), [count, *shape]))

    def step(index: Tensor, re: Tensor, im: Tensor) -> Any:
        return None, pairs.multiply(Pair(re, im), rows.each(lambda part: op.Gather(part, index))), []

    last, _ = op.loop(count, None, [op.full(shape, start, z.re.dtype) for start in (1, 0)], step)
    return Pair(*last).each(lambda part: op.Unsqueeze(part, reduced if node.attributes["keepdims"] else []))


def _sigmoid(z: Pair) -> Pair:
    decay = pairs.exp(z.each(op.Neg))
    return pairs.reciprocal(Pair(1 + decay.re, decay.im))


def _of_operands(function: Callable[..., Pair | Tensor]) -> Rule:
    return lambda node, *operands: function(*operands)


_FUNCTIONS: Mapping[str, Callable[..., Pair | Tensor]] = {
    "Complex": Pair,
    "Real": lambda z: z.re,
    "Imag": lambda z: z.im,
    "Equal": lambda a, b: op.Equal(a.re, b.re) & op.Equal(a.im, b.im),
    "IsNaN": lambda z: op.IsNaN(z.re) | op.IsNaN(z.im),
    "IsInf": pairs.is_infinite,
    "NonZero": lambda z: op.NonZero(pairs.is_nonzero(z)),
    "MatMul": functools.partial(_multiplied_out, op.MatMul),
    "Mul": pairs.multiply,
    "Div": pairs.divide,
    "Pow": pairs.power,
    "Reciprocal": pairs.reciprocal,
    "Abs": pairs.magnitude,
    "Sign": pairs.sign,
    "Sigmoid": _sigmoid,
    "Sqrt": pairs.sqrt,
    "Exp": pairs.exp,
    "Log": pairs.log,
    "Sin": pairs.sin,
    "Cos": pairs.cos,
    "Tan": pairs.tan,
    "Sinh": pairs.sinh,
    "Cosh": pairs.cosh,
    "Tanh": pairs.tanh,
    "Asin": pairs.asin,
    "Acos": pairs.acos,
    "Atan": pairs.atan,
    "Asinh": pairs.asinh,
    "Acosh": pairs.acosh,
    "Atanh": pairs.atanh,
}
RULES: Mapping[str, Rule] = {
    **{name: _of_operands(function) for name, function in _FUNCTIONS.items()},
    "Cast": _cast,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "ReduceProd": _product,
}


def part_attributes(node: Node, part: int) -> dict[str, Any]:
    """The attributes of the copy of a partwise `node` that works on the real (0) or the imaginary (1) part."""
    attributes = dict(node.attributes)
    if node.op == "ConstantOfShape":
        attributes["value"] = (np.real, np.imag)[part](attributes["value"]).copy()
    elif node.op == "SequenceEmpty":
        attributes["dtype"] = real_dtype(attributes["dtype"])
    return attributes
