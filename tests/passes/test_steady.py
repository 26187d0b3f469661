"""States that keep their shapes once a test has shown it, and the loops that are written as a Scan."""

import numpy as np
import pytest
from oracle import assert_agrees, floats, operators
from passes.rewriting import check


def by_index(start, moves, scores):
    for score in scores:
        totals = start + moves
        start = totals[np.arange(len(start)), totals.argmax(1)] + score
    return start


def swapping(a, b, steps):
    a, b = a.copy(), b.copy()
    for _ in range(steps):
        b[1:-1] = (a[2:] + a[:-2]) / 2
        a, b = b, a
    return a, b


def growing(xs):
    seen = xs[0]
    for x in xs:
        seen = np.append(seen, x * len(seen))
    return seen


def test_sizes_that_meet_are_tested_once():
    sizes = [(4, 4, 4), (7, 7, 7), (1, 3, 3), (3, 3, 1), (1, 1, 1)]
    inputs = [(floats(a), floats(b, b), floats(steps, c)) for a, b, c in sizes for steps in (5, 0)]
    assert "equate_sizes" in check(by_index, [*inputs, (floats(2), floats(3, 3), floats(2, 3))])
    pairs = [(floats(a), floats(b), steps) for a, b in [(9, 9), (30, 30), (3, 8), (2, 1)] for steps in (31, 1, 0)]
    assert "equate_sizes" in check(swapping, pairs)
    assert "equate_sizes" not in check(growing, [(floats(3, 2),), (floats(5, 1),)])


def smoothing(xs, rounds):
    for _ in range(rounds):
        h, rows = np.zeros_like(xs[0]), []
        for x in xs:
            h = np.tanh(h * x + x)
            rows.append(h)
        xs = np.stack(rows)
    return xs


def once(xs):
    h = np.zeros_like(xs[0])
    for x in xs:
        h = np.tanh(h * x + x)
    return h


@pytest.mark.parametrize("opset", [13, 21])
def test_an_inner_loop_is_a_scan(opset):
    inputs = [(floats(*shape), 2) for shape in [(5, 3), (1, 4), (40, 1), (3, 0)]]
    assert operators(assert_agrees(smoothing, *inputs, opset=opset))["Scan"] == 1


@pytest.mark.parametrize("options", [{"target": "reference"}, {"settings": (False,)}])
def test_other_graphs_have_no_scan(options):
    assert "Scan" not in operators(assert_agrees(smoothing, (floats(5, 3), 2), **options))


def test_a_loop_of_the_programs_own_stays_a_loop():
    assert "Scan" not in operators(assert_agrees(once, (floats(5, 3),), (floats(2, 6),)))


def looking_up(table, keys, rounds):
    at = 0
    for _ in range(rounds):
        for key in keys:
            if key < 0:
                raise ValueError("a negative key")
            at = int(table[at + key])
    return at


def test_a_scan_fails_at_the_line():
    table = np.array([2, 0, 1, 3, 0, 1])
    inputs = [(table, np.array(keys, np.int64), 2) for keys in ([0, 1, 2], [], [1, -1, 9], [1, 9, 0])]
    assert "mark_steady_loops" in check(looking_up, inputs)


def columns(x, picks):
    return x[..., picks]


def test_columns_are_picked_and_tested():
    inputs = [(floats(2, 4, 3), np.array(picks, np.int64)) for picks in ([2, -1, 0, 2], [], [0, 3], [-4])]
    check(columns, [*inputs, (floats(1, 0, 3), np.array([1, 1])), (floats(2, 2, 0), np.zeros(0, np.int64))])
