"""Each target's graph agrees with Python: on ONNX Runtime, and on the runtime that it is for."""

import importlib.util

import chainer.functions as F
import numpy as np
import onnx.reference.op_run
import pytest
import torch
from oracle import assert_agrees, assert_same, floats, ints, operators

import py2onnx
from py2onnx.program.storage.cases import DataSet
from py2onnx.program.storage.models import all_nodes
from py2onnx_tools.backends import find_backend

NAN, INF = np.nan, np.inf


def run_on(runtime, program):
    """One instance for all calls, since a runtime may return what an earlier call left."""
    if runtime == "openvino" and importlib.util.find_spec(runtime) is None:
        pytest.skip("OpenVINO is not installed")
    run, names = find_backend(runtime)(program.model), [x.name for x in program.outputs if x.name.startswith("output")]
    return lambda *args: list(run(DataSet(program.feeds(*args), dict.fromkeys(names))).values())


def check(runtime, function, *inputs, failing=(), target=None):
    program = assert_agrees(function, *inputs, failing=failing, settings=(True,), target=target or runtime)
    run = run_on(runtime, program)
    for args in inputs:
        with np.errstate(all="ignore"):
            assert_same(run(*args), [np.asarray(x) for x in function(*args)], f"on {runtime}")
    for args in failing:
        with pytest.raises(py2onnx.RunError):
            run(*args)


def scans(x, n):
    sums, blocks = np.zeros(n, np.float32), np.zeros((n, *x.shape), np.float32)
    for i in range(n):
        x = np.cos(x) + i
        sums[i], blocks[i] = x.sum(), x
    return x, sums, blocks


def growing(x, limit):
    kept = np.ones((1, 1), np.float32)
    while len(kept) < limit:
        kept = np.tile(kept * x[len(kept) % len(x)], (2, 1))
    return kept, np.zeros(0, np.float32) if limit > 3 else x


def windows(x, start, n):
    total = x[:1]
    for i in range(n):
        total = total + x[start + i : start + i + 2].sum() * total
    for i in range(n):
        total = np.sin(total) + x[start + n - i :][:1]
    return (total,)


