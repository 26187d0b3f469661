"""Gradients through `If`, `Loop` and sequences, against finite differences."""

import numpy as np
from gradients.differences import assert_derivatives, gradient_graph, reals

from py2onnx import ops as op


def repeat(count, initial, step):
    """The last value of `step(trip, value)`."""
    return op.loop(count, None, [initial], lambda t, x: (None, [step(t, x)], []))[0][0]


def backward_bodies(graph):
    """The operators in the last loop of the graph."""
    loop = [node for node in graph.body.nodes if node.op == "Loop"][-1]
    return {node.op for node in loop.regions[0].walk()}


def test_branches():
    def build(x, y, n):
        def inner():
            return op.cond(n > 1, lambda: op.Exp(x[1:] * y[0]), lambda: x)

        return op.cond(n > 0, lambda: op.Sin(inner()), lambda: op.Sqrt(y + 2)) * x[0]

    assert_derivatives(build, *((reals(3), reals(2), n) for n in (0, 1, 2)))


def test_the_branch_not_taken_gives_no_nan():
    assert_derivatives(lambda x: op.cond(x > 0, lambda: op.Sqrt(x), lambda: x * x), (np.array(2.0),), (np.array(-2.0),))


def test_recurrence_with_stacked_outputs():
    def build(xs, h, w, b):
        def step(t, h):
            h = op.Tanh(op.Gemm(h, w, b) + xs[t])
            return None, [h], [h * xs[t]]

        [h], [ys] = op.loop(xs.size_of(0), None, [op.Reshape(h, xs.shape[1:])], step)
        return [h, op.ReduceSum(ys, [1, 2])]

    assert_derivatives(
        build, *((reals(t, n, 3), reals(n, 3), reals(3, 3), reals(3)) for t, n in [(4, 2), (1, 1), (0, 2)])
    )


def test_loop_that_stops_itself():
    def build(x, limit):
        def step(t, x, last):
            return op.ReduceSum(x, keepdims=0) < op.Cast(limit, x.dtype), [x * 1.3 + op.Sin(x) * 0.1, x], []

        return op.loop(None, limit > 0, [x, x * 2], step)[0]

    assert_derivatives(build, *((reals(3, low=0.5), n) for n in (9, 0, 1)))


def test_state_that_changes_its_shape():
    def build(x, n):
        grown = repeat(n, x, lambda t, x: op.Concat([op.Sin(x), x[:2] * x[-1]]))
        return repeat(n, grown, lambda t, x: op.Tanh(x[1:] * x[:-1]))

    assert_derivatives(build, *((reals(3), n) for n in (3, 0, 1, -2)))


def test_state_that_is_broadcast_on_the_first_trip():
    def build(h, x, n):
        return repeat(n, h, lambda t, h: op.Tanh(h * x))

    assert_derivatives(
        build, *((reals(a, 2), reals(b, 2), n) for a, b, n in [(1, 3, 3), (3, 1, 2), (3, 3, 2), (1, 3, 0)])
    )


def test_loops_nest_three_deep_with_ragged_state():
    def build(x, w, n):
        def middle(i, x):
            return repeat(i, x, lambda j, x: repeat(j + 1, x, lambda k, x: op.Concat([op.Sin(x * w[k]), x[:1]])))

        return repeat(n, x, middle)

    assert_derivatives(build, *((reals(2), reals(4), n) for n in (4, 0, 1, 2)))


def test_branch_in_a_loop_reads_rows_and_weights():
    def build(xs, h, w, n):
        h = op.Reshape(h, [1, w.size_of(1)])

        def step(t, h):
            def read():
                return op.Tanh(op.Reshape(xs[t], h.shape) + op.Reshape(h @ w, h.shape))

            return op.cond((t % 2 > 0) & (t < xs.size_of(0)), read, lambda: op.Sin(h))

        return repeat(n, h, step)

    assert_derivatives(build, *((reals(t, 3), reals(3), reals(3, 3), n) for t, n in [(5, 6), (0, 3), (2, 0)]))


def test_loop_in_a_branch_in_a_loop():
    def build(x, w, n):
        def step(i, x):
            return op.cond(
                i % 2 > 0, lambda: repeat(i, x, lambda j, x: op.Sin(x * w[j])), lambda: op.Concat([x, x * x])
            )

        return repeat(n, x, step)

    assert_derivatives(build, *((reals(2), reals(4), n) for n in (4, 0, 1)))


