"""What elimination gives, for batches of float64 matrices: solutions, determinants and Cholesky's factor.

A step changes the whole matrix. So a large one goes by blocks: the steps change only a panel of `BLOCK` columns, and
one matrix product then does their work on the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels.axes import diagonal_of, every, fit_like, moved
from py2onnx.kernels.matrices import identity, shaped, transposed, triangle
from py2onnx.ops import Tensor

BLOCK = 32
LARGE = 96  # rows, past which blocks are faster


def _by_size(a: Tensor, whole: Callable[[], Any], in_blocks: Callable[[], Any]) -> Any:
    return op.cond(op.greater(a.size_of(-2), LARGE), in_blocks, whole)


def _by_block(
    a: Tensor, state: Sequence[Tensor], work: Callable[..., tuple[Sequence[Tensor], Sequence[Tensor]]]
) -> tuple[list[Tensor], list[Tensor]]:
    """Repeat `work(start, size, *state) -> (state, rows)` down `a`. Gives the last state, and the rows joined."""
    count, batch = a.size_of(-2), a.shape[:-2]
    blocks = (count + BLOCK - 1) // BLOCK

    def step(trip: Tensor, *carried: Tensor) -> Any:
        size = op.Min(count - trip * BLOCK, BLOCK)
        after, parts = work(trip * BLOCK, size, *carried)
        return None, after, [op.Pad(part, [0] * (2 * a.ndim - 2) + [BLOCK - size, 0]) for part in parts]

    final, scanned = op.loop(blocks, None, state, step)
    joined = [op.Reshape(moved(x, 0, -3), [*batch, blocks * BLOCK, x.size_of(-1)]) for x in scanned]
    return final, [x[..., :count, :] for x in joined]


def _minus_product(c: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return op.Gemm(-a, b, c) if c.ndim == 2 and c.dtype.kind == "f" else c - a @ b


def _by_column(scanned: Tensor, like: Tensor, width: int | Tensor = 1) -> Tensor:
    """What each step of an elimination of `like` has given, as the rows of a matrix."""
    return moved(op.Reshape(scanned, [like.size_of(-2), *like.shape[:-2], width]), 0, -2)


def _eliminate(matrix: Tensor, past_zeros: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """Gauss-Jordan with partial pivoting, without moving rows.

    Gives what becomes of the columns to the right of the square, and each column's pivot row and pivot.
    """
    count = matrix.size_of(-2)
    if op.as_size(count) == 0:
        column = op.full([*matrix.shape[:-1], 1], 0.0)
        return matrix, op.Cast(column, np.int64), column
    rest, order, pivots = _by_size(
        matrix, lambda: _eliminate_whole(matrix, past_zeros), lambda: _eliminate_in_blocks(matrix, past_zeros)
    )
    return rest, shaped(order, matrix, count, 1), shaped(pivots, matrix, count, 1)


def _divisor(pivot: Tensor, past_zeros: bool) -> Tensor:
    return op.Where(op.equal(pivot, 0), 1.0, pivot) if past_zeros else pivot


def _eliminate_whole(matrix: Tensor, past_zeros: bool) -> tuple[Tensor, Tensor, Tensor]:
    batch, count = matrix.ndim - 2, matrix.size_of(-2)
    numbers = op.Unsqueeze(op.arange(count), [1])

    def step(index: Tensor, rows: Tensor, used: Tensor) -> Any:
        column = op.Gather(rows, op.Unsqueeze(index, [0]), -1)
        best = op.ArgMax(op.Where(used, -1.0, abs(column)), -2)
        pivot, chosen = op.GatherElements(column, best, -2), op.equal(numbers, best)
        row = op.GatherND(rows, best, batch) / _divisor(pivot, past_zeros)
        reduced = rows - column * row
        reduced = op.Where(chosen, row, reduced) if batch else op.ScatterND(reduced, best, row)
        return None, [reduced, used | chosen], [best, pivot]

    [result, _], [order, pivots] = op.loop(count, None, [matrix, op.full([*matrix.shape[:-1], 1], False)], step)
    return result[..., count:], _by_column(order, matrix), _by_column(pivots, matrix)


def _eliminate_in_blocks(matrix: Tensor, past_zeros: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The same steps, on the transpose, where a panel's columns are contiguous."""
    count, batch = matrix.size_of(-2), matrix.shape[:-2]
    numbers = op.arange(count)

    def step(index: Tensor, panel: Tensor, used: Tensor) -> Any:
        column = op.Gather(panel, index[None], -2)
        best = op.ArgMax(op.Where(used, -1.0, abs(column)), -1)
        pivot, places = op.GatherElements(column, best, -1), op.Expand(best, [panel.size_of(-2), 1])
        row = op.GatherElements(panel, places, -1) / _divisor(pivot, past_zeros)
        reduced = op.ScatterElements(fit_like(panel - row * column, panel), places, row, -1)
        return None, [reduced, used | op.equal(numbers, best)], [column, best, pivot]

    def block(_: Tensor, size: Tensor, columns: Tensor, used: Tensor) -> Any:
        [_, used], scanned = op.loop(size, None, [columns[..., :size, :], used], step)
        factors, order, pivots = (
            moved(op.Reshape(x, [size, *batch, width]), 0, -2) for x, width in zip(scanned, (count, 1, 1))
        )
        rest = columns[..., size:, :]
        places = op.Expand(transposed(order), [rest.size_of(-2), 1])
        corner = op.GatherElements(factors, op.Expand(transposed(order), [size, 1]), -1)
        pivot_rows = transposed(op.GatherElements(rest, places, -1))
        rows = transposed(_substitute(transposed(corner), pivot_rows, True, _divisor(pivots, past_zeros)))
        finished = rows - rows @ op.Trilu(corner, -1, upper=0)
        rest = op.ScatterElements(_minus_product(rest, rows, factors), places, finished, -1, distinct=1)
        return [rest, used], [order, pivots]

    [rest, _], [order, pivots] = _by_block(matrix, [transposed(matrix), op.full([*batch, 1, count], False)], block)
    return transposed(rest), order, pivots


