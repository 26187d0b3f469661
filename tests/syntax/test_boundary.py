import collections
import dataclasses

import numpy as np
import pytest
from oracle import assert_agrees, assert_refused, floats, ints, operators

import py2onnx

State = collections.namedtuple("State", "h c")


def names(values):
    return [value.name for value in values]


def test_containers_are_flattened_and_rebuilt():
    def f(batch, state, mode, scale):
        return {"ids": batch["ids"] + 1, "state": State(state.c, state.h * scale), "mode": mode, "nothing": None}

    def args(n):
        return {"ids": ints(n)}, State(floats(n, 2), floats(n)), "fast", n / 2

    program = assert_agrees(f, args(2), args(5))
    assert names(program.model.graph.input) == ["batch.ids", "state.h", "state.c", "scale"]


def test_lists_of_any_length():
    def f(xs, ks, ws):
        return [x * k for x, k in zip(xs, ks)], [w * 2 for w in ws], range(len(xs))

    assert_agrees(f, ([floats(2), floats(3)], [1, 2], [0.5]), ([], [], []), ([floats(1)] * 3, [4, 5, 6, 7], [1.0, 2.0]))


def test_list_of_tuples_is_one_output_for_each_field():
    program = assert_agrees(lambda x: [(i, row, "tag") for i, row in enumerate(x)], (floats(2, 3),), (floats(0, 1),))
    assert len(program.model.graph.output) == 2


def test_list_of_shapes_is_a_list_of_vectors():
    program = assert_agrees(lambda xs: [x.shape for x in xs], ([floats(2, 3)],), ([floats(1, 4), floats(5, 6)],))
    assert program([floats(1, 2)]) == [(1, 2)] and len(program.model.graph.output) == 1


def test_argument_is_returned_twice():
    assert_agrees(lambda x, n: (x, x, n, 3, np.ones(2)), (floats(2), 1), (floats(3), 5))


def test_dataclass_result_has_its_fields():
    @dataclasses.dataclass
    class Result:
        total: float
        count: int

    result = py2onnx.compile_model(lambda x: Result(x.sum(), len(x)), [floats(2)])(np.ones(3, np.float32))
    assert (result.total, result.count) == (3, 3)


def test_result_without_numbers():
    assert_agrees(lambda x: None, (floats(2),))
    assert_agrees(lambda x: ("done", []), (floats(2),))


def test_array_from_no_rows():
    def f(x):
        return np.array([row * 2 for row in x if row[0] > 0], dtype=np.float32)

    assert_agrees(f, (np.abs(floats(3, 2)),), (-np.abs(floats(2, 2)),), (floats(9, 3),))


def test_infinity_before_a_search_through_integers():
    def f(x):
        best = float("inf")
        for value in x:
            best = min(best, value)
        return best

    with pytest.warns(py2onnx.CompileWarning, match="does not fit"):
        program = assert_agrees(f, (ints(3),), (ints(8),))
    with pytest.raises(py2onnx.RunError, match="does not fit"):
        program(ints(0))


def test_result_computed_from_an_accumulator_has_its_dtype():
    def f(x):
        total, best = 0.0, -np.inf
        for value in x:
            total += value * value
            best = max(best, value)
        return np.sqrt(total) * 2, np.full(2, best)

    program = assert_agrees(f, (floats(3),), (floats(8),))
    assert program(floats(0))[0] == 0


def test_object_as_result_is_refused():
    def f(x):
        return object(), x  # here

    assert_refused(f, (floats(2),), "cannot return")


def test_weight_pins_a_dimension_silently():
    weight = floats(3, 4)
    program = assert_agrees(lambda x: x @ weight, (floats(2, 3),), (floats(5, 3),))
    assert [dim.dim_value for dim in program.model.graph.input[0].type.tensor_type.shape.dim] == [0, 3]


def test_scalar_is_pinned_where_a_constant_is_needed():
    with pytest.warns(py2onnx.CompileWarning, match="axis"):
        program = assert_agrees(lambda x, axis: x.sum(axis=axis), (floats(2, 3), 1), (floats(4, 1), 1))
    with pytest.raises(py2onnx.RunError):
        program(floats(2, 2), 0)


def test_static_shapes_leave_no_shape_arithmetic():
    def f(xs, x):
        return np.tile(x.reshape(x.shape[1], -1), (len(xs), xs[0].size)), np.concatenate(xs)

    args = ([floats(2), floats(3)], floats(2, 3))
    assert not operators(assert_agrees(f, args, static_shapes=True))["Shape"]


def test_model_must_be_an_instance():
    class Model:
        def __call__(self, x):
            return x

    with pytest.raises(TypeError, match="pass an instance"):
        py2onnx.compile_model(Model, [floats(2)])


def test_inputs_must_be_a_list():
    with pytest.raises(TypeError, match="list or tuple"):
        py2onnx.compile_model(lambda x: x, floats(2))
