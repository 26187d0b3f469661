"""The local rewrites: each fires, and leaves its near miss alone."""

import chainer.functions as F
import numpy as np
import pytest
from oracle import assert_agrees, floats, ints, operators
from passes.inspection import in_loops

import py2onnx

NAN = np.array([np.nan, 1, 2], np.float32)


def written(x, i, j):
    x = x.copy()
    x[i] = 5
    return x[j]


def count(model, operator, *inputs, **options):
    return operators(assert_agrees(model, *inputs, **options))[operator]


def test_broadcast_that_the_operator_does_anyway():
    inputs = (floats(3, 2),), (floats(1, 4),)
    assert count(lambda x: x * np.broadcast_to(x[0], x.shape), "Expand", *inputs) == 0
    assert count(lambda x: x[0] * np.broadcast_to(x[0], x.shape), "Expand", *inputs) == 1


def test_negated_comparison():
    assert count(lambda a, b: ~(a < b), "Not", (ints(3), ints(3))) == 0
    assert count(lambda a, b: ~(a < b), "Not", (NAN, NAN[::-1])) == 1


def test_selecting_the_smaller():
    assert count(lambda a, b: np.where(a > b, b, a), "Where", (ints(9), ints(9))) == 0
    # Between floats a bare `Min` would differ at a NaN and between the two zeros, so the selection stays.
    special = np.array([np.nan, -np.inf, -1, -0.0, 0, 1, np.inf], np.float32)
    pairs = np.repeat(special, len(special)), np.tile(special, len(special))
    for select in (lambda a, b: np.where(a > b, b, a), lambda a, b: np.where(a > b, a, b)):
        assert count(select, "Where", (NAN, NAN[::-1]), pairs) == 1
        assert py2onnx.compile_model(select, pairs)(*pairs).tobytes() == select(*pairs).tobytes()


def test_selecting_twice():
    inputs = (ints(9, low=-5),)
    assert count(lambda x: np.where(x > 0, np.where(x > 0, x, -x), x * 2), "Where", inputs) == 1
    assert count(lambda x: np.where(x > 0, np.where(x > 2, x, -x), x * 2), "Where", inputs) == 2


def test_reshaping_twice():
    assert count(lambda x: x.reshape(-1).reshape(2, -1), "Reshape", (floats(4, 3),)) == 1
    fails = [(floats(2, 1),)]
    assert count(lambda x: x.reshape(-1, 3).reshape(2, -1), "Reshape", (floats(4, 3),), failing=fails) == 2


def test_picking_before_transposing():
    assert count(lambda x: x.T[1], "Transpose", (floats(4, 3),), failing=[(floats(4, 1),)]) == 0
    assert count(lambda x, i: x.T[i], "Transpose", (floats(4, 3), ints(2, high=3))) == 1


def test_reading_what_was_written():
    assert count(lambda x, i: written(x, i, i), "ScatterND", (floats(3), 1), failing=[(floats(3), 3)]) == 1
    assert_agrees(written, (floats(3), 1, 1), (floats(3), 1, 2), (floats(3), -1, 2))


def test_filling_every_row():
    def fill(x, start):
        out = np.zeros_like(x)
        for t in range(start, len(x)):
            out[t] = x[t] * 2
        return out

    assert count(lambda x: fill(x, 0), "ScatterND", (floats(4, 3),), (floats(0, 3),)) == 0
    assert count(lambda x: fill(x, 1), "ScatterND", (floats(4, 3),), (floats(0, 3),)) == 1


def test_empty_axis_is_tested_once():
    def f(x):
        h = np.float32(0)
        for row in x:
            h = np.sin(row + h).max()
        return h

    program = assert_agrees(f, (floats(4, 3),), (floats(0, 0),), failing=[(floats(2, 0),)])
    assert not in_loops(program).keys() & {"Shape", "Equal", "Greater"}


@pytest.mark.parametrize("other, loops", [(np.sin, 1), (np.cos, 2)])
def test_equal_loops_run_once(other, loops):
    def iterate(function, x, n):
        for _ in range(n):
            x = function(x)
        return x

    assert count(lambda x, n: iterate(np.sin, x, n) + iterate(other, x, n), "Loop", (floats(3), 4)) == loops


def test_static_shapes_leave_only_constant_parameters():
    def f(xs):
        h, seen = np.zeros((xs.shape[1], 3), np.float32), []
        for t in range(len(xs)):
            h = F.tanh(F.matmul(h, xs[0].T @ xs[0]) + xs[t])
            seen.append(F.tile(h, (1, len(h))).reshape(len(h), -1, 3))
        return F.stack(seen)

    program = assert_agrees(f, (floats(40, 2, 3),), static_shapes=True, rtol=1e-3, atol=1e-3)
    assert not operators(program).keys() & {"Shape", "SequenceInsert"}
    assert operators(program)["If"] == 1, "only the test for NaN in front of the recurrence"


def test_same_program_gives_the_same_bytes():
    def f(xs, h, w):
        out = np.zeros((len(xs), *h.shape), np.float32)
        for t in range(len(xs)):
            out[t] = h = np.tanh(xs[t] + h @ w)
        return out

    args = floats(4, 2, 3), floats(2, 3), floats(3, 3)
    assert len({py2onnx.compile_model(f, args).model.SerializeToString() for _ in range(4)}) == 1


def test_slicing_twice():
    inputs = (floats(5, 4),), (floats(1, 0),), (floats(2, 2),)
    assert count(lambda x: x[1:][:, :-1], "Slice", *inputs) == 1
    assert count(lambda x: x[1:][:-1], "Slice", *inputs) == 2


def test_a_write_between_margins_is_no_scatter():
    def smooth(x):
        x = x.copy()
        x[1:-1, 1:-1] = (x[2:, 1:-1] + x[1:-1, :-2]) / 4
        return x

    grids = [(floats(*shape),) for shape in [(5, 4), (2, 3), (1, 1), (0, 3)]]
    found = operators(assert_agrees(smooth, *grids, (np.array([[5e-45, np.inf, -0.0]] * 3, np.float32),)))
    assert not found["ScatterND"] and not found["Div"]
    assert count(lambda x: x / 3, "Div", grids[0]) == 1


def test_updating_under_a_mask():
    def update(x, y, mask, other):
        x = x.copy()
        x[mask] = x[mask] * 2 - np.sqrt(y[mask if other is None else other])
        return x

    mask = np.array([[True, False, True], [False, False, True]])
    x, y, empty = np.stack([NAN, -NAN]), abs(floats(2, 3)) * (2 * mask - 1).astype(np.float32), floats(0, 3)
    inputs = (x, y, mask, None), (empty, empty, mask[:0], None)
    assert count(update, "NonZero", *inputs, failing=[(x, y[:1], mask, None), (x[:1], y, mask, None)]) == 0
    assert count(update, "ScatterElements", *inputs) == 0
    uneven = (x, abs(y), mask, mask | mask[::-1])
    assert count(update, "ScatterElements", (x, abs(y), mask, ~mask), failing=[uneven]) == 1


def test_a_transpose_by_a_vector():
    assert count(lambda a, v: a.T @ v, "Transpose", (floats(3, 2), floats(3)), (floats(0, 2), floats(0))) == 0