def solve(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The solution of `a @ x = b` for matrices `b`, and the pivots: if one is zero, its `a` is singular."""
    a = op.Expand(a, [*b.shape[:-2], 1, 1])
    b = op.Reshape(op.Expand(b, [*a.shape[:-2], 1, 1]), [*a.shape[:-1], b.size_of(-1)])

    def by_elimination() -> list[Tensor]:
        result, order, pivots = _eliminate(op.Concat([a, b], -1))
        return [op.GatherND(result, order, a.ndim - 2), pivots]

    if a.ndim > 2 or a.dtype.kind != "f":
        solution, pivots = by_elimination()
    else:
        solution, pivots = _unless_triangular(a, b, by_elimination)
    return op.Reshape(solution, b.shape), shaped(pivots, a, a.size_of(-2), 1)


def _unless_triangular(a: Tensor, b: Tensor, otherwise: Callable[[], list[Tensor]]) -> Any:
    """Programs pass Cholesky's factor to a general solver. Substitution then does a small part of the work."""

    def kinds() -> list[Tensor]:
        above, below = (op.ReduceSum(abs(op.Trilu(a, k, k > 0)), keepdims=0) for k in (1, -1))
        lower = op.equal(above, 0)
        return [lower, (lower | op.equal(below, 0)) & every(diagonal_of(a))]

    def by_substitution() -> list[Tensor]:
        matrix, right = op.cond(is_lower, lambda: [a, b], lambda: [a[::-1, ::-1], b[::-1]])
        solution = _substitute_in_blocks(matrix, right)
        solution = op.cond(is_lower, lambda: solution, lambda: solution[::-1])
        surrogate = op.Reshape(otherwise()[0], b.shape)  # the zeros of `a` have a gradient too
        return [op.GradientFrom(op.Reshape(solution, b.shape), surrogate), diagonal_of(a)[:, None]]

    is_lower, is_triangular = _by_size(a, lambda: [False, False], kinds)
    return op.cond(is_triangular, by_substitution, otherwise)


def signed_pivots(a: Tensor) -> tuple[Tensor, Tensor]:
    """The sign of the permutation, and the pivots. Their product is the determinant."""
    _, order, pivots = _eliminate(a, past_zeros=True)
    inversions = op.ReduceSum(op.Cast(op.Trilu(order > moved(order, -1, -2)), np.int64), [-2, -1], 0)
    return 1.0 - 2.0 * (inversions % 2), pivots[..., 0]


def cholesky(a: Tensor) -> tuple[Tensor, Tensor]:
    """The upper factor, from the lower triangle of `a`, and the pivots: all are positive if it exists."""
    count = a.size_of(-2)

    def block(start: Tensor, size: Tensor, rest: Tensor) -> Any:
        rows, pivots = _cholesky_rows(rest[..., :size, :])
        right = rows[..., size:]
        padded = shaped(op.Pad(rows, [0] * (a.ndim - 1) + [start] + [0] * a.ndim), a, size, count)
        return [_minus_product(rest[..., size:, size:], transposed(right), right)], [padded, pivots]

    factor, pivots = _by_size(a, lambda: _cholesky_rows(transposed(a)), lambda: _by_block(a, [transposed(a)], block)[1])
    return shaped(factor, a, count, count), moved(shaped(pivots, a, count, 1), -2, 0)


def _cholesky_rows(top: Tensor) -> tuple[Tensor, Tensor]:
    """The first rows of the upper factor and their pivots, from those rows of the upper triangle."""
    height, width = top.shape[-2:]
    numbers = op.arange(width)

    def step(index: Tensor, rest: Tensor) -> Any:
        row = op.Gather(rest, index, -2)
        pivot = op.Gather(row, op.Unsqueeze(index, [0]), -1)
        row = op.Where(numbers < index, 0.0, row / op.Sqrt(pivot))
        return None, [fit_like(rest - row[..., :height, None] * row[..., None, :], rest)], [row, pivot]

    _, [rows, pivots] = op.loop(height, None, [top], step)
    return _by_column(rows, top, width), _by_column(pivots, top)


def solve_triangular(a: Tensor, b: Tensor, lower: bool) -> Tensor:
    """The solution of `a @ x = b` by substitution. `a` is triangular, and a zero on its diagonal gives infinities."""
    b = op.Expand(b, [*a.shape[:-2], 1, 1])

    def in_blocks() -> Tensor:
        order = slice(None, None, 1 if lower else -1)
        return _substitute_in_blocks(a[..., order, order], b[..., order, :])[..., order, :]

    return op.Reshape(_by_size(b, lambda: _substitute(a, b, lower), in_blocks), b.shape)


def _substitute_in_blocks(lower: Tensor, b: Tensor) -> Tensor:
    def block(start: Tensor, size: Tensor, rest: Tensor) -> Any:
        panel = lower[..., start:, start : start + size]
        rows = _substitute(panel[..., :size, :], op.Gather(rest, op.arange(size), -2), lower=True)
        return [rest[..., size:, :] - panel[..., size:, :] @ rows], [rows]

    return _by_block(b, [b], block)[1][0]


def _substitute(a: Tensor, b: Tensor, lower: bool, diagonal: Tensor | None = None) -> Tensor:
    """The other triangle of `a` reaches only rows that are finished. `diagonal`, a column, stands for that of `a`."""
    count = b.size_of(-2)

    def step(trip: Tensor, rows: Tensor) -> Any:
        index = (trip if lower else count - 1 - trip)[None]
        column = op.Gather(a, index, -1)
        row = op.Gather(rows, index, -2) / op.Gather(column if diagonal is None else diagonal, index, -2)
        return None, [fit_like(rows - column * row, rows)], [row]

    solution = _by_column(op.loop(count, None, [b], step)[1][0], b, b.size_of(-1))
    return solution if lower else solution[..., ::-1, :]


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
