"""Tables that are filled cell by cell run a diagonal or a row at a time, and the loop as written decides all doubts."""

import numpy as np
import pytest
from oracle import floats
from passes.rewriting import check

import py2onnx


def tokens(n):
    return np.random.default_rng(n).integers(1, 4, n)


def with_nan(x):
    x.flat[x.size // 2] = np.nan
    return x


SIZES = [(5, 7), (9, 3), (1, 1), (0, 4), (4, 0), (2, 30)]
WORDS = [(tokens(n), tokens(m)) for n, m in SIZES]
SERIES = [(floats(n), floats(m)) for n, m in SIZES] + [(with_nan(floats(5)), floats(4))]
GRIDS = [(floats(n, m),) for n, m in [*SIZES, (3, 3)]] + [(with_nan(floats(5, 5)),)]


def warping(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i, x in enumerate(a, 1):
        for j, y in enumerate(b, 1):
            cost[i, j] = abs(x - y) + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost


def warping_of_vectors(a, b):
    cost = np.zeros((len(a) + 1, len(b) + 1))
    for i in range(len(a)):
        for j in range(len(b)):
            cost[i + 1, j + 1] = np.sum((a[i] - b[j]) ** 2) + np.min([cost[i, j], cost[i + 1, j], cost[i, j + 1]])
    return cost


def subsequence_from_the_end(a, b):
    t = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    for j in range(len(b) - 1, -1, -1):
        for i in range(len(a) - 1, -1, -1):
            if a[i] == b[j]:
                t[i][j] = t[i + 1][j + 1] + 1
            else:
                t[i][j] = max(t[i + 1][j], t[i][j + 1])
    return t


def borders_in_branches(a, b):
    t = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a) + 1):
        for j in range(len(b) + 1):
            if i == 0:
                t[i, j] = j
            elif j == 0:
                t[i, j] = i
            else:
                t[i, j] = min(t[i - 1, j] + 1, t[i, j - 1] + 1, t[i - 1, j - 1] + (a[i - 1] != b[j - 1]))
    return t


def affine_gaps(a, b, scores):
    best, gap = np.zeros((len(a) + 1, len(b) + 1)), np.zeros((len(a) + 1, len(b) + 1))
    moves = np.zeros(best.shape, np.int8)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            gap[i, j] = max(gap[i, j - 1] - 0.1, best[i, j - 1] - 0.5)
            best[i, j] = best[i - 1, j - 1] + scores[a[i - 1], b[j - 1]]
            if gap[i, j] > best[i, j]:
                best[i, j] = gap[i, j]
                moves[i, j] = 1
    return best, moves


def border_by_the_outer_loop(a, b):
    t = np.zeros((len(a) + 1, len(b) + 1))
    for i in range(1, len(a) + 1):
        t[i, 0] = -i
        for j in range(1, len(b) + 1):
            t[i, j] = max(t[i - 1, j - 1] + (1 if a[i - 1] == b[j - 1] else -1), t[i - 1, j] - 1, t[i, j - 1] - 1)
    return t


def seidel(x):
    x = x.copy()
    for _ in range(len(x)):
        for i in range(1, x.shape[0] - 1):
            for j in range(1, x.shape[1] - 1):
                x[i, j] = (x[i - 1, j + 1] + x[i, j - 1] + x[i, j] + x[i + 1, j - 1] + x[i, j + 1]) / 5
    return x


def between(x, first, rows, columns):
    x = x.copy()
    for i in range(first, rows):
        for j in range(first, columns):
            x[i, j] += x[i - 1, j] / 2 - x[i, j - 1] / 3
    return x


def checked_paths(a, b, modulus):
    t = np.ones((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a)):
        for j in range(len(b)):
            t[i + 1, j + 1] = (int(t[i, j + 1]) + int(t[i + 1, j])) % modulus
            if t[i + 1, j + 1] > 400:
                raise ValueError("too many")
    return t


def mirrored(x):
    x = x.copy()
    for i in range(1, len(x)):
        for j in range(1, len(x)):
            x[i, j] = x[j, i] / 2 + x[i, j - 1]
    return x


