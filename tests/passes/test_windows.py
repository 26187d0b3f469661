"""Loops that carry only the part of an array that they work on, and loops that split where a branch turns."""

import numpy as np
import pytest
from oracle import floats
from passes.rewriting import check

SHAPES = [(4, 4), (12, 12), (10, 13), (13, 10), (0, 0)]
MATRICES = [(floats(n, m, dtype=np.float64) + 5 * np.eye(n, m),) for n, m in SHAPES]


def eliminate(a):
    a = a.copy()
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def factor_by_columns(a):
    lower = a / 100
    for j in range(min(a.shape)):
        lower[j, j] = np.sqrt(a[j, j] - lower[j, :j] @ lower[j, :j])
        lower[j + 1 :, j] = (a[j + 1 :, j] - lower[j + 1 :, :j] @ lower[j, :j]) / lower[j, j]
    return lower


def solve_by_columns(a):
    x = a.sum(0)
    for j in range(len(a)):
        x[j] /= a[j, j]
        x[j + 1 :] -= a[j + 1 :, j] * x[j]
    return x


def roll_back(a):
    values, firsts = a.sum(1), []
    for i in range(len(a) - 1, 0, -1):
        values[:i] = (values[1 : i + 1] + values[:i]) / 2
        firsts.append(values[0])
    return values, firsts


def feed_back(a):
    x = a.sum(1)
    for i in range(a.shape[1] - 3):
        x[i + 1 : i + 4] += np.tanh(x[i])
    return x


@pytest.mark.parametrize("function", [eliminate, factor_by_columns, solve_by_columns, roll_back, feed_back])
def test_a_window_shrinks_grows_or_slides(function):
    assert "carry_windows" in check(function, MATRICES)


def test_a_read_that_the_data_place_keeps_the_whole_array():
    def f(a):
        x = a.sum(1)
        for i in range(len(x)):
            x[i:] -= x[np.argmax(a[i]) % len(x) // 2]
        return x

    assert "carry_windows" not in check(f, MATRICES)


def test_a_loop_splits_at_the_trip_that_it_skips():
    def reduce_rows(a):
        a = a.copy()
        for k in range(a.shape[1]):
            a[k] /= a[k, k]
            for i in range(len(a)):
                if i != k:
                    a[i] -= a[i, k] * a[k]
        return a

    assert {"split_at_the_turn", "run_trips_at_once"} <= check(reduce_rows, MATRICES)
