import math

import numpy as np
import pytest
from oracle import assert_agrees, floats, operators
from passes.inspection import in_loops

import py2onnx

COUNTS = [(5,), (0,), (-3,), (2**14,), (2**14 + 1,), (40_000,)]


def series(n):
    total, last = 0.0, -1
    for k in range(1, n):
        total += math.sin(k) / k**2
        last = k
    return total, last


def squares(n):
    total = 0
    for k in range(n):
        total += k * k
    return total


def with_state(n):
    level = 0.0
    for k in range(n):
        level = level * 0.5 + math.sin(math.cos(k * 0.1) + 1) * 2
    return level


def generated(n):
    return sum(math.sin(k) / (k + 1) for k in range(n))


def generated_integers(n):
    return sum(k * k for k in range(n))


def filtered(n):
    return sum(math.sin(k) for k in range(n) if k % 3)


@pytest.mark.parametrize("function", [series, squares, with_state, generated, generated_integers, filtered])
def test_a_long_scalar_loop_works_in_chunks(function):
    program = assert_agrees(function, *COUNTS, rtol=1e-9, settings=[True])
    assert in_loops(program)["Range"]
    loops = [node for node in program.model.graph.node if node.op_type == "Loop"]
    assert all(len(node.output) == len(node.input) - 2 for node in loops)  # nothing is stacked


def test_a_total_that_overflows_in_a_later_chunk_fails():
    for function in (squares, generated_integers):
        with pytest.raises(py2onnx.RunError, match="64 bits"):
            py2onnx.compile_model(function, (3,))(3_100_000)


def test_a_loop_over_an_array_is_done_at_once():
    def f(x, n):
        total = np.float32(0)
        for k in range(n):
            total += np.sin(x[k])
        return total

    assert not operators(assert_agrees(f, (floats(5), 4), (floats(9), 9)))["Loop"]
