"""Arguments that the program writes to, that overlap, or that are not in C order."""

import copy
import types

import numpy as np
import onnxruntime
import pytest
from oracle import assert_refused, assert_same, floats

import py2onnx


def array(a, n):
    for i in range(n):
        a[i % len(a)] += 1


def numbers(xs, n):
    xs.sort()
    xs.extend([0.5] * n)
    return xs.pop()


def items_in_place(xs, n):
    for x in xs:
        x *= n


def items_replaced(xs, n):
    xs[0] = xs[0] * n
    xs.append(xs[-1] + 1)


def entries(d, n):
    d["w"] -= n
    d["step"] += 1
    d["log"].append(n)
    d["new"] = d["w"] * 2


def one_of_two(pair, n):
    (pair[0] if n > 1 else pair[1])[:] = n


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (array, floats),
        (numbers, lambda n: floats(n).tolist()),
        (items_in_place, lambda n: [floats(size + 1) for size in range(n)]),
        (items_replaced, lambda n: [floats(size + 1) for size in range(n)]),
        (entries, lambda n: {"w": floats(n), "step": n, "log": [n], "name": "sgd"}),
        (one_of_two, lambda n: (floats(n), floats(2))),
    ],
)
def test_the_callers_objects_end_as_python_leaves_them(function, make, tmp_path):
    py2onnx.compile_model(function, [make(2), 2]).save(tmp_path / "model.onnx")
    program = py2onnx.load(tmp_path / "model.onnx")
    for size, n in (3, 4), (1, 0):
        ours = make(size)
        pythons = copy.deepcopy(ours)
        held = [copy.copy(value) if isinstance(value, (list, dict)) else value for value in (ours, pythons)]
        assert_same(program(ours, n), function(pythons, n))
        assert_same(ours, pythons)
        assert_same(*held)  # what the container held before the call has changed, or not, alike


def test_outputs_and_identity():
    def bump(a, b, xs):
        assert len(a) > 0
        a += 1
        xs.append(1)
        return a, b * 2, xs

    a, xs = np.zeros(4), [0]
    program = py2onnx.compile_model(bump, [a, a, xs])
    assert [port.name for port in program.outputs][3:] == ["written/a", "written/xs", "checks"]
    first, _, third = program(a[::2], np.ones(1), xs)
    assert first.base is a and third is xs
    assert a.tolist() == [1, 0, 1, 0] and xs == [0, 1]
    with pytest.raises(py2onnx.RunError, match="`xs`, which is a tuple"):
        program(a, np.ones(1), (0,))
    assert a.tolist() == [1, 0, 1, 0]


def test_a_read_only_argument_fails_only_if_it_is_written():
    program, a = py2onnx.compile_model(array, [floats(2), 1]), np.broadcast_to(np.float32(1), 3)
    program(a, 0)
    with pytest.raises(py2onnx.RunError, match=r"arguments.py:\d+: .*read-only"):
        program(a, 1)


def test_overlap_fails_only_where_it_shows():
    def before(a, b):
        a += b * 2
        return a.sum()

    def after(a, b):
        a += 1
        return b.sum()

    def same(a, b):
        return 0 if a is b else 1

    harmless, harmful, identity = (py2onnx.compile_model(f, [np.ones(2), np.ones(2)]) for f in (before, after, same))
    x = np.arange(4.0)
    assert harmless(x, x) == 18 and x.tolist() == [0, 3, 6, 9]
    assert harmful(x[::2], x[1::2]) == 12
    assert identity(x, x[:]) == 1
    for program, args in (harmful, (x, x)), (harmful, (x[1:], x[:2])), (identity, (x, x)):
        with pytest.raises(py2onnx.RunError, match=r"arguments.py:\d+: `a` and `b`"):
            program(*args)
    with pytest.raises(py2onnx.RunError, match="items of `xs`"):
        py2onnx.compile_model(items_in_place, [[x], 2])([x, x[1:]], 2)


def through_a_reshape(x):
    x.reshape(-1)[0] = 7
    return x.sum()


def through_a_product(x):
    y = x * 2
    y.ravel()[0] = 7
    return y


def through_a_copy(x):
    y = x.copy()
    y.ravel()[1] = 7
    x[0] += 1
    return y.ravel("K")


@pytest.mark.parametrize(
    ("function", "shows"),
    [
        (lambda x: x.ravel("K"), True),
        (lambda x: (x + 1).flatten("A"), True),
        (lambda x: x.flags.c_contiguous, True),
        (through_a_reshape, True),
        (through_a_product, True),
        (lambda x: np.ascontiguousarray(x).reshape(-1) * x.ravel(), False),
        (through_a_copy, False),
    ],
)
def test_another_order_fails_only_where_it_shows(function, shows):
    program, x = py2onnx.compile_model(function, [floats(2, 3)]), floats(3, 4)
    assert_same(program(x.copy()), function(x.copy()))
    ours, pythons = np.asfortranarray(x), np.asfortranarray(x)
    if shows:
        with pytest.raises(py2onnx.RunError, match=r"arguments.py:\d+: .*`x` to be in C order"):
            program(ours)
    else:
        assert_same((program(ours), ours), (function(pythons), pythons))


def test_writes_that_cannot_be_stored_are_refused():
    def note(x, record):
        record.last = x  # here
        return x

    def both(xs):
        xs[0] += 1  # here
        xs.append(xs[0] * 2)

    assert_refused(note, [floats(2), types.SimpleNamespace()], "writes to the argument `record`")
    assert_refused(both, [[floats(2)]], "both the list and")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("kind", [np.matrix, np.ma.masked_array])
def test_subclasses_of_ndarray_are_not_taken_for_arrays(kind):
    x = np.ones((2, 2))
    with pytest.raises(py2onnx.CompileError, match="not a plain NumPy array"):
        py2onnx.compile_model(lambda a: a * a, [kind(x)])
    with pytest.raises(TypeError, match="must be a plain array"):
        py2onnx.compile_model(lambda a: a * a, [x])(kind(x))
    with pytest.raises(TypeError, match="must be a plain array"):
        py2onnx.compile_model(lambda xs: xs[0], [[x]])([kind(x)])


def test_a_stock_session_checks_the_sizes_of_a_sequences_items():
    program = py2onnx.compile_model(
        lambda xs: [x.mean() * x.shape[1] for x in xs], [py2onnx.spec("list[float32[T,3]]")]
    )
    session = onnxruntime.InferenceSession(program.model.SerializeToString())
    assert session.run(None, {"xs": [np.ones((2, 3), np.float32)]})[0] == [3]
    assert not session.run(None, {"xs": []})[0].size
    with pytest.raises(Exception, match="idx="):
        session.run(None, {"xs": [floats(2, 3), floats(2, 4)]})
