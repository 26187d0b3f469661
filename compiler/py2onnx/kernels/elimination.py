"""What elimination gives, for batches of float64 matrices: solutions, determinants and Cholesky's factor."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels.axes import fit_like, moved
from py2onnx.kernels.matrices import identity, transposed, triangle
from py2onnx.ops import Tensor


def _by_column(scanned: Tensor, like: Tensor, width: int | Tensor = 1) -> Tensor:
    """What each step of an elimination of `like` has given, as the rows of a matrix."""
    return moved(op.Reshape(scanned, [like.size_of(-2), *like.shape[:-2], width]), 0, -2)


def _eliminate(matrix: Tensor, past_zeros: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """Gauss-Jordan with partial pivoting, without moving rows: the result, and each column's pivot row and pivot."""
    batch, count = matrix.ndim - 2, matrix.size_of(-2)
    if op.as_size(count) == 0:
        column = op.full([*matrix.shape[:-1], 1], 0.0)
        return matrix, op.Cast(column, np.int64), column
    numbers = op.Unsqueeze(op.arange(count), [1])

    def step(index: Tensor, rows: Tensor, used: Tensor) -> Any:
        column = op.Gather(rows, op.Unsqueeze(index, [0]), -1)
        best = op.ArgMax(op.Where(used, -1.0, abs(column)), -2)
        pivot, chosen = op.GatherElements(column, best, -2), op.equal(numbers, best)
        row = op.GatherND(rows, best, batch) / (op.Where(op.equal(pivot, 0), 1.0, pivot) if past_zeros else pivot)
        reduced = rows - column * row
        reduced = op.Where(chosen, row, reduced) if batch else op.ScatterND(reduced, best, row)
        return None, [reduced, used | chosen], [best, pivot]

    [result, _], [order, pivots] = op.loop(count, None, [matrix, op.full([*matrix.shape[:-1], 1], False)], step)
    return result, _by_column(order, matrix), _by_column(pivots, matrix)


