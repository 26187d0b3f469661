"""Writes to a carried array leave the loop, unless a trip reads rows that cannot be told."""

import numpy as np
import pytest
from oracle import assert_agrees, floats, ints
from passes.inspection import in_loops
from passes.rewriting import check

ROWS = [(floats(n, w),) for n, w in [(6, 3), (1, 2), (2, 1), (0, 3)]]


def scatters(program):
    return sum(count for name, count in in_loops(program).items() if "Scatter" in name)


def fill(x):
    out, h = np.empty_like(x), x.sum(axis=0)
    for t, row in enumerate(x):
        h = np.tanh(h + row)
        out[t] = h
    return out


def fill_columns(x):
    out = np.ones((x.shape[1], len(x)), x.dtype)
    for t in range(1, len(x)):
        out[:, t] = np.sin(out[:, t - 1]) + x[t]
    return out


def wrap_on_the_first_trip(x):
    out = x.copy()
    for t in range(len(x)):
        out[t] += np.cos(out[t - 1])
    return out


def two_back(x):
    out = x.copy()
    for t in range(2, len(x)):
        out[t] = out[t - 1] * 0.5 - out[t - 2] + x[t]
    return out


def backwards(x):
    out = x.copy()
    for t in range(len(x) - 2, -1, -1):
        out[t] = np.tanh(out[t + 1]) + out[t]
    return out


def read_ahead(x):
    out = x.copy()
    for t in range(0, len(x) - 1, 2):
        out[t] = out[t + 1] * 2
    return out


def guarded_lookback(x):
    out = np.zeros_like(x)
    for t in range(len(x)):
        out[t] = np.tanh(x[t] + out[t - 2]) if t >= 2 else x[t]
    return out


def stop_early(x):
    out = np.full_like(x, 7)
    for t in range(len(x)):
        out[t] = x[t]
        if x[t, 0] > 0.3:
            break
    return out


def write_sometimes(x):
    out = np.full_like(x, 7)
    for t in range(len(x)):
        if x[t, 0] > 0:
            out[t] = np.exp(x[t])
    return out


@pytest.mark.parametrize(
    "model",
    [fill, fill_columns, wrap_on_the_first_trip, two_back, backwards, read_ahead, guarded_lookback]
    + [stop_early, write_sometimes],
)
def test_rows_are_stacked(model):
    assert not scatters(assert_agrees(model, *ROWS))


def wrap_twice(x):
    out = x.copy()
    for t in range(len(x)):
        out[t] = out[t - 2] + 1
    return out


def read_a_fixed_row(x):
    out = x.copy()
    for t in range(len(x)):
        out[t] = out[t] + out[1]
    return out


def read_everything(x):
    out = x.copy()
    for t in range(len(x)):
        out[t] = out.mean(axis=0)
    return out


def start_below_zero(x):
    out = x.copy()
    for t in range(-2, len(x)):
        out[t] = out[t] * 2
    return out


@pytest.mark.parametrize("model", [wrap_twice, read_a_fixed_row, read_everything, start_below_zero])
def test_rows_that_may_alias_stay_in_the_array(model):
    assert scatters(assert_agrees(model, (floats(6, 3),), (floats(2, 1),), (floats(3, 2),)))


def test_write_past_the_end_fails():
    def counted(x, n):
        out = np.zeros_like(x)
        for t in range(n):
            out[t] = np.cos(out[t - 1])
        return out

    def endless(x, n):
        out, t, h = np.zeros_like(x), 0, 0.0
        while h * n < 2:
            h = h + 1
            out[t] = h
            t += 1
        return out

    assert not scatters(
        assert_agrees(counted, (floats(3), 2), (floats(0), 0), failing=[(floats(3), 4), (floats(0), 1)])
    )
    assert not scatters(assert_agrees(endless, (floats(3), 1), (floats(2), 1), failing=[(floats(3), 0)]))


def test_read_past_the_end_fails():
    def f(x):
        out = x.copy()
        for t in range(len(x) - 1, -1, -1):
            out[t] = out[t + 1] * 2
        return out

    assert_agrees(f, (floats(0),), failing=[(floats(3),)])


def test_table_is_filled_row_by_row():
    def longest_common_subsequence(a, b):
        table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
        for i in range(len(a)):
            for j in range(len(b)):
                if a[i] == b[j]:
                    table[i + 1, j + 1] = table[i, j] + 1
                else:
                    table[i + 1][j + 1] = max(table[i, j + 1], table[i + 1, j])
        return table

    inputs = [(ints(m, high=3), ints(n, high=3)) for m, n in [(5, 7), (0, 2), (3, 0), (1, 1)]]
    program = assert_agrees(longest_common_subsequence, *inputs)
    assert scatters(program) <= 1, "one for each row, none for each element"


def test_index_that_wraps_onto_the_row_just_written():
    def f(x):
        out, total = x.copy(), x.sum(axis=0)
        for t in range(len(x)):
            out[t] = np.cos(total)
            total = total + out[t - 1]
        return out, total

    assert_agrees(f, *ROWS)


def overwritten_element(x, start):
    out = np.zeros(len(x))
    for i in range(1, len(x)):
        out[i] = x[start:i].argmin()
        out[i] = x[:i].sum()
    return out


def overwritten_cell(x, start):
    table = np.zeros((len(x), len(x)))
    for i in range(1, len(x)):
        for j in range(1, len(x)):
            table[i, j] = x[start:i].argmin()
            table[i, j] = table[i - 1, j] + table[i, j - 1] + x[j]
    return table


@pytest.mark.parametrize("function", [overwritten_element, overwritten_cell])
def test_value_that_is_written_over_still_fails(function):
    check(function, [(np.arange(n, dtype=float), start) for n in (4, 20, 0) for start in (0, 2)])


@pytest.mark.parametrize("looks_elsewhere", [False, True])
def test_the_inner_loops_of_a_tiled_product_carry_one_band(looks_elsewhere):
    def f(a, tile):
        c = np.zeros((len(a), len(a)), a.dtype)
        for i in range(-2 * tile, len(a), tile):
            for j in range(0, len(a), tile):
                for k in range(0, a.shape[1], tile):
                    other = c[:1].sum() / 9 if looks_elsewhere else 0
                    product = a[i : i + tile, k : k + tile] @ a[j : j + tile, k : k + tile].T
                    c[i : i + tile, j : j + tile] += product + other
        return c

    inputs = [(floats(n, m), tile) for n, m, tile in [(4, 4, 2), (7, 5, 3), (3, 0, 2), (0, 2, 1), (5, 6, 9)]]
    assert ("carry_one_band" in check(f, inputs)) != looks_elsewhere
