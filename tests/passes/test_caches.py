"""A buffer that fills from the front is carried only as far as it is filled."""

import numpy as np
import pytest
from oracle import floats
from passes.rewriting import check

PASS = "carry_what_is_filled"
STEPS = [(floats(n, 2, 3), k) for n, k in [(4, 1), (0, 0), (1, 2), (6, 0), (7, 0), (9, 3), (3, 7)]]


def slices(xs, _):
    keys, h = np.ones((2, 6, 3), np.float32), np.zeros((2, 3), np.float32)
    for t, x in enumerate(xs):
        keys[:, t : t + 1] = np.tanh(x + h)[:, None]
        h = keys[:, : t + 1].sum(1)
    return h, keys


def rows_after_a_prompt(xs, prompt):
    start, keys, h = max(prompt, 0), np.ones((6, 2, 3), np.float32), np.zeros((2, 3), np.float32)
    for t, x in enumerate(xs):
        h = x + keys[: start + t].sum(0)
        keys[start + t] = np.tanh(h)
        if h.sum() > 20:
            break
    return h, keys


def columns(xs, _):
    keys, h = np.zeros((2, 6, 3), np.float32), np.zeros(3, np.float32)
    for t, x in enumerate(xs):
        keys[:, t] = x * 2 - h
        h = keys[1, : t + 1].max(0) + keys[0, 0]
    return h, keys


def looks_ahead(xs, _):
    keys, h = np.ones((6, 2, 3), np.float32), np.zeros((2, 3), np.float32)
    for t, x in enumerate(xs):
        keys[t] = np.tanh(x + h)
        h = keys[: t + 2].sum(0)
    return h


def counts_from_the_end(xs, _):
    keys, h = np.ones((6, 2, 3), np.float32), np.zeros((2, 3), np.float32)
    for t, x in enumerate(xs):
        keys[t] = np.tanh(x + h)
        h = keys[t - 2 : t + 1].sum(0)
    return h


@pytest.mark.parametrize("function", [slices, rows_after_a_prompt, columns])
def test_only_the_filled_part_is_carried(function):
    assert PASS in check(function, STEPS)


@pytest.mark.parametrize("function", [looks_ahead, counts_from_the_end])
def test_a_buffer_that_is_read_further_stays_whole(function):
    assert PASS not in check(function, STEPS)