def solve(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The solution of `a @ x = b` for matrices `b`, and the pivots: if one is zero, its `a` is singular."""
    count = a.size_of(-2)
    a = op.Expand(a, [*b.shape[:-2], 1, 1])
    b = op.Reshape(op.Expand(b, [*a.shape[:-2], 1, 1]), [*a.shape[:-1], b.size_of(-1)])
    result, order, pivots = _eliminate(op.Concat([a, b], -1))
    return op.Reshape(op.GatherND(result[..., count:], order, a.ndim - 2), b.shape), pivots


def signed_pivots(a: Tensor) -> tuple[Tensor, Tensor]:
    """The sign of the permutation, and the pivots. Their product is the determinant."""
    _, order, pivots = _eliminate(a, past_zeros=True)
    inversions = op.ReduceSum(op.Cast(op.Trilu(order > moved(order, -1, -2)), np.int64), [-2, -1], 0)
    return 1.0 - 2.0 * (inversions % 2), pivots[..., 0]


def cholesky(a: Tensor) -> tuple[Tensor, Tensor]:
    """The upper factor, from the lower triangle of `a`, and the pivots: all are positive if it exists."""
    numbers = op.arange(a.size_of(-2))

    def step(index: Tensor, rest: Tensor) -> Any:
        column = op.Gather(rest, index, -1)
        pivot = op.Gather(column, op.Unsqueeze(index, [0]), -1)
        column = op.Where(numbers < index, 0.0, column / op.Sqrt(pivot))
        return None, [fit_like(rest - column[..., None] * column[..., None, :], rest)], [column, pivot]

    _, [columns, pivots] = op.loop(a.size_of(-2), None, [a], step)
    return _by_column(columns, a, a.size_of(-2)), pivots


def solve_triangular(a: Tensor, b: Tensor, lower: bool) -> Tensor:
    """The solution of `a @ x = b` by substitution. `a` is triangular, and a zero on its diagonal gives infinities."""
    count = a.size_of(-2)
    b = op.Expand(b, [*a.shape[:-2], 1, 1])
    numbers = op.arange(count)[:, None]

    def step(trip: Tensor, rows: Tensor) -> Any:
        index = (trip if lower else count - 1 - trip)[None]
        column = op.Gather(a, index, -1)
        row = op.Gather(rows, index, -2) / op.Gather(column, index, -2)
        reduced = op.Where(numbers > index if lower else numbers < index, rows - column * row, rows)
        return None, [op.Reshape(op.Where(op.equal(numbers, index), row, reduced), b.shape)], []

    return op.tensor(op.loop(count, None, [b], step)[0][0])


def solve_cholesky(factor: Tensor, b: Tensor, lower: bool) -> Tensor:
    """The solution for a matrix whose Cholesky factor is in one triangle of `factor`."""
    left = triangle(factor if lower else transposed(factor), lower=True)
    return solve_triangular(transposed(left), solve_triangular(left, b, lower=True), lower=False)


def lu(a: Tensor) -> tuple[Tensor, Tensor]:
    """As LAPACK's `getrf`: both factors in one matrix, and the row that each step exchanged its own with."""
    steps = op.known(op.minimum(a.size_of(-2), a.size_of(-1)))
    numbers, columns = op.arange(a.size_of(-2))[:, None], op.arange(a.size_of(-1))

    def step(index: Tensor, rows: Tensor) -> Any:
        best = op.ArgMax(op.Where(numbers < index, -1.0, abs(op.Gather(rows, index[None], -1))), -2)
        rows = _exchanged(rows, index, best)
        row, column = op.Gather(rows, index[None], -2), op.Gather(rows, index[None], -1)
        pivot = op.Gather(row, index[None], -1)
        factors = column / op.Where(op.equal(pivot, 0), 1.0, pivot)
        reduced = op.Where(columns > index, rows - factors * row, op.Where(op.equal(columns, index), factors, rows))
        return None, [op.Reshape(op.Where(numbers > index, reduced, rows), a.shape)], [best]

    [packed], [exchanges] = op.loop(steps, None, [a], step)
    return packed, moved(op.Reshape(exchanges, [steps, *a.shape[:-2]]), 0, -1)


def _exchanged(rows: Tensor, index: Tensor, other: Tensor) -> Tensor:
    numbers = op.arange(rows.size_of(-2))[:, None]
    source = op.Where(op.equal(numbers, index), other, op.Where(op.equal(numbers, other), index, numbers))
    return op.Reshape(op.GatherElements(rows, op.Expand(source, rows.shape), -2), rows.shape)


def permutation(exchanges: Tensor, count: int | Tensor) -> Tensor:
    """The matrix `p` for which `p @ l @ u` is what `lu` was given."""
    start = op.Expand(identity(count, count), [*exchanges.shape[:-1], count, count])

    def step(index: Tensor, rows: Tensor) -> Any:
        return None, [_exchanged(rows, index, op.Gather(exchanges, index, -1)[..., None, None])], []

    return transposed(op.loop(exchanges.size_of(-1), None, [start], step)[0][0])


def lu_factors(packed: Tensor) -> tuple[Tensor, Tensor]:
    steps = op.known(op.minimum(packed.size_of(-2), packed.size_of(-1)))
    return triangle(packed[..., :steps], lower=True, unit=True), triangle(packed[..., :steps, :], lower=False)


def solve_lu(packed: Tensor, exchanges: Tensor, b: Tensor, transpose: bool = False) -> Tensor:
    """The solution for the matrix that `lu` has factored, or for its transpose."""
    p, (l, u) = permutation(exchanges, packed.size_of(-2)), lu_factors(packed)
    if transpose:
        return p @ solve_triangular(transposed(l), solve_triangular(transposed(u), b, lower=True), lower=False)
    return solve_triangular(u, solve_triangular(l, transposed(p) @ b, lower=True), lower=False)