DIAGONALS = [
    (warping, SERIES),
    (warping_of_vectors, [(floats(n, 3), floats(m, w)) for n, m, w in [(4, 5, 3), (3, 2, 1), (0, 2, 2), (2, 2, 2)]]),
    (subsequence_from_the_end, WORDS),
    (borders_in_branches, WORDS),
    (affine_gaps, [(a - k, b, floats(n, n)) for a, b in WORDS[:4] for k, n in [(0, 4), (3, 4), (0, 3), (0, 0)]]),
    (border_by_the_outer_loop, WORDS),
    (seidel, GRIDS),
    (between, [(floats(5, 6), *ends) for ends in [(1, 5, 6), (0, 5, 6), (-2, 3, 3), (2, 4, 4), (1, 6, 6), (1, 5, 7)]]),
    (checked_paths, [(*pair, modulus) for pair in WORDS[:4] for modulus in (7, -7, 0, 1000)]),
]


@pytest.mark.parametrize(("function", "inputs"), DIAGONALS)
def test_a_table_is_filled_by_diagonals(function, inputs):
    assert "fill_by_diagonals" in check(function, inputs)


def test_a_read_at_no_constant_distance_keeps_the_nest():
    assert "fill_by_diagonals" not in check(mirrored, [(floats(4, 4),), (floats(6, 6),)])


def knapsack(weights, values, room):
    t = np.zeros((len(weights) + 1, room + 1))
    for i in range(1, len(weights) + 1):
        for j in range(room + 1):
            if weights[i - 1] <= j:
                t[i, j] = max(t[i - 1, j], t[i - 1, j - weights[i - 1]] + values[i - 1])
            else:
                t[i, j] = t[i - 1, j]
    return t


def knapsack_in_one_row(weights, values, room):
    t = np.zeros(room + 1)
    for i in range(len(weights)):
        for j in range(room, weights[i] - 1, -1):
            t[j] = max(t[j], t[j - weights[i]] + values[i])
    return t


def shortest_paths(d):
    d = d.copy()
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])
    return d


def pulled(x, sources):
    x = x.copy()
    for j in range(len(sources)):
        x[j] = x[sources[j]] + 1
    return x


def smoothed(x):
    x = x.copy()
    for j in range(12, len(x)):
        x[j] += x[j - 12] / 2
    return x


ITEMS = [
    (np.array(w), floats(n), room) for w, n, room in [([2, 3, 0], 3, 9), ([2, -1], 2, 8), ([2, 3], 1, 8), ([40], 0, 6)]
]
SOURCES = [[1, 2, 3, 4, 5], [0, 0, 1, 2, 3], [-1, -6, 2, 3, 4], [1, 2, 3, 4, 6], [5] * 7]
ROWS = [
    (knapsack, ITEMS),
    (knapsack_in_one_row, ITEMS),
    (
        shortest_paths,
        [(abs(floats(6, 6)),), (floats(5, 5),), (with_nan(floats(5, 5)),), (floats(5, 4),), (floats(0, 0),)],
    ),
    (pulled, [(floats(6), np.array(sources)) for sources in SOURCES]),
]


@pytest.mark.parametrize(("function", "inputs"), ROWS)
def test_a_row_is_filled_at_once(function, inputs):
    assert "fill_at_once" in check(function, inputs)


def test_a_recurrence_keeps_its_loop():
    assert "fill_at_once" not in check(smoothed, [(floats(30),), (floats(3),)])


def cheapest_corner(x):
    x = x.copy()
    for i in range(1, len(x)):
        for j in range(1, x.shape[1]):
            x[i, j] *= min(x[i - 1, j], x[i, j - 1])
    return x


def test_a_minimum_of_zeros_or_of_nan_is_pythons():
    program = py2onnx.compile_model(cheapest_corner, GRIDS[0])
    for values in ([0.0, -0.0, 1], [np.nan, 1, 1, -1]):
        x = np.random.default_rng(0).choice(values, (7, 7)).astype(np.float32)
        assert repr(program(x).tolist()) == repr(cheapest_corner(x).tolist())


@pytest.mark.parametrize("start", [0, 0.0, np.inf])
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_list_of_lists_is_filled_by_diagonals_whatever_kinds_of_number_it_holds(start, dtype):
    def f(a, b):
        cost = [[start for _ in range(len(b) + 1)] for _ in range(len(a) + 1)]
        cost[0][0] = start * 0 if start == 0 else 0.0
        for i in range(1, len(a) + 1):
            for j in range(1, len(b) + 1):
                cost[i][j] = abs(a[i - 1] - b[j - 1]) + min(cost[i - 1][j], cost[i][j - 1])
        return float(cost[-1][-1]), [[isinstance(x, np.generic) for x in row] for row in cost]

    pairs = [
        (np.arange(n, dtype=dtype) % 4, np.arange(m, dtype=dtype) % 3) for n, m in [(3, 4), (12, 9), (0, 2), (2, 0)]
    ]
    assert "fill_by_diagonals" in check(f, pairs)
