"""Independent trips that each have a loop of their own."""

import numpy as np
import pytest
from oracle import floats
from passes.rewriting import check

GRIDS = [(floats(*shape, dtype=np.float64),) for shape in [(5, 6), (9, 4), (2, 7), (0, 3), (6, 0), (4, 600)]]


def filter_each_row(x):
    y = np.zeros_like(x)
    for i in range(len(x)):
        last = earlier = 0.0
        for j in range(x.shape[1]):
            y[i, j] = x[i, j] + 0.5 * last - 0.25 * earlier
            last, earlier = y[i, j], last
    return y


def sweep_each_column(x):
    y = x.copy()
    for j in range(x.shape[1]):
        for i in range(1, len(x)):
            y[i, j] = (y[i, j] - x[i, 0] * y[:i, j].sum()) / 2
        for i in range(len(x) - 2, -1, -1):
            y[i, j] -= y[i + 1, j] / 2
    return y


def total_of_roots(x):
    total = 0.0
    for value in np.abs(x).ravel():
        root = value + 1
        for _ in range(len(x)):
            root = (root + value / root) / 2
        total = total / 2 + root
    return total


def walk_each_row(x):
    """The lanes branch apart, and only those that take an arm may look at its subscript."""
    ends = []
    for row in x:
        at = 0
        for step in range(len(row)):
            if at + 2 < len(row) and row[at + 2] > row[step]:
                at += 2
            elif row[at] > 0:
                at //= 2
        ends.append(at)
    return np.array(ends, np.int64)


def search_each(x):
    ordered, places = np.sort(x.ravel()), []
    for wanted in x.ravel() * 2:
        low, high = 0, len(ordered)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if ordered[middle] < wanted else (low, middle)
        places.append(low)
    return np.array(places, np.int64)


@pytest.mark.parametrize("function", [filter_each_row, sweep_each_column, total_of_roots, walk_each_row, search_each])
def test_trips_run_abreast(function):
    assert "run_trips_abreast" in check(function, GRIDS)


def test_a_trip_that_reads_another_s_column_keeps_its_place():
    def f(x):
        y = x.copy()
        for j in range(1, x.shape[1]):
            for i in range(1, len(x)):
                y[i, j] = np.tanh(y[i - 1, j] + y[0, j // 2])
            y[0, j] = y[-1, j]
        return y

    assert check(f, GRIDS[:3]).isdisjoint({"hand_out_parts", "run_trips_abreast"})


def test_parts_that_wrap_around_or_lie_outside():
    def f(x, first, count):
        y = x.copy()
        for j in range(first, first + count):
            h = 0.0
            for i in range(len(x)):
                y[i, j] = h = np.tanh(h + y[i, j])
        return y

    assert "hand_out_parts" in check(f, [(*GRIDS[0], *span) for span in [(0, 6), (1, 4), (-2, 8), (2, 5), (3, 0)]])


def test_an_error_spares_a_later_trip_that_would_never_end():
    def f(links):
        ends = np.zeros(len(links))
        for i, at in enumerate(links):
            while links[at] != at:
                at = links[at]
            ends[i] = 1 / int(at)
        return ends

    check(f, [(np.array([1, 1, 1, 2, 3]),), (np.array([0, 2, 1, 3, 4]),)])
