"""Checks, branches, loops and the form of the model."""

import json

import numpy as np
import pytest
import torch
from ops.graphs import Compiled, Sketch, all_nodes, assert_matches, assert_same, compiled, sample
from oracle import assert_agrees, floats, operators
from passes.inspection import in_loops

from py2onnx import ops as op
from py2onnx.backend import to_model
from py2onnx.errors import CompileError
from py2onnx.ir import Failure, Region, SequenceType, TensorType, Value
from py2onnx.ir.printer import to_text
from py2onnx.ir.verify import InvalidGraph, verify

F32 = np.dtype("float32")


def assert_fails_with(program, arguments, message):
    table = json.loads({item.key: item.value for item in program.model.metadata_props}["py2onnx.checks"])
    for error in program.errors(*arguments):
        assert [text for site, text in table.items() if f"idx={site}" in error] == [f"model.py:14: {message}"]


def test_checks_fire_in_order_and_before_what_they_guard():
    def build(x, y, i):
        op.check(i < x.shape[0], AssertionError, "first")
        op.check(x[i] > 0, AssertionError, "second")
        op.check(op.equal(x.shape[0], y.shape[0]), ValueError, "third")
        return op.Relu(x + y)

    ones = np.ones(3, F32)
    program = compiled(build, ones, ones, 0)
    program.assert_gives((ones, ones, 1), ones * 2)
    assert [output.name for output in program.model.graph.output] == ["y0", "checks"]
    assert_fails_with(program, (-ones, ones[:2], 5), "AssertionError: first")
    assert_fails_with(program, (-ones, ones[:2], 1), "AssertionError: second")
    assert_fails_with(program, (ones, ones[:2], 1), "ValueError: third")
    assert all("model.py:14: ValueError: third" in error for error in program.errors(ones, ones[:2], 1))


