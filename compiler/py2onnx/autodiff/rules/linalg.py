"""Rules for matrix products and determinants."""

from __future__ import annotations

from string import ascii_letters
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.autodiff.rules.step import Rule, Step
from py2onnx.autodiff.terms import Outer, Term
from py2onnx.ops import Tensor


def _swapped(x: Tensor) -> Tensor:
    return op.Transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def _matmul(s: Step, g: Tensor, a: Tensor, b: Tensor) -> list[Any]:
    if b.ndim == 1:
        column = op.Unsqueeze(g, [-1])
        if a.ndim == 2:
            return [Outer((g, b), 0), lambda: op.MatMul(g, a)]
        return [lambda: column * b, lambda: op.ReduceSum(column * a, range(a.ndim - 1), keepdims=0)]
    if b.ndim == 2:
        return [lambda: op.Gemm(g, b, transB=1) if a.ndim == 2 else g @ b.T, Outer((a, g), a.ndim - 1)]
    if a.ndim == 1:
        row = op.Unsqueeze(g, [-2])
        return [lambda: op.ReduceSum(row * b, [*range(b.ndim - 2), -1], keepdims=0), lambda: a[:, None] * row]

    def batch_sum(product: Tensor, x: Tensor) -> Tensor:
        return s.sum_to(product, x, kept=2)

    return [lambda: batch_sum(g @ _swapped(b), a), lambda: batch_sum(_swapped(a) @ g, b)]


def _gemm(s: Step, g: Tensor, a: Tensor, b: Tensor, c: Tensor | None = None) -> list[Any]:
    scaled, flip_a, flip_b = g * s["alpha"], s["transA"], s["transB"]

    def of_a() -> Tensor:
        return op.Gemm(b, scaled, transA=flip_b, transB=1) if flip_a else op.Gemm(scaled, b, transB=1 - flip_b)

    def of_b() -> Term:
        rows = a.T if flip_a else a
        return Outer((scaled, rows) if flip_b else (rows, scaled), 1)

    return [of_a, of_b, None if c is None else lambda: s.sum_to_bias(g * s["beta"], c)]


def _einsum(s: Step, g: Tensor, *operands: Tensor) -> list[Any]:
    left, _, output = s["equation"].partition("->")
    terms = left.split(",")

    def of_operand(index: int) -> Tensor:
        x, spare = operands[index], (letter for letter in ascii_letters if letter not in left)
        factors = [(output, g), *(pair for at, pair in enumerate(zip(terms, operands)) if at != index)]
        letters = ""
        for axis, letter in enumerate(terms[index]):
            if letter in letters:  # a diagonal
                letters += next(spare)
                factors.append((letter + letters[-1], _eye(s.size(x, axis), x)))
            else:
                letters += letter
        given = ",".join(term for term, _ in factors)
        found = op.Einsum([factor for _, factor in factors], f"{given}->{''.join(c for c in letters if c in given)}")
        found = op.Unsqueeze(found, [axis for axis, letter in enumerate(letters) if letter not in given])
        return s.sum_to(s.expand(found, x), x)

    return [lambda index=index: of_operand(index) for index in range(len(operands))]


def _eye(size: Tensor, like: Tensor) -> Tensor:
    return op.Cast(op.Equal(op.arange(size)[:, None], op.arange(size)), like.dtype)


def _inverse(s: Step, x: Tensor) -> Tensor:
    """Gauss-Jordan elimination with partial pivoting. Rows stay in their places, and are put in order at the end."""
    size, shape = s.size(x, -1), s.shape(x)
    rows = op.arange(size)[:, None]

    def eliminate(k: Tensor, table: Tensor, used: Tensor) -> tuple[None, list[Tensor], list[Tensor]]:
        column = op.Gather(table, op.Unsqueeze(k, [0]), -1)
        is_pivot = op.Equal(rows, op.ArgMax(op.Where(used, -1.0, abs(column)), -2))
        pivot_row = op.ReduceSum(op.Where(is_pivot, table, 0.0), [-2])
        pivot_row = pivot_row / op.Gather(pivot_row, op.Unsqueeze(k, [0]), -1)
        return None, [op.Where(is_pivot, pivot_row, table - column * pivot_row), used | is_pivot], []

    table = op.Concat([x, op.Expand(_eye(size, x), shape)], -1)
    [table, _], _ = op.loop(size, None, [table, op.full([*shape[:-1], 1], False)], eliminate)
    permutation, inverse = op.Split(table, [size, size], -1)
    return _swapped(op.Round(permutation)) @ inverse


def _det(s: Step, g: Tensor, x: Tensor) -> Tensor:
    inverse, determinant = _inverse(s, x), op.Unsqueeze(s.y, [-2, -1])
    # A pivot of zero leaves NaN in the inverse of a finite matrix. The determinant cannot tell: it may underflow.
    singular = op.IsNaN(inverse) & ~op.IsNaN(op.ReduceSum(x - x, [-2, -1]))
    is_regular = op.Equal(op.ReduceSum(op.Cast(singular, np.int32), keepdims=0), 0)
    op.check(is_regular | ~s.reached, ValueError, "the gradient of `det` needs a matrix that is not singular")
    return op.Unsqueeze(g, [-2, -1]) * determinant * _swapped(inverse)


RULES: dict[str, Rule] = {
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Einsum": _einsum,
    "Det": _det,
}
