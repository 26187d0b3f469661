"""Factorisations that are turned to go by columns, and nests whose inner loop's test moves out."""

import math

import numpy as np
import pytest
from oracle import assert_agrees
from passes.rewriting import check


def positive(rows, columns=None):
    a = np.random.default_rng(rows).normal(size=(30, 30))
    return (a @ a.T / 30 + np.eye(30))[:rows, : rows if columns is None else columns]


MATRICES = [(positive(*shape),) for shape in [(6,), (13,), (2,), (1,), (0,), (5, 8)]]


def elimination(a):
    a = a.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]
    return a


def cholesky(a):
    lower = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j] - lower[i, :j] @ lower[j, :j]
            if i == j:
                if rest == 0:
                    raise ValueError("singular")
                lower[i, j] = math.sqrt(rest)
            else:
                lower[i, j] = rest / lower[j, j]
    return lower


def from_the_second_row(a):
    a = a.copy()
    for i in range(1, len(a)):
        for j in range(i):
            a[i, j] /= a[j, j]
            a[i, j + 1 :] -= a[i, j] * a[j, j + 1 :]
    return a


def gram_schmidt(a):
    q, r = a.T.copy(), np.zeros((len(a), len(a)))
    for i in range(len(a)):
        for j in range(i):
            r[j, i] = q[:, j] @ q[:, i]
            q[:, i] -= r[j, i] * q[:, j]
        r[i, i] = np.linalg.norm(q[:, i])
        q[:, i] /= r[i, i]
    return q, r


@pytest.mark.parametrize("function", [elimination, cholesky, from_the_second_row, gram_schmidt])
def test_rows_become_columns(function):
    assert {"turn_triangle", "run_trips_at_once"} <= check(function, MATRICES)


def test_a_turned_nest_fails_at_its_line():
    check(cholesky, [*MATRICES, (positive(9) - 1.2 * np.eye(9),), (np.ones((5, 5)),)])


def reads_the_row_before(a):
    a = a.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= a[i - 1, j + 1] * a[j, j] / 9
    return a


def wraps_around(a):
    a = a.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= a[j - 1, 0] / 3
    return a


def writes_to_a_finished_row(a):
    a = a.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= a[j].sum() / 9
            a[j, i] = a[i, j]
    return a


def reads_a_whole_column(a):
    a = a.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= a[:, 0].sum() / 9
    return a


def keeps_the_old_row(a):
    a = a.copy()
    for i in range(len(a)):
        old = a[i].copy()
        for j in range(i):
            a[i, j] -= a[j, j] * old[0] / 3
    return a


@pytest.mark.parametrize(
    "function", [reads_the_row_before, wraps_around, writes_to_a_finished_row, reads_a_whole_column, keeps_the_old_row]
)
def test_other_dependences_keep_the_order(function):
    assert "turn_triangle" not in check(function, MATRICES)


def shortest_paths(lengths, n):
    lengths = lengths.copy()
    for k in range(n):
        for i in range(n):
            for j in range(n):
                lengths[i, j] = min(lengths[i, j], lengths[i, k] + lengths[k, j])
    return lengths


def test_a_round_of_minima_runs_at_once():
    inputs = [(sign(positive(size)), n) for size, n in [(6, 6), (11, 9), (3, 4), (2, 0)] for sign in (abs, np.negative)]
    assert "fill_nests" in check(shortest_paths, inputs)


def by_elements(a, n):
    a = a.copy()
    for k in range(n):
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    return a


def test_the_inner_loops_test_leaves_the_middle_one():
    inputs = [(positive(11), n) for n in (11, 7, 3, 0, -1)] + [(positive(6, 9), 7)]
    assert "choose_once" in check(by_elements, inputs)
    assert "choose_once" not in check(elimination, MATRICES[:1])


def by_columns(lower, b):
    x = b.copy()
    for j in range(len(x)):
        x[j] /= lower[j, j]
        x[j + 1 :] -= lower[j + 1 : len(x), j] * x[j]
    return x


def test_a_diagonal_is_picked_without_a_copy_of_the_matrix():
    sizes = [(6, 6, 6), (12, 12, 12), (12, 14, 9), (9, 12, 9), (3, 3, 0)]
    inputs = [(positive(rows, columns), np.arange(length) + 1.0) for rows, columns, length in sizes]
    assert "pick_directly" in check(by_columns, inputs)
    assert_agrees(by_columns, inputs[0], failing=[(positive(9, 8), np.ones(9))])  # both lines lack that column
    assert "pick_directly" not in check(elimination, MATRICES[:1])
