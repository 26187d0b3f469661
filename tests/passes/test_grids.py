"""Stencils, writes to columns, and loops that iterate at each point of a grid."""

import numpy as np
import pytest
from oracle import assert_agrees, floats, operators
from passes.rewriting import check

SHAPES = [(5, 6), (6, 5), (2, 2), (1, 4), (0, 3), (3, 0)]
GRIDS = [(floats(*shape), steps) for shape in SHAPES for steps in (3, 0)]


def diffusion(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[2:, 1:-1] + u[1:-1, :-2]) / 3
    return u


def rolling(u, steps):
    for _ in range(steps):
        u = np.concatenate([u[1:], u[:1] + 1])
    return u


def test_margins_are_cut_once():
    assert "keep_margins" in check(diffusion, GRIDS)
    assert "keep_margins" not in check(rolling, GRIDS)


def eliminate(a, steps):
    a = a.copy()
    for k in range(steps):
        a[1:, k - 1] *= 2
        a[1:] -= a[:1]
    return a


def only_columns(a, steps):
    a = a.copy()
    for k in range(1, steps):
        a[:, k] = np.tanh(a[:, k - 1])
    return a


def test_columns_are_written_directly():
    assert "write_columns_directly" in check(eliminate, [*GRIDS, (floats(0, 2), 4), (floats(4, 2), 4)])
    assert "write_columns_directly" not in check(only_columns, GRIDS)


def escape_times(xs, limit):
    times = np.zeros((len(xs), len(xs)), np.int64)
    for i, y in enumerate(xs):
        for j, x in enumerate(xs):
            a, b, k = x, y, 0
            while k < limit and a * a + b * b < 4:
                a, b, k = a * a - b * b + x, 2 * a * b + y, k + 1
            times[i, j] = k
    return times


def digits(numbers, base):
    counts = []
    for number in numbers:
        rest, count = int(number), 0
        while rest > 0:
            rest, count = rest * rest // rest // base, count + 1  # which would fail once it has ended
        counts.append(count)
    return np.array(counts, np.int64)


def follows_links(links, _):
    ends = []
    for at in links:
        while at >= 0:
            at = links[at]
        ends.append(at)
    return np.array(ends, np.int64)


def loops_of(function, *inputs, **options):
    return operators(assert_agrees(function, *inputs, settings=(True,), **options))["Loop"]


def test_while_loops_run_in_lockstep():
    points = [(floats(n, dtype=np.float64), limit) for n, limit in [(4, 9), (9, 30), (0, 5), (3, 0)]]
    points.append((np.array([np.nan, 0.1, np.inf]), 7))
    program = assert_agrees(escape_times, *points, settings=(True,))
    assert any(node.op_type == "ReduceMax" for node in innermost_body(program.model.graph))


def innermost_body(graph):
    """The nodes of the first loop that has no count."""
    for node in graph.node:
        for attribute in (each for each in node.attribute if each.HasField("g")):
            if node.op_type == "Loop" and node.input[1]:
                return attribute.g.node
            if found := innermost_body(attribute.g):
                return found
    return []


@pytest.mark.parametrize("function, loops", [(digits, 1), (follows_links, 3)])
def test_a_loop_that_has_ended_cannot_fail(function, loops):
    inputs = [(np.array(numbers, np.int64), 2) for numbers in ([-1, 0, 1, -9, 2], [], [-5])]
    assert loops_of(function, *inputs, failing=[(np.array([7]), 0)]) == loops


def writes_too_far(xs, flag):
    counts = np.zeros(2, np.int64)
    for i, x in enumerate(xs):
        count = 0
        while x != 0:
            x, count = x - 1, count + 1
        counts[i] = count
    return counts


def fails_in_the_branch(xs, flag):
    total = 0.0
    for x in xs:
        if flag:
            while x > 3 or x < -1:
                x = x - 1
            total += xs[int(x) * 3]
    return total


@pytest.mark.parametrize("function", [writes_too_far, fails_in_the_branch])
def test_an_error_spares_the_graph_a_later_trip_that_never_ends(function):
    assert_agrees(function, (np.array([0.0, 0.0]), True), failing=[(np.array([0, 1, 3, -2.5]), True)])


def test_a_length_is_compared_without_scaling():
    parts = np.array([0, 1.2, 1.6, 2, 1e-200, 1e200, np.inf, np.nan])
    sides = (parts[:, None], parts)
    assert not operators(assert_agrees(lambda a, b: (np.hypot(a, b) < 2, np.hypot(a, b) >= 2), sides))["Where"]
    assert operators(assert_agrees(lambda a, b: np.hypot(a, b) < 1e250, sides))["Where"]


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_rows_are_padded_at_once(mode):
    def padded(x):
        return np.array([np.diff(np.pad(row, (1, 2), mode)).max() for row in x.reshape(-1, 4)])

    assert loops_of(padded, (floats(3, 4),), (floats(10, 2),)) == 0
