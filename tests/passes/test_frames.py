"""Stencil loops on flat arrays, and the test of their slices' bounds in front of the loop."""

import numpy as np
import pytest
from oracle import assert_agrees, floats, operators
from passes.rewriting import check

SHAPES = [(9, 12), (14, 8), (3, 3), (1, 9)]
GRIDS = [(floats(*shape), floats(*shape), steps) for shape in SHAPES for steps in (25, 2)]


def diffusion(u, heat, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4 + heat[1:-1, 1:-1]
    return u


def back_and_forth(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = (a[1:-1, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2]) / 3
        a[1:-1, 1:-1] = (b[1:-1, 1:-1] + b[:-2, 1:-1] + b[1:-1, 2:]) / 3
    return a


def with_walls(u, heat, steps):
    u = u.copy()
    for step in range(steps):
        u[1:-1, 1:-1] = np.maximum(u[2:, 1:-1], u[1:-1, :-2]) / 2 - u[1:-1, 1:-1] * heat[0, 1:-1] / 9
        u[:, -1] = u[:, -2]
        u[0] = u[-1]
        u[1:, 0] = step
        u[0, 2] = 1
    return u


def until_it_settles(u, heat, steps):
    changes = []
    for _ in range(steps):
        new = u.copy()
        new[1:-1, 1:-1] = (u[1:-1, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[:-2, 1:-1]) / 4
        changes.append(np.abs(new - u).sum())
        u = new
        if changes[-1] < 0.5:
            break
    return u, changes


def fluxes(u, speed, steps):
    u, across = u.copy(), np.zeros((len(u), u.shape[1] + 1), u.dtype)
    for _ in range(steps):
        across[:, 1:-1] = across[:, 1:-1] / 2 + np.where(speed[:, 1:] > 0, u[:, :-1], u[:, 1:]) / 9
        u -= across[:, 1:] - across[:, :-1]
    return u, across


def drifting(u, heat, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:] = (u[1:-1, 1:] + u[2:, :-1] + u[:-2, 1:]) / 3
        u = np.roll(u, 1, 0) - u / 2
    return u


@pytest.mark.parametrize("function", [diffusion, back_and_forth, with_walls, until_it_settles, fluxes, drifting])
def test_a_stencil_runs_in_a_frame(function):
    others = [(floats(9, 12), floats(*shape), 25) for shape in [(12, 9), (3, 12), (9, 3)]]
    inputs = [(a.copy(), b.copy(), steps) for a, b, steps in GRIDS + others]
    assert "run_in_a_frame" in check(function, inputs)


def test_what_lies_between_the_rows_does_not_spread():
    u, heat = floats(9, 12), floats(9, 12)
    u[[0, 0, -1, -1], [0, -1, 0, -1]] = heat[0, 3] = heat[4, 0] = np.nan  # no stencil reads these
    program = assert_agrees(diffusion, (u, heat, 30))
    assert np.isnan(program(u, heat, 30)).sum() == 4


def dividing(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1] = (u[1:-1] + u[2:] + 7 * u[:-2] + 99) // u[1:-1] % 50 + 1
    return u


def test_integers_are_not_divided_by_what_lies_in_the_margins():
    check(dividing, [(np.array([0, *range(1, size), 0]), 30) for size in (9, 20)])


def one_row(u, heat, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:2] = (u[:1] + u[2:3]) / 2
    return u


def test_constant_shapes_stay_constant():
    program = assert_agrees(diffusion, (floats(200, 200), floats(200, 200), 30), static_shapes=True)
    assert not operators(program).keys() & {"NonZero", "Shape"}


def long_formula(u, heat, steps):
    u = u.copy()
    for _ in range(steps):
        new = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 1:-1]
        for _ in range(16):
            for _ in range(8):
                new = new * 0.99 + 0.001
        u[1:-1, 1:-1] = new / 3
    return u


def test_a_long_formula_does_not_exhaust_the_stack():
    assert "run_in_a_frame" in check(long_formula, GRIDS[:1])


def test_thin_slices_are_left_alone():
    assert "run_in_a_frame" not in check(one_row, GRIDS[:4])


def by_sizes(u, n, steps):
    u = u.copy()
    for _ in range(steps):
        u[1 : n - 1, 1:-1] += (u[: n - 2, 1:-1] + u[2:n, 2:] - 2 * u[1 : n - 1, 1:-1]) / 9
    return u


def test_bounds_are_tested_once():
    sizes = (12, 11, 5, 2, 1, 0, -1, -3, 13, 40, 2**63 - 1, 2 - 2**63)
    inputs = [(floats(12, 9), n, steps) for n in sizes for steps in (25, 1)]
    assert {"check_bounds_once", "run_in_a_frame"} <= check(by_sizes, inputs)
    assert "check_bounds_once" not in check(diffusion, GRIDS)


def overwrite(a, b):
    a[:, 1:] = b[:, 1:]
    return a


def test_empty_arrays_must_fit_too():
    shapes = [((3, 4), (3, 4)), ((0, 3), (1, 3)), ((1, 1), (0, 1)), ((0, 2), (0, 5)), ((2, 1), (1, 1))]
    check(overwrite, [(floats(*a), floats(*b)) for a, b in shapes])