def test_windows_prefixes_and_points():
    def build(xs, n):
        def step(t, total):
            point = op.GatherND(xs, op.shape_tensor([t, -1]))
            some = op.Gather(xs, op.arange(t) % 2)
            points = op.GatherND(xs, op.Expand(op.arange(t)[:, None] % 2, [1, 2]))
            sums = [op.ReduceSum(op.Sin(x), keepdims=0) for x in (xs[t : t + 2], xs[:t], xs[:, t % 2], some, points)]
            return op.Sin(total) * point + sum(sums)

        return repeat(n, op.tensor(0.5, xs.dtype), step)

    assert_derivatives(build, *((reals(4, 2), n) for n in (4, 0, 1)))


def test_writes_to_a_carried_buffer():
    def build(x, n):
        return repeat(n, x, lambda t, x: op.ScatterND(x, op.shape_tensor([t]), op.Tanh(x[t - 1] * x[t])))

    assert_derivatives(build, (reals(4, 2), 4), (reals(2, 2), 0))


def test_a_value_that_is_sometimes_a_placeholder():
    def build(x, n):
        def step(t, last, total):
            total = op.cond(t > 1, lambda: total * op.Sin(last), lambda: total)
            return None, [op.cond(t > 0, lambda: op.Cos(total), lambda: last), total], []

        return op.loop(n, None, [op.Placeholder(x.value.type), x], step)[0][1]

    assert_derivatives(build, *((reals(3), n) for n in (4, 0, 1)), (reals(0), 3))


def test_sequence_operators():
    def build(x, lengths, at):
        items = op.SplitToSequence(x, lengths)
        items = op.SequenceInsert(op.SequenceErase(items, at), op.Sin(op.SequenceAt(items, at)), at)
        rows = op.SequenceInsert(op.SequenceErase(op.SplitToSequence(x, axis=1, keepdims=0)), x[:, 0] * 2)
        pair = op.SequenceConstruct([x * x, x[1:]])
        columns = op.SplitToSequence(x, axis=1)
        picked = [op.SequenceAt(sequence, at) for sequence in (pair, columns)]
        return [op.ConcatFromSequence(items), op.ConcatFromSequence(rows, 1, new_axis=1), *picked]

    assert_derivatives(build, (reals(5, 2), np.array([2, 0, 3]), 0), (reals(3, 3), np.array([1, 2]), -1))


def test_stack_machine():
    def build(x, lengths, actions):
        words = op.SplitToSequence(x, lengths)

        def step(t, stack):
            def reduce():
                top = op.Tanh(op.Concat([op.SequenceAt(stack, -1), op.SequenceAt(stack, -2) * 2]))
                return op.SequenceInsert(op.SequenceErase(op.SequenceErase(stack)), top)

            return op.cond(actions[t] < 0, reduce, lambda: op.SequenceInsert(stack, op.SequenceAt(words, actions[t])))

        stack = repeat(actions.size_of(0), op.SequenceConstruct([x]), step)
        return [op.ConcatFromSequence(stack), op.SequenceAt(stack, 0), op.SequenceAt(words, 0)]

    lengths = np.array([1, 2, 2])
    assert_derivatives(
        build, (reals(5), lengths, np.array([0, 2, -1, 2, -1, 1])), (reals(5), lengths, np.zeros(0, int))
    )


def test_lists_built_in_nested_loops():
    def build(x, n):
        def step(i, x):
            items = repeat(i + 1, op.SequenceEmpty(x.dtype, [None]), lambda j, s: op.SequenceInsert(s, op.Sin(x[j:])))
            return op.ConcatFromSequence(items)

        return repeat(n, x, step)

    assert_derivatives(build, *((reals(3), n) for n in (3, 0)))


def test_a_trip_does_no_work_of_the_size_of_what_it_only_indexes():
    def build(xs, w, b):
        w, b = op.Reshape(w, [3, 3]), op.Reshape(b, [3])

        def step(t, h):
            return op.cond(t % 3 > 0, lambda: op.Tanh(op.Gemm(h * xs[t], w, b)), lambda: h)

        xs = op.Reshape(xs, [xs.size_of(0), 2, 3])
        return repeat(xs.size_of(0), xs[0], step)

    case = (reals(5, 2, 3), reals(3, 3), reals(3))
    assert_derivatives(build, case)
    graph = gradient_graph(build, case)
    assert not backward_bodies(graph) & {"ScatterElements", "ScatterND", "ReduceSum", "SequenceAt"}
