"""One step of a recurrent or recursive cell."""

from __future__ import annotations

import functools

import chainer.functions as F

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.ops import Tensor


def _expect_gates(c: Tensor, x: Tensor, count: int) -> None:
    """`x` has `count` gates for each unit of `c`."""
    expect.floats(c, x)
    expect.that(c.ndim >= 2, "a cell state of rank 2 or more", f"rank {c.ndim}")
    expect.rank(x, c.ndim)
    if isinstance(width := x.dims[1], int) and width % count == 0:
        expect.size(c, 1, width // count)
    else:
        expect.size(x, 1, c.size_of(1) * count)
    for axis in range(2, c.ndim):
        expect.size(x, axis, c.size_of(axis))


@library.define(F.lstm)
def lstm(c_prev: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """The gates are interleaved, unit by unit. `x` may have fewer rows than `c_prev`, whose others stay as they are."""
    _expect_gates(c_prev, x, 4)
    rest = []
    if x.dims[0] != c_prev.dims[0]:
        batch, spare = x.size_of(0), c_prev.size_of(0) - x.size_of(0)
        expect.that(spare >= 0, "no more rows of input than of state")
        c_prev, *rest = op.Split(c_prev, [batch, spare], 0)
    gates = op.Sigmoid(x)
    c = op.Tanh(x[:, 0::4]) * gates[:, 1::4] + gates[:, 2::4] * c_prev
    return op.Concat([c, *rest], 0), gates[:, 3::4] * op.Tanh(c)


@library.define(F.slstm)
def slstm(c_prev1: Tensor, c_prev2: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    expect.floats(c_prev1, c_prev2)
    expect.same_shape(c_prev1, c_prev2)
    terms = []
    for c_prev, x in ((c_prev1, x1), (c_prev2, x2)):
        _expect_gates(c_prev, x, 4)
        expect.size(x, 0, c_prev.size_of(0))
        terms.append(op.Tanh(x[:, 0::4]) * op.Sigmoid(x[:, 1::4]) + op.Sigmoid(x[:, 2::4]) * c_prev)
    c = terms[0] + terms[1]
    return c, op.Sigmoid(x1[:, 3::4] + x2[:, 3::4]) * op.Tanh(c)


@library.define(F.tree_lstm)
def tree_lstm(*inputs: Tensor) -> tuple[Tensor, Tensor]:
    """The gates come in blocks: the candidate, input and output gates, then a forget gate for each child."""
    if len(inputs) < 2:
        raise Raised(TypeError("tree_lstm takes the cell state of each child, and then the gates"))
    *children, x = inputs
    for child in children:
        _expect_gates(child, x, 3 + len(children))
        expect.size(x, 0, child.size_of(0))
    a, i, o, *forgets = op.Split(x, 3 + len(children), 1)
    kept = (op.Sigmoid(f) * child for f, child in zip(forgets, children, strict=True))
    c = functools.reduce(op.Add, kept, op.Tanh(a) * op.Sigmoid(i))
    return c, op.Sigmoid(o) * op.Tanh(c)