def ragged(x, n):
    parts = [x[:, :1]]
    for i in range(n):
        parts.insert(i % 2, x[:, : i + 2] + parts[-1].sum())
        if i == 2:
            parts.pop(1)
    return np.concatenate(parts, 1), parts[n // 2], len(parts)


def ranking(x, k):
    return np.argsort(x, kind="stable"), np.sort(x)[:, :k], x.argmax(1), x.max(1), np.maximum(x, 0), x > 1, np.exp(x)


def integers(a, b):
    return a // b, a % b, a.sum(), a.max(), a @ np.ones_like(a), a >> 1, np.arange(b[0], b[-1]), 3 - b.astype("u1")


def distances(x):
    padded = np.pad(x, 1, constant_values=INF)
    return np.isinf(padded - 1e38), np.where(x > 0, -INF, x), np.arctan(x)


def halves(a, b):
    return (np.round(a / b),)


def stretched(a, b):
    return *np.broadcast_arrays(a, b), a[:0].reshape(len(a[:0]), len(b))


def zeros_and_infinities(a, b):
    return 1 / (a + 0.0), 1 / (a // b), np.fmod(a, b), np.isinf(b[0]), F.softmax(np.stack([a, b], 1)).array


def slopes(x):
    return (F.prelu(x, x[0, :, 0]).array,)


def of_nothing(x, i):
    assert i
    return np.unique(x), np.zeros(len(x), np.float32) + np.float32(i)


def long_sum(x):
    return (x.sum(),)


def around_a_branch(x, v, n):
    zeros, small = np.zeros_like(x), v.astype(np.uint8)
    return int(v.sum()) % 17, zeros, small, (n * n if n > 2 else sum(range(n))) % 13, x[::-1] * zeros + x, x + zeros


def misfits(a, b, i):
    a[0, i]  # noqa: B018
    return a + b, b[0] @ b[:, 0], np.take_along_axis(a, i + np.zeros((len(a), 1), np.int64), 1)


def checked(x, i):
    assert i != 1, "not one"
    x[-i - 1]  # noqa: B018
    return (x[i] * 2,)


PROGRAMS = {
    scans: [(floats(2, 3), 3), (floats(2, 3), 0), (floats(1, 2), 1), (floats(0, 2), 2)],
    growing: [(floats(3), 7), (floats(2), 0), (floats(2), 2)],
    windows: [(floats(9), 2, 4), (floats(5), 1, 3)],
    ragged: [(floats(2, 6), 4), (floats(3, 2), 0), (floats(1, 3), 2)],
}
CORNERS = {
    ranking: [(np.float32([[1, 3, 3, 1, 3], [NAN, INF, 0, NAN, 0], [-INF] * 5]), 2), (np.round(floats(2, 40)), 0)],
    integers: [(np.array([2**30 + 77, -(2**29) - 5, 9]), np.array([7, 3, -(2**24) - 1])), (ints(2), np.array([1, 4]))],
    halves: [(np.float32([6630, 30, 90]), np.float32([60])), (np.float32([1, INF, 0]), np.float32([0, 2, INF]))],
    stretched: [(floats(3, 1), floats(4)), (floats(2, 2), floats(1))],
    zeros_and_infinities: [(np.array([0.0, -0.0, 2, NAN]), np.array([-INF, 2, INF, 1])), (np.ones(1), np.ones(1))],
    slopes: [(floats(2, 3, 4),), (floats(1, 2, 2),)],
    of_nothing: [(ints(4), 1), (ints(0), 2)],
    long_sum: [(floats(3),), (np.full(1_000_000, 0.1, np.float32),)],
    around_a_branch: [(floats(3), ints(2), 2), (floats(40), ints(3), 5)],
    distances: [(np.array([1.0, -2.0, INF, -INF]),), (np.zeros(0),)],
}


@pytest.mark.parametrize("runtime", ["openvino", "reference"])
@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_control_flow(runtime, function):
    check(runtime, function, *PROGRAMS[function])


@pytest.mark.parametrize("function", CORNERS, ids=lambda function: function.__name__)
def test_corners_of_openvinos_kernels(function):
    check("openvino", function, *CORNERS[function])


@pytest.mark.parametrize("runtime", ["openvino", "reference"])
def test_checks_fire(runtime):
    check(runtime, checked, (floats(3), 2), (floats(3), 0), failing=[(floats(3), 1), (floats(3), 3), (floats(0), 0)])


def test_shapes_that_do_not_fit_fail_on_openvino_each_time():
    wrong = [(floats(2, 0), floats(2, 2), 0), (floats(1, 3), floats(1, 3), 0), (floats(2, 2), floats(2, 2), 2)]
    check("openvino", misfits, (floats(2, 2), floats(2, 2), 1), failing=[case for case in wrong for _ in range(2)])


def test_a_check_keeps_its_message_on_onnx_runtime():
    program = py2onnx.compile_model(checked, [floats(3), 2], target="openvino")
    for i, message in {1: "AssertionError: not one", 5: "IndexError: index is out of bounds"}.items():
        with pytest.raises(py2onnx.RunError, match=rf"^test_targets.py:\d+: {message}$"):
            program(floats(3), i)


@pytest.mark.parametrize("runtime", ["openvino", "reference"])
def test_rows_of_different_lengths(runtime):
    layer, rnn = torch.nn.GRU(2, 3, bidirectional=True).requires_grad_(False), torch.nn.utils.rnn

    def encode(x, lengths):
        y, h = layer(rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
        return rnn.pad_packed_sequence(y)[0], h

    check(runtime, encode, (torch.rand(4, 3, 2), torch.tensor([2, 4, 1])), (torch.rand(2, 1, 2), torch.tensor([2])))


def test_the_reference_evaluator_runs_the_loops_of_a_default_graph():
    check("reference", scans, (floats(2, 3), 3), (floats(1, 2), 1), target="onnxruntime")


def test_a_default_graph_stays_inside_the_specification():
    def f(x, places, values):
        x = x.copy()
        x[places] = values
        return x, np.sort(values[:, 0]), np.zeros(0, np.float32) if len(places) > 2 else x[0]

    inputs = [(floats(4, 2), np.array([1, -3, 2, 1]), floats(4, 2)), (floats(2, 3), ints(0), floats(0, 3))]
    program = assert_agrees(f, *inputs)

    class Strict(onnx.reference.op_run.OpRun):
        op_domain = ""

    class TopK(Strict):
        def _run(self, x, k, axis, **_):
            assert k[0] > 0
            return np.sort(x, axis), np.argsort(x, axis)

    class ScatterND(Strict):
        def _run(self, x, indices, updates, **_):
            assert len(np.unique(indices % len(x))) == len(indices)
            x = x.copy()
            x[indices[:, 0]] = updates
            return (x,)

    evaluator = onnx.reference.ReferenceEvaluator(program.model, new_ops=[TopK, ScatterND])
    for args in inputs:
        assert_same(evaluator.run(None, program.feeds(*args))[:3], list(f(*args)))
    nodes = list(all_nodes(program.model.graph))
    assert {a.s for n in nodes if n.op_type == "ScatterElements" for a in n.attribute if a.s} == {b"max"}
    assert operators(program)["ConstantOfShape"] == 2


def test_gradients_and_test_cases_take_a_target(tmp_path):
    def loss(x, n):
        for _ in range(n):
            x = torch.tanh(x) * x.sum()
        return x.sum()

    x = torch.rand(3)
    program = py2onnx.compile_gradient(loss, [x, 2], wrt=["x"], target="openvino")
    wanted = torch.autograd.grad(loss(x.requires_grad_(), 3), x)[0]
    assert_same(program(x.detach(), 3)[1]["x"], wanted)
    folder = py2onnx.generate_testcase(ragged, PROGRAMS[ragged][0], output_dir=tmp_path, target="openvino")
    assert not any("Sequence" in node.op_type for node in all_nodes(onnx.load(folder / "model.onnx").graph))


def test_what_openvino_cannot_run_is_refused():
    for function, example, cause in [
        (lambda xs: xs[0], [floats(2)], "the input `xs` is a list of arrays"),
        (lambda x: x if x[0] > 0 else None, floats(2), "the output `output` may be None"),
        (lambda x: x + np.random.rand(), floats(2), "a random draw"),
        (lambda x: F.convolution_1d(x, x), floats(1, 1, 3), "the sizes of a convolution's kernel"),
    ]:
        with pytest.raises(py2onnx.CompileError, match=cause):
            py2onnx.compile_model(function, [example], target="openvino")
    with pytest.raises(ValueError, match="did you mean `openvino`"):
        py2onnx.compile_model(abs, [1], target="OpenVin")


def test_windows_over_images_of_any_size_on_openvino():
    kernel = floats(2, 1, 3, 3)

    def f(x):
        return (F.max_pooling_2d(F.convolution_2d(x, kernel), 3, 2).array,)

    check("openvino", f, (floats(1, 1, 8, 8),), (floats(2, 1, 9, 12),), failing=[(floats(1, 1, 2, 8),)])


def test_empty_input_of_another_width_fails_on_openvino():
    program = py2onnx.compile_model(torch.nn.LayerNorm(4), [torch.ones(2, 4)], target="openvino")
    run = run_on("openvino", program)
    assert run(torch.ones(0, 4))[0].shape == (0, 4)
    for shape in (2, 0), (0, 3):
        with pytest.raises(py2onnx.RunError):
            run(torch.ones(shape))