def test_check_comes_before_a_loop_that_would_not_end():
    def build(n):
        op.check(n > 0, AssertionError, "positive")
        [last], _ = op.loop(None, op.not_equal(n, 1), [n], lambda _, k: (op.not_equal(k // 2, 1), [k // 2], []))
        op.check(last > 0, AssertionError, "later")
        return last

    program = compiled(build, 5)
    program.assert_gives((9,), 1)
    assert_fails_with(program, (0,), "AssertionError: positive")


def test_checks_in_a_branch_in_a_loop_without_outputs():
    def build(x):
        def body(i):
            op.cond(x[i] < 0, lambda: op.fail(ValueError, "negative"), lambda: None)
            return None, [], []

        op.loop(x.shape[0], None, [], body)
        return x

    program = compiled(build, np.ones(2))
    program.assert_gives((np.ones(3),), np.ones(3))
    program.assert_gives((np.ones(0),), np.ones(0))
    assert_fails_with(program, (np.array([1.0, -1.0]),), "ValueError: negative")


def test_branch_that_always_fails_loads_and_fails_only_when_taken():
    program = compiled(lambda x, c: op.cond(c, lambda: op.tensor(np.ones(2))[5], lambda: x), 1.0, True)
    program.assert_gives((2.0, False), 2.0)
    assert_fails_with(program, (2.0, True), "IndexError: index 5 is out of bounds for axis 0 with size 2")


def test_constant_node_that_fails_in_a_branch():
    def build(x, c):
        return op.cond(c, lambda: op.Gather(np.ones((2, 1)), np.array([5]))[0, 0], lambda: x)

    program = compiled(build, 1.0, True)
    program.assert_gives((2.0, False), 2.0)
    program.errors(2.0, True)


@pytest.mark.parametrize("use", [lambda row: 0, lambda row: op.Shape(op.Concat([row, row])), lambda row: row])
def test_index_out_of_range_fails_whatever_reads_it(use):
    with Sketch() as g:
        g.finish(use(g.input(F32, "n", "m")[g.input("int64")]))
    program = Compiled(g.graph)
    program.runs(np.ones((2, 3), F32), 1)
    assert all("model.py:14: IndexError" in error for error in program.errors(np.ones((2, 3), F32), 2))


def test_unread_sequence_access_fails():
    def build(x, i):
        op.SequenceErase(op.SplitToSequence(x), i, Failure(IndexError, "pop"))
        return x

    program = compiled(build, np.ones(2), 0)
    program.assert_gives((np.ones(2), 1), np.ones(2))
    program.errors(np.ones(2), 2)


def test_scan_output_keeps_its_row_shape_after_no_trips():
    def build(x, n):
        return op.loop(n, None, [], lambda i: (None, [], [op.Concat([x, x])[1:] * op.Cast(i, F32), i]))[1]

    def reference(x, n):
        return np.arange(n, dtype=F32)[:, None, None] * np.concatenate([x, x])[1:], np.arange(n)

    assert_matches(build, reference, (sample(F32, 2, 3), 2), (sample(F32, 4, 1), 0), (sample(F32, 0, 2), -1))


def test_carried_value_may_grow_and_pass_through():
    def build(x, n):
        return op.loop(n, None, [x, x, x], lambda i, a, b, c: (None, [op.Concat([a, x]), c, c], []))[0]

    assert_matches(build, lambda x, n: (np.tile(x, n + 1), x, x), (sample(F32, 2), 3), (sample(F32, 3), 0))


def test_branch_may_return_an_outer_value_twice():
    def build(x, c):
        return op.cond(c, lambda: [x, x], lambda: [-x, -x])

    assert_matches(build, lambda x, c: [x if c else -x] * 2, (sample(F32, 2), True), (sample(F32, 3), False))


@pytest.mark.parametrize("optional", [False, True])
def test_output_may_differ_in_rank(optional):
    with Sketch() as g:
        x, c = g.input(F32, 2, 3), g.input(bool)
        branches = [Region(g.graph.body, results=[x.value]), Region(g.graph.body)]
        with g.builder.inside(branches[1]):
            branches[1].results = [op.ReduceSum(x, keepdims=0).value]
        [y] = g.builder.emit("If", [c.value], [x.value.type], {"any_rank": True}, branches)
        g.finish(op.Optional(y) if optional else y)
    program, x = Compiled(g.graph), sample(F32, 2, 3)
    for c, expected in ((True, x), (False, x.sum())):
        for [y] in program.runs(x, c):
            assert_same(y, expected)


def test_placeholders_and_empty_optionals():
    with Sketch() as g:
        x, c = g.input(F32, "n", 100), g.input(bool)
        types = [x.value.type, SequenceType(F32, (100,))]
        real = lambda: [x, op.SplitToSequence(x, keepdims=0), op.Optional(x)]
        g.finish(op.cond(c, real, lambda: [*map(op.Placeholder, types), op.Optional(type=x.value.type)]))
    program, x = Compiled(g.graph), sample(F32, 3, 100)
    for y, rows, maybe in program.runs(x, True):
        assert_same(np.stack([y, np.stack(rows), maybe]), np.stack([x] * 3))
    assert [outputs[2] for outputs in program.runs(x, False)] == [None, None]


def nested(depth):
    def build(x, n):
        def level(k):
            return (
                op.SequenceConstruct([x]) if k == depth else op.cond(n > k, lambda: level(k + 1), lambda: level(depth))
            )

        return level(0)

    return compiled(build, np.ones(2), 1)


def test_nesting_up_to_the_limit():
    assert len(nested(31).runs(np.ones(2), 40)[0][0]) == 1
    with pytest.raises(CompileError, match="model.py:14: .* nested more than 31 deep"):
        nested(32)


def looping_graph():
    with Sketch() as g:
        x, n = g.input(F32, "batch", 100), g.input("int64", weak=True)
        weight = Value(TensorType(F32, (100, 100)), "/l/W", weight=sample(F32, 100, 100))
        op.Exp(x)
        [h], _ = op.loop(n, None, [x @ weight], lambda i, h: (None, [op.StopGradient(h @ weight)], []))
        g.finish([h, h, x])
    return g.graph


def test_form_of_the_model():
    model = Compiled(looping_graph()).model
    nodes = list(all_nodes(model.graph))
    assert {node.op_type for node in nodes} == {"MatMul", "Max", "Loop", "Identity"}
    weight, floor, _ = model.graph.initializer  # the weight once, the least trip count, and the condition
    assert (weight.name, list(floor.dims), floor.data_type) == ("/l/W", [], floor.INT64)
    assert len({node.name for node in nodes}) == len(nodes)
    assert nodes[0].doc_string == "model.py:14" and "model.py:14" in nodes[0].name
    assert [dim.dim_param or dim.dim_value for dim in model.graph.output[0].type.tensor_type.shape.dim] == [
        "batch",
        100,
    ]
    assert b"someone" not in model.SerializeToString()
    assert model.SerializeToString() == to_model(looping_graph(), {}).SerializeToString()


def test_input_with_a_default():
    with Sketch() as g:
        w = g.input(F32, 2)
        w.value.weight = np.ones(2, F32)
        g.finish(w * 2)
    program = Compiled(g.graph)
    program.assert_gives((), np.full(2, 2, F32))
    program.assert_gives((np.zeros(2, F32),), np.zeros(2, F32))


def test_work_for_one_branch_moves_into_it():
    def build(x, c):
        y = op.Exp(x)
        return op.cond(c, lambda: -y, lambda: x)

    program = assert_matches(build, lambda x, c: -np.exp(x) if c else x, (np.ones(2), True), (np.ones(3), False))
    assert [node.op_type for node in program.model.graph.node] == ["If"]


def test_verifier_and_printer():
    graph = looping_graph()
    assert "= Loop(%x1.1, _, " in to_text(graph)
    loop = graph.body.nodes[-1]
    graph.body.results[0] = loop.regions[0].results[1]
    with pytest.raises(InvalidGraph, match="not visible"):
        verify(graph)
    loop.inputs.pop()
    with pytest.raises(InvalidGraph, match="0 initial values for 1 places"):
        verify(graph)


def growing_cache(cache, new, n):
    for _ in range(n):
        cache = np.concatenate([cache * 0.5, new])
    return cache


def joined_on_each_trip(x, n):
    parts, total = [x[:0, :1]], x.sum()
    for i in range(n):
        total = total + np.concatenate([x[:i, : i + 1], x[:1, :1]]).sum()
    for i in range(-n):
        parts.append(x[:, : i + 2])
        total = total + np.concatenate(parts).sum()
    return total


def test_a_part_without_elements_must_fit_inside_a_loop():
    good = [(floats(2, 3), floats(1, 3), 2), (floats(0, 2), floats(1, 2), 3), (floats(0, 2), floats(1, 3), 0)]
    bad = [(floats(0, 2), floats(1, 3), 1), (floats(2, 3), floats(0, 2), 2), (floats(2, 3), floats(1, 0), 1)]
    program = assert_agrees(growing_cache, *good, failing=bad)
    assert sum(in_loops(program).values()) <= 3  # the test of the sizes is made once
    good, bad = [(floats(2, 1), 3), (floats(2, 1), -2), (floats(2, 3), 1)], [(floats(0, 3), 2), (floats(2, 3), -1)]
    assert_agrees(joined_on_each_trip, *good, failing=bad)


def test_a_masked_log_sum_exp_does_not_underflow():
    rows = np.float32([[-np.inf, -500, -501], [-np.inf] * 3, [np.inf, 1, 2], [np.inf, np.nan, 0], [-np.inf, 500, 1]])
    assert_agrees(lambda x: torch.from_numpy(x).logsumexp(1), (rows,), (rows[:, :0],), (rows[:0],))


def test_a_branch_that_an_older_opset_s_rule_has_settled():
    def f(x, n):
        if (0 & n) == 1:
            return x
        return x[1:] if (x.sum() > 0 if (0 & n) < 1 else x[n] > 0) else x[:1]

    program = assert_agrees(f, (np.ones(3), 1), (-np.ones(4), 9), opset=13, settings=(False,))
    assert operators(program)["If"] == 1
