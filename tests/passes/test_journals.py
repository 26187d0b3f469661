"""Loops that stay sequential, over arrays too large to copy on every write."""

import numpy as np
import pytest
from passes.rewriting import check

SIZES = [(50, 5), (70_000, 900), (70_000, 16), (90_001, 3)]


def joined_sets(size, trips):
    parents = np.arange(size)
    for i in range(trips):
        at = i * i % 41 - 20
        while parents[at] != at % size:
            parents[at] = parents[parents[at]]
            at = int(parents[at])
        parents[at] = max(at % size, size - 1 - i % 7)
    return parents


def rows_by_turns(size, trips):
    rows, at, visited = np.ones((size // 8 + 9, 8)), 0, []
    for i in range(trips):
        rows[at] += np.tanh(rows[i % 5] - i % 3)
        at = int(abs(rows[at, 0]) * 7) % 9
        visited.append(at)
    return rows, visited


def ant(size, trips):
    grid, y, x = np.zeros((size // 300 + 9, 300), np.int64), 0, 0
    while grid[y, x] < 40 and trips:
        grid[y, x] += 1
        y, x, trips = (y + int(grid[y, x])) % 7 - 3, (x + y) % 5 - 2, trips - 1
    return grid, trips


def sequence(size, trips):
    numbers = list(range(size))
    for i in range(trips):
        numbers.append((numbers[-1] * 3 + numbers[-2 - i // 2]) % 1009)
        numbers[numbers[-1] % 3 - 4] += 1
    return numbers


@pytest.mark.parametrize("function", [joined_sets, rows_by_turns, ant, sequence])
def test_entries_go_through_a_journal(function):
    assert "keep_journals" in check(function, SIZES)


def test_a_bad_subscript_names_its_line():
    def f(size, stride):
        x, at = np.zeros(size), 0
        for _ in range(500):
            x[at] += 1
            at += stride * int(x[at])
        return x

    assert "keep_journals" in check(f, [(600, 1), (70_000, 139), (70_000, 141), (70_000, -139), (70_000, -141)])


def test_an_array_that_a_trip_reads_whole_has_none():
    def f(size, trips):
        x = np.zeros(size)
        for _ in range(trips):
            x[int(x.sum()) % 4] += 1
        return x

    assert "keep_journals" not in check(f, [(9, 5), (70_000, 20)])
