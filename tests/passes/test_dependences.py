"""Loops over rows, columns and slices run all trips at once, and the loop as written decides all doubts."""

import copy

import numpy as np
import onnx
import onnxruntime
import pytest
from passes.rewriting import check

import py2onnx

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")
PASS = "run_trips_at_once"


def matrix(rows, columns, poison=None):
    x = np.random.default_rng(rows).uniform(-1, 1, (rows, columns)) + 4 * np.eye(rows, columns)
    if poison is not None:
        x[rows // 2, -1] = x[-1, columns // 2] = poison
    return x


SHAPES = [(5, 5), (13, 13), (0, 0), (1, 1), (3, 3), (12, 9), (9, 12), (9, 0)]
MATRICES = [(matrix(*shape),) for shape in SHAPES] + [(matrix(10, 10, np.nan),), (matrix(10, 10, np.inf),)]


def symmetric(a):
    gram = np.zeros((a.shape[1],) * 2)
    for i in range(a.shape[1]):
        gram[i, i:] = gram[i:, i] = a[:, i] @ a[:, i:]
    return gram


def upper_rows(a):
    out = a.copy()
    for i in range(len(a)):
        out[i, i + 1 :] -= a[:, i] @ a[:, i + 1 :]
    return out


def rank_k_update(a):
    c = a @ a.T
    for i in range(len(a)):
        for k in range(a.shape[1]):
            c[i, : i + 1] += a[i, k] * a[: i + 1, k]
    return c


def rows_below_a_pivot(a):
    a = a.copy()
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]
    return a


def triangular_product(a):
    return np.array([a[i, : i + 1] @ a[0, : i + 1] - a[i:, i].max() for i in range(len(a))])


def triangular_sum_of_ints(a):
    counts, total = (a > 0).astype(np.int32), np.zeros(a.shape[1], np.int32)
    for i in range(len(a) - 1, -1, -1):
        total[i:] -= counts[i, i:]
    return total


def best_split(a):
    table = (a > 0).cumsum(1)
    for i in range(len(a)):
        for k in range(i + 1, len(a) - 1):
            table[i, len(a) - 1] = max(table[i, len(a) - 1], table[i + 1, k] + table[k + 1, i])
    return table


def every_other_diagonal_cell(a):
    a = a.copy()
    for i in range(0, len(a) - 1, 2):
        a[i, i + 1] = a[:, i].sum()
    return a


def windows(a):
    out = np.zeros(len(a))
    for i in range(len(a) - 2):
        out[i] = (a[i : i + a.shape[1] // 4, 1:] * 2).sum()
    return out


def forward_substitution(a):
    x = np.zeros(len(a))
    for i in range(len(a)):
        x[i] = (a[0, i] - a[i, :i] @ x[:i]) / a[i, i]
    return x


def back_substitution(a):
    x = np.ones(len(a))
    for i in reversed(range(len(a))):
        x[i] -= np.sum(a[i, i + 1 :] * x[i + 1 :])
        x[i] /= a[i, i]
    return x


def clipped_substitution(a):
    x = np.zeros(len(a))
    for i in range(len(a)):
        x[i] = np.fmin(x[:i] @ a[:i, i] + 1, 2)
    return x


def smoothed(a):
    level, levels = 0.0, []
    for x in a.ravel():
        level = 0.25 * level + 0.75 * x
        levels.append(level)
    return np.array(levels)


def never_forgets(a):
    x = a.ravel().copy()
    for i in range(1, len(x)):
        x[i] = x[i] * 0.5 - x[i - 1]
    return x


@pytest.mark.parametrize(
    "function",
    [
        symmetric,
        upper_rows,
        rank_k_update,
        rows_below_a_pivot,
        triangular_product,
        triangular_sum_of_ints,
        best_split,
        every_other_diagonal_cell,
        windows,
        forward_substitution,
        back_substitution,
        clipped_substitution,
        smoothed,
        never_forgets,
    ],
)
def test_all_trips_run_at_once(function):
    assert PASS in check(function, MATRICES)


def reads_an_earlier_column(a):
    a = a.copy()
    for i in range(1, len(a)):
        a[i:, i] = a[i, :][i:] + a[i:, i - 1]
    return a


def later_trips_write_over_it(a):
    out = np.zeros_like(a)
    for i in range(len(a)):
        out[i, :] = 1
        out[:, i] = a[:, i]
    return out


def running_total_is_read(a):
    total, out = np.zeros(a.shape[1]), np.zeros_like(a)
    for i in range(len(a)):
        total[:i] += a[i, :i]
        out[i, :i] = total[:i]
    return out


def slices_that_slide_past_each_other(a):
    return np.array([a[0, :i] @ a[0, a.shape[1] - i :] for i in range(len(a))])


@pytest.mark.parametrize(
    "function",
    [reads_an_earlier_column, later_trips_write_over_it, running_total_is_read, slices_that_slide_past_each_other],
)
def test_near_misses(function):
    assert PASS not in check(function, MATRICES)


def cholesky(a):
    factor = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j] - factor[i, :j] @ factor[j, :j]
            factor[i, j] = np.sqrt(abs(rest)) if i == j else rest / factor[j, j]
        factor[0, 0] += 1  # so that the nest cannot be turned
    return factor


def branch_in_the_middle(a):
    factor = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(len(a)):
            factor[i, j] = factor[i, :j].sum() if i == j else a[j, j]
    return factor


def test_a_branch_for_the_last_trip_leaves_the_loop():
    assert {"split_at_the_turn", PASS} <= check(cholesky, MATRICES)
    check(branch_in_the_middle, MATRICES)


def without_fallbacks(program):
    """The model, with its loops as written made to run no trip."""
    model = copy.deepcopy(program.model)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(0), "no_trips"))

    def visit(graph, is_fallback):
        for node in graph.node:
            if node.op_type == "Loop" and is_fallback:
                node.input[0] = "no_trips"
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    visit(attribute.g, attribute.name == "else_branch")

    visit(model.graph, False)
    return onnxruntime.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize("function", [symmetric, forward_substitution, back_substitution, smoothed])
def test_ordinary_inputs_need_no_fallback(function):
    a = matrix(210, 210) + 6 * np.eye(210)  # three blocks of a triangular solve
    program = py2onnx.compile_model(function, (matrix(5, 5),))
    np.testing.assert_allclose(without_fallbacks(program).run(None, program.feeds(a))[0], function(a), atol=1e-12)


def test_a_relaxed_recurrence_has_the_bits_of_the_loop():
    program = py2onnx.compile_model(smoothed, (matrix(5, 5),))
    for a in (matrix(30, 30), np.full((6, 6), -0.0)):
        assert program(a).tobytes() == smoothed(a).tobytes()
