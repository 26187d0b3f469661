"""QR, singular values and eigenvalues, with their vectors, for batches of float64 matrices of any size.

QR has LAPACK's signs. Those of singular vectors and eigenvectors are arbitrary, as they are in LAPACK.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels.axes import fit_like, moved
from py2onnx.kernels.elimination import BLOCK, LARGE, solve_triangular
from py2onnx.kernels.matrices import diagonal, identity, identity_like, shaped, transposed
from py2onnx.kernels.ordering import ordered
from py2onnx.ops import Tensor, signs

_MOST_SWEEPS = 60  # Jacobi's method converges quadratically, and needs about ten


def _shorter_side(a: Tensor) -> Any:
    return op.known(op.minimum(a.size_of(-2), a.size_of(-1)))


def _scale(a: Tensor) -> Tensor:
    """A power of two near each matrix's largest element. Dividing by it is exact, and keeps squares in range."""
    largest = op.Max(op.ReduceMax(abs(op.StopGradient(a)), [-2, -1]), 1e-300)
    return op.Pow(2.0, op.Floor(op.Log(largest) / np.log(2)))


def qr(a: Tensor, complete: bool = False) -> tuple[Tensor, Tensor]:
    """By Householder's reflections."""
    height, steps, scale = a.size_of(-2), _shorter_side(a), _scale(a)
    width = height if complete else steps
    start = op.Expand(identity(height, width), [*a.shape[:-1], width])
    q, r = op.cond(
        op.greater(steps, LARGE), lambda: _qr_in_blocks(a / scale, start), lambda: _qr_whole(a / scale, start)
    )
    return shaped(q, a, height, width), shaped(op.Trilu(r[..., :width, :]) * scale, a, width, a.size_of(-1))


def _reflected(x: Tensor, normal: Tensor) -> Tensor:
    return fit_like(x - normal * op.ReduceSum(normal * x, [-2]), x)


def _normal(column: Tensor, index: Tensor, axis: int) -> Tensor:
    """Of the reflection that clears `column` past `index`. Its square is 2, or 0 if there is nothing to clear."""
    numbers = op.Unsqueeze(op.arange(column.size_of(axis)), range(1, -axis))
    head, tail = op.Gather(column, index[None], axis), op.Where(numbers > index, column, 0.0)
    below = op.ReduceSumSquare(tail, [axis])
    is_done = op.equal(below, 0)
    below = op.Where(is_done, 1.0, below)
    lead = head + signs.copy_sign(op.Sqrt(head * head + below), op.StopGradient(head))
    length = op.Sqrt((lead * lead + below) / 2)
    return op.Where(is_done, 0.0, op.Where(op.equal(numbers, index), lead, tail) / length)


def _qr_whole(a: Tensor, start: Tensor) -> list[Tensor]:
    steps = _shorter_side(a)

    def reduce(index: Tensor, rest: Tensor) -> Any:
        normal = _normal(op.Gather(rest, index[None], -1), index, -2)
        return None, [_reflected(rest, normal)], [normal]

    [r], [normals] = op.loop(steps, None, [a], reduce)
    [q], _ = op.loop(steps, None, [start], lambda i, q: (None, [_reflected(q, normals[steps - 1 - i])], []))
    return [q, r]


def _qr_in_blocks(a: Tensor, start: Tensor) -> list[Tensor]:
    """On the transpose, where columns are contiguous. A panel's reflections are then two products on all the rest."""
    steps, batch, height = _shorter_side(a), a.shape[:-2], a.size_of(-2)
    blocks = (steps + BLOCK - 1) // BLOCK

    def block(number: Tensor, columns: Tensor) -> Any:
        first = number * BLOCK
        size = op.Min(steps - first, BLOCK)

        def reduce(index: Tensor, panel: Tensor) -> Any:
            normal = _normal(op.Gather(panel, index[None], -2), first + index, -1)
            return None, [fit_like(panel - (panel @ transposed(normal)) * normal, panel)], [normal]

        [stack] = op.loop(size, None, [columns[..., first : first + size, :]], reduce)[1]
        normals = moved(op.Reshape(stack, [size, *batch, height]), 0, -2)
        normals = shaped(op.Pad(normals, [0] * (2 * a.ndim - 2) + [BLOCK - size, 0]), a, BLOCK, height)
        overlaps = op.Trilu(normals @ transposed(normals), -1, upper=0) + identity(BLOCK, BLOCK)
        duals, rest = solve_triangular(overlaps, normals, lower=True), columns[..., first:, :]
        joined = op.Concat([columns[..., :first, :], rest - (rest @ transposed(duals)) @ normals], -2)
        return None, [op.Reshape(joined, columns.shape)], [normals, duals]

    [columns], [normals, duals] = op.loop(blocks, None, [transposed(a)], block)

    def undo(number: Tensor, q: Tensor) -> Any:
        at = blocks - 1 - number
        return None, [fit_like(q - transposed(duals[at]) @ (normals[at] @ q), q)], []

    return [op.loop(blocks, None, [start], undo)[0][0], transposed(columns)]


