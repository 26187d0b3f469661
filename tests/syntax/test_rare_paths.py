"""Paths that the example does not take: operands that do not fit, lists of no items, loops of no trips."""

import chainer.functions as F
import numpy as np
import pytest
from oracle import assert_agrees, floats, operators, run_python

import py2onnx

DROPPED = {
    "product": lambda a, b: (a @ b.T).size,
    "broadcast": lambda a, b: len(a + b),
    "unused": lambda a, b: (a * b, 1)[1],
    "where": lambda a, b: np.where(a > 0, a, b).ndim,
    "concatenate": lambda a, b: np.concatenate([a, b]).shape,
    "empty part": lambda a, b: np.concatenate([a[:0], b]),
    "stack": lambda a, b: np.stack([a, b]).shape,
    "rows": lambda a, b: np.array([a[0], b[0]]).shape,
    "reshape": lambda a, b: a.reshape(b.shape).ndim,
    "inferred": lambda a, b: b.reshape(-1, a.shape[1]).ndim,
    "broadcast_to": lambda a, b: np.broadcast_to(a, b.shape).size,
    "einsum": lambda a, b: np.einsum("ij,kj->ik", a, b).size,
    "negative size": lambda a, b: np.zeros(a.shape[1] - b.shape[1]).ndim,
    "assignment": lambda a, b: a.copy().__setitem__(0, b[0]) or 1,
    "linear": lambda a, b: F.linear(a, b).shape,
    "in a loop": lambda a, b: sum([(row @ b.T).size for row in a]),
}


@pytest.mark.parametrize("name", DROPPED)
def test_an_operation_that_does_not_run_keeps_its_error(name):
    fitting = [(floats(2, 3), floats(2, 3)), (floats(4, 1), floats(4, 1))]
    assert_agrees(DROPPED[name], *fitting, failing=[(floats(2, 3), floats(2, 4))])


@pytest.mark.parametrize(
    "join", [lambda a, b: np.stack([a, b]), lambda a, b: np.array([row[row > 0] for row in np.vstack([a, b])])]
)
def test_a_part_of_no_elements_must_fit_too(join):
    ones = np.ones((2, 3))
    assert_agrees(join, (ones, ones), (ones[:1], ones[:1]), failing=[(ones, -ones[:1]), (ones, ones[:, :0])])


def test_a_dropped_product_is_not_computed_and_a_used_one_is_not_checked():
    args = floats(2, 3), floats(3, 4)
    assert "MatMul" not in operators(py2onnx.compile_model(lambda a, b: (a @ b).size, args))
    assert operators(py2onnx.compile_model(lambda a, b: a @ b, args)) == {"MatMul": 1}


def assert_same_values(function, *inputs, failing=()):
    """An output has one dtype, so only shapes and values are compared. On `failing` only the graph fails."""
    program = py2onnx.compile_model(function, inputs[0])
    for args in inputs:
        got, want = program(*args), run_python(function, args)
        assert np.shape(got) == np.shape(want)
        np.testing.assert_allclose(got, want, rtol=1e-6)
    for args in failing:
        with pytest.raises(py2onnx.RunError, match="does not fit"):
            program(*args)


SOME, NONE = (np.array([1, 7, 9], np.uint8),), (np.array([1, 2, 3], np.uint8),)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: float(np.array([v for v in x if v > 5]).sum() - 1),
        lambda x: float(np.sum([v for v in x if v > 5]) - 1),
        lambda x: np.array([v for v in x if v > 5]),
        lambda x: np.array([v for v in x if v > 5]).sum(),
        lambda x: np.array([v for v in x if v > 5]).itemsize,
        lambda x: np.array([(v, v) for v in x if v > 5]),
        lambda x: np.array([x * 0.5 for v in x if v > 5], np.float32).sum(axis=0),
        lambda x: float((np.concatenate([x if v < 5 else x * 0.5 for v in x]) - 2)[0]),
        lambda x: x[[i for i in range(len(x)) if x[i] > 5]],
        lambda x: float((np.array([v if v < 5 else 0.5 for v in x]) - 2)[0]),
        lambda x: float((np.array([x[0], x[1] if x[1] < 5 else 0.5]) - 2)[0]),
        lambda x: float((np.array([[v if v < 5 else 0.5 for v in x] for _ in x]) - 2)[0, 0]),
    ],
)
def test_the_items_at_run_time_decide_an_arrays_type(function):
    assert_same_values(function, SOME, NONE)


def test_a_list_of_selections_may_hold_empty_ones():
    program = py2onnx.compile_model(lambda x: [np.array([v for v in x if v > limit]) for limit in x], SOME)
    assert [item.tolist() for item in program(*SOME)] == [[7, 9], [9], []]


def selection(x, limit=0):
    return np.array([v for v in x.astype(int) if v > 5 + limit])


def zeroed(x):
    chosen = selection(x)
    chosen[chosen > 8] = 0
    return chosen


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [selection(x, i % 2).sum() for i in range(len(x))],
        lambda x: np.array([selection(x, i % 2).sum() for i in range(len(x))]),
        lambda x: np.concatenate([selection(x, i % 2) for i in range(len(x))]),
        lambda x: selection(x).reshape(-1, 2),
        zeroed,
    ],
)
def test_the_chance_of_an_empty_selection_leaves_the_usual_dtype_alone(function):
    assert_agrees(function, SOME, settings=(True,))
    assert_same_values(function, SOME, NONE)


def test_an_empty_selection_has_no_columns():
    assert_agrees(lambda x: np.array([(v, v) for v in x if v > 5])[:, 0], SOME, failing=[NONE])


def test_a_result_that_its_output_cannot_hold_fails_the_run():
    def below(x):
        total = 0
        for v in x:
            total = total + v
        return total - 1

    def least(x):
        best = 1e100
        for v in x:
            best = min(best, v)
        return np.array([best, np.float32(1)])

    def grown(x):
        total = 100.0
        for v in x:
            total = total * v
        return np.exp(total)

    assert_same_values(lambda x: np.array([v for v in x if v > 5]).sum() - 1, SOME, failing=[NONE])
    assert_same_values(least, (np.float32([2, 1]),), failing=[(np.float32([]),)])
    assert_same_values(below, SOME, failing=[(np.zeros(0, np.uint8),)])
    assert_same_values(grown, (np.float32([0.5, 0.25]),), failing=[(np.float32([]),)])
