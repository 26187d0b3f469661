"""Viterbi's two loops: the guards leave the first, and the second follows its pointers by doubling."""

import numpy as np
import pytest
from oracle import floats
from passes.rewriting import check

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def spoiled(x, value):
    x.flat[3::4] = value
    return x


SCORES = [(floats(n, 4), floats(4, 4)) for n in (20, 1, 2, 17, 33, 0)]
SCORES += [
    (spoiled(floats(20, 4), a), spoiled(floats(4, 4), b))
    for a, b in [(np.nan, 0), (0, np.nan), (-np.inf, -np.inf), (np.inf, -np.inf), (3e38, -np.inf)]
]
SCORES += [
    (floats(5, 1), floats(1, 3)),
    (floats(5, 3), floats(1, 3)),
    (floats(5, 0), floats(0, 0)),
    (abs(floats(20, 3)) / 9, abs(floats(3, 3)) / 9),
]


def viterbi(emissions, transitions):
    best, came_from = emissions[0], []
    for emission in emissions[1:]:
        totals = best[:, None] + transitions
        best = totals.max(0) + emission
        came_from.append(totals.argmax(0))
    path = [int(best.argmax())]
    while came_from:
        path.append(int(came_from.pop()[path[-1]]))
    return path, best


def likeliest(emissions, transitions):
    best = emissions[0]
    for emission in emissions[1:]:
        best = (best[:, None] * transitions).max(0) * emission
    return best


def cheapest(emissions, transitions):
    best = emissions[0]
    for emission in emissions[1:]:
        best = (best[:, None] + transitions).min(0) - emission
    return best


def doubling(emissions, transitions):
    best = emissions[0]
    for emission in emissions[1:]:
        best = (best[:, None] + best + transitions).max(0) + emission
    return best


def chase(rows, at):
    path = np.zeros(len(rows), np.int64)
    for t in range(len(rows) - 1, -1, -1):
        path[t] = at
        at = int(rows[t, at])
    return path, at


def chase_sideways(rows, at):
    for row in rows:
        at = int(row[at - 1])
    return at


def pop_the_oldest(x):
    rows, total = [row * 2 for row in x], 0.0
    while rows:
        total = total / 2 + float(rows.pop(0).sum())
    return total


def test_viterbi_is_lean():
    assert {"make_lean", "reduce_along_rows", "pop_in_place", "follow_by_doubling"} <= check(viterbi, SCORES)


@pytest.mark.parametrize("function", [likeliest, cheapest])
def test_other_semirings_are_lean(function):
    assert "make_lean" in check(function, SCORES)


def test_a_state_that_may_overflow_keeps_its_guards():
    assert "make_lean" not in check(doubling, SCORES[:3])


def pointers(n, low, high):
    return np.random.default_rng(n).integers(low, high, (n, 5)).astype(np.int32)


def test_pointers_are_followed_by_doubling():
    cases = [(pointers(n, 0, 5), at) for n in (31, 32, 33, 0) for at in (2, -1, 5)]
    assert "follow_by_doubling" in check(chase, [*cases, (pointers(40, -5, 5), 0), (pointers(40, 0, 9), 0)])


def test_near_misses_keep_their_loops():
    assert "follow_by_doubling" not in check(chase_sideways, [(pointers(20, 0, 5), 1)])
    check(pop_the_oldest, [(floats(n, 2),) for n in (4, 0, 20)])