def _orthogonal_rows(a: Tensor) -> tuple[Tensor, Tensor]:
    """One-sided Jacobi, for a matrix no taller than wide: `rotation @ a` with orthogonal rows, and `rotation`.

    Each step turns disjoint pairs of rows, paired as in a round-robin tournament.
    """
    count, width = a.shape[-2:]
    rounds, players = op.maximum(count - 1 + count % 2, 1), op.arange(count)
    noise = 1e-34 * op.ReduceSumSquare(a, [-2, -1])

    def turn(number: Tensor, rows: Tensor, turned: Tensor) -> Any:
        partner = (2 * number - players) % rounds
        # With an even count, the last row meets the one that would sit out.
        seat = op.where(op.greater(count, rounds), rounds, number)
        partner = op.Where(op.equal(players, rounds), number, op.Where(op.equal(players, number), seat, partner))
        others, own, side = op.Gather(rows, partner, -2), rows[..., :width], op.Sign(partner - players)[:, None]
        lengths, overlap = op.ReduceSumSquare(own, [-1]), op.ReduceSum(own * others[..., :width], [-1])
        overlap = (overlap + op.Gather(overlap, partner, -2)) / 2  # both rows of a pair must see the same last digit
        theirs = op.Gather(lengths, partner, -2)
        needed = (abs(overlap) > 1e-15 * op.Sqrt(lengths * theirs) + noise) & op.not_equal(side, 0)
        gap = (theirs - lengths) / 2
        direction = op.Where(op.equal(gap, 0), op.Cast(side, np.float64), op.Sign(gap))
        tangent = op.Where(needed, direction * overlap / (abs(gap) + op.Sqrt(gap * gap + overlap * overlap)), 0.0)
        rotated = (rows - tangent * others) / op.Sqrt(1 + tangent * tangent)
        return None, [op.Reshape(rotated, rows.shape), turned | op.ReduceMax(needed, keepdims=0)], []

    def sweep(_: Tensor, rows: Tensor) -> Any:
        [rows, turned], _unused = op.loop(rounds, None, [rows, np.False_], turn)
        return turned, [rows], []

    start = op.Concat([a, op.Expand(identity(count, count), [*a.shape[:-1], count])], -1)
    [rows], _ = op.loop(_MOST_SWEEPS, op.greater(a.size, 0), [start], sweep)
    return op.Reshape(rows[..., :width], a.shape), shaped(rows[..., width:], a, count, count)


def _reordered(rows: Tensor, order: Tensor) -> Tensor:
    return op.GatherElements(rows, op.Expand(order[..., None], rows.shape), -2)


def _lying(a: Tensor) -> tuple[Tensor, Tensor]:
    """`a` or its transpose, whichever is no taller than wide, and whether that is `a`."""
    is_wide = op.less_equal(a.size_of(-2), a.size_of(-1))
    longer = op.known(op.maximum(a.size_of(-2), a.size_of(-1)))
    return shaped(op.cond(is_wide, lambda: a, lambda: transposed(a)), a, _shorter_side(a), longer), is_wide


def singular_values(a: Tensor) -> Tensor:
    """The largest first."""
    scale = _scale(a)
    lengths = op.ReduceL2(_orthogonal_rows(_lying(a / scale)[0])[0], [-1], 0)
    return op.TopK(lengths, lengths.size_of(-1))[0] * scale[..., 0]


def svd(a: Tensor, full: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """`u`, the singular values and the transpose of `v`."""
    scale, count, (height, width) = _scale(a), _shorter_side(a), a.shape[-2:]
    lying, is_wide = _lying(a / scale)
    rows, rotation = _orthogonal_rows(lying)
    values, order = op.TopK(op.ReduceL2(rows, [-1], 0), count)
    # Rows of length zero have no direction. QR gives them one, and keeps that of the others but for its sign.
    q, r = qr(transposed(_reordered(rows, order)), complete=full)
    left, right = transposed(_reordered(rotation, order)) * op.Where(diagonal(r) < 0, -1.0, 1.0)[..., None, :], q
    u, v = op.cond(is_wide, lambda: [left, right], lambda: [right, left])
    u, v = (shaped(x, a, side, side if full else count) for x, side in ((u, height), (v, width)))
    return u, values * scale[..., 0], transposed(v)


def eigh(a: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues of a symmetric matrix, the smallest first, and their vectors as columns.

    Shifted to be positive definite, the matrix has its eigenvectors for singular vectors.
    """
    scale = _scale(a)
    a = a / scale
    _, rotation = _orthogonal_rows(a + 2 * op.ReduceL2(a, [-2, -1]) * identity_like(a))
    values, order = ordered(op.ReduceSum((rotation @ a) * rotation, [-1], 0))
    return values * scale[..., 0], transposed(_reordered(rotation, order))


def significant(values: Tensor, relative: op.Operand, absolute: op.Operand = 0.0) -> Tensor:
    """Which singular values exceed both tolerances. Each may be given for every matrix of the batch."""
    largest = op.Max(op.ReduceMax(values, [-1], 0), 0.0)
    return values > op.Max(largest * relative, absolute)[..., None]


def pseudo_inverse(a: Tensor, relative: op.Operand, absolute: op.Operand = 0.0) -> tuple[Tensor, Tensor, Tensor]:
    """The pseudo-inverse, the singular values with the largest first, and the rank."""
    scale = _scale(a)
    lying, is_wide = _lying(a / scale)
    rows, rotation = _orthogonal_rows(lying)
    lengths = op.ReduceL2(rows, [-1], 0)
    values = lengths * scale[..., 0]
    kept = significant(values, relative, absolute)
    inverse = transposed(rows * op.Where(kept, 1 / (lengths * lengths), 0.0)[..., None]) @ rotation / scale
    inverse = op.cond(is_wide, lambda: inverse, lambda: transposed(inverse))
    rank = op.ReduceSum(op.Cast(kept, np.int64), [-1], 0)
    return shaped(inverse, a, a.size_of(-1), a.size_of(-2)), op.TopK(values, values.size_of(-1))[0], rank
