import collections
import copy
import json
import logging
import os
import pickle
import re
import shutil
import subprocess
import sys
import types

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import onnx
import onnxruntime
import pytest

import py2onnx
from py2onnx.program.storage import models

Pair = collections.namedtuple("Pair", "low high")


def floats(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def report(batch, n, mode):
    x = batch["x"]
    rows = [(t, x[t] * 2) for t in range(n)]
    return {"rows": rows, "pair": Pair(x.min(), n / 2), "sizes": [v.shape for v in batch["xs"]], 1: (mode, None)}


def arguments(rows=3, n=2):
    return {"x": floats(rows, 2), "xs": [floats(size) for size in range(1, rows)]}, n, "fast"


@pytest.fixture(scope="module")
def program():
    return py2onnx.compile_model(report, arguments())


def assert_identical(got, want):
    assert type(got).__name__ == type(want).__name__
    if isinstance(want, dict):
        assert_identical(list(got.items()), list(want.items()))
    elif isinstance(want, (list, tuple)):
        assert len(got) == len(want) and getattr(got, "_fields", 0) == getattr(want, "_fields", 0)
        for pair in zip(got, want):
            assert_identical(*pair)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def test_calls_return_pythons_structure_and_types_also_after_saving(program, here):
    program.save("report.onnx")
    for each in (program, py2onnx.load("report.onnx"), pickle.loads(pickle.dumps(program))):
        for args in (arguments(), arguments(5, 4), arguments(1, 0)):
            assert_identical(each(*args), report(*args))


def test_inputs_outputs_and_feeds_fit_a_stock_session(program):
    session = onnxruntime.InferenceSession(program.model.SerializeToString())
    assert [(port.name, port.dtype, len(port.shape), port.sequence) for port in program.inputs] == [
        ("batch.x", "float32", 2, False),
        ("batch.xs", "float32", 1, True),
        ("n", "int64", 0, False),
    ]
    assert [port.name for port in program.outputs] == [output.name for output in session.get_outputs()]
    assert session.run(None, program.feeds(*arguments(4, 3)))[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "change, error, message",
    [
        (lambda b, n, m: (b, n), TypeError, "takes 3 arguments (batch, n, mode), but got 2"),
        (lambda b, n, m: (b, 1.5, m), TypeError, "`n` must be an int, not float"),
        (lambda b, n, m: (b, 2**64, m), ValueError, "`n` must fit in int64"),
        (lambda b, n, m: (b, n, "slow"), ValueError, "`mode` is part of the program, which was compiled for 'fast'"),
        (lambda b, n, m: ([], n, m), TypeError, "`batch` must be a dict"),
        (lambda b, n, m: ({"x": b["x"]}, n, m), ValueError, "`batch` must have the keys"),
        (lambda b, n, m: (b | {"x": np.ones((2, 2))}, n, m), TypeError, "`batch.x` must have dtype float32"),
        (lambda b, n, m: (b | {"x": floats(2)}, n, m), ValueError, "`batch.x` must have rank 2"),
        (lambda b, n, m: (b | {"xs": [floats(1), 3]}, n, m), TypeError, "`batch.xs[1]` must be a float32 array"),
    ],
)
def test_a_wrong_argument_is_named(program, change, error, message):
    with pytest.raises(error, match=re.escape(message)):
        program(*change(*arguments()))


def test_fixed_and_shared_sizes_are_checked():
    specs = map(py2onnx.spec, ["float32[n,3]", "float32[n]", "list[float32[T,2]]", "float"])
    program = py2onnx.compile_model(lambda x, y, zs, k: (x.sum(1) + y) * k + len(zs), list(specs))
    x, y = floats(5, 3), floats(5)
    np.testing.assert_allclose(program(chainer.Variable(x), y, [], 2), (x.sum(1) + y) * 2, rtol=1e-6)
    for args, message in [
        ((floats(5, 4), y, []), "`x` must have size 3 along axis 1"),
        ((x, floats(1), []), "`y` must have size 5 (`n`, as in `x`)"),
        ((x, y, [floats(1, 2), floats(1, 3)]), "`zs[1]` must have size 2"),
    ]:
        with pytest.raises(ValueError, match=re.escape(message)):
            program(*args, 2.0)


def test_constant_arguments_are_recognised_by_content(here):
    config, x = types.SimpleNamespace(gain=2.0), floats(3)
    program = py2onnx.compile_model(lambda x, f, config: f(x) * config.gain, [x, np.tanh, config])
    program.save("model.onnx")
    same = copy.deepcopy(config)
    config.gain = 3.0
    for each in (program, py2onnx.load("model.onnx")):
        np.testing.assert_allclose(each(x, np.tanh, same), np.tanh(x) * 2, rtol=1e-5)
        with pytest.raises(ValueError, match="`f` .* compiled for tanh"):
            each(x, np.sin, same)
        with pytest.raises(ValueError, match="`config`"):
            each(x, np.tanh, config)


def test_a_link_as_an_argument_is_recognised_by_its_weights(here):
    link, x = L.Linear(3, 2), floats(1, 3)
    link.log, link.itself = logging.getLogger("model"), [link]
    py2onnx.compile_model(lambda f, x: f(x), [link, x]).save("model.onnx")
    program = py2onnx.load("model.onnx")
    np.testing.assert_allclose(program(copy.deepcopy(link), x), link(x).array, rtol=1e-5)
    link.W.array += 1
    with pytest.raises(ValueError, match="`f` is part of the program"):
        program(link, x)


def test_a_failed_run_gives_the_line_and_the_message():
    def pick(x, i):
        assert i != 1, "not the second"
        return x[i]

    program, line = py2onnx.compile_model(pick, [floats(3), 0]), pick.__code__.co_firstlineno
    assert program(floats(3), 2) == floats(3)[2]
    with pytest.raises(py2onnx.RunError, match=f"test_program.py:{line + 1}: AssertionError: not the second"):
        program(floats(3), 1)
    with pytest.raises(py2onnx.RunError, match=f"test_program.py:{line + 2}: IndexError"):
        program(floats(1), 2)


class Normed(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.fc, self.bn = L.Linear(3, 2), L.BatchNormalization(2)

    def forward(self, x):
        return F.sum(self.bn(self.fc(x)) ** 3)


def test_a_gradient_program_takes_parameters_and_returns_running_averages(here):
    model = Normed()
    py2onnx.compile_gradient(model, [floats(4, 3)]).save("train.onnx")
    program = py2onnx.load("train.onnx")
    params = program.params
    for size in (5, 6):
        params["/fc/W"] += 0.5
        model.fc.W.array += 0.5
        (loss, _), state = program.run_with_state(floats(size, 3), params=params)
        params |= state
        np.testing.assert_allclose(loss, model(floats(size, 3)).array, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(params["/bn/avg_mean"], model.bn.avg_mean, rtol=1e-4)
    np.testing.assert_allclose(program.params["/fc/W"] + 1, params["/fc/W"], atol=1e-6)
    with pytest.raises(ValueError, match="did you mean '/fc/W'"):
        program(floats(4, 3), params={"fc/W": floats(2, 3)})
    with pytest.raises(ValueError, match=re.escape("`/fc/W` must have shape (2, 3)")):
        program(floats(4, 3), params={"/fc/W": floats(3, 3)})


def test_loading_needs_neither_chainer_nor_the_compiler(here):
    py2onnx.compile_model(L.Linear(3, 2, initialW=1), [floats(1, 3)]).save("model.onnx")
    code = (
        "import sys; sys.modules['chainer'] = sys.modules['py2onnx.parser'] = None; import py2onnx, numpy\n"
        "print(py2onnx.load('model.onnx')(numpy.ones((1, 3), 'f')))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[[3. 3.]]"


def test_a_failed_save_leaves_the_old_file_whole(program, here, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    (here / "model.onnx").write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space left on device: 'model.onnx'"):
        program.save("model.onnx")
    assert [(path.name, path.read_text()) for path in here.iterdir()] == [("model.onnx", "old")]


@pytest.fixture
def large(here, monkeypatch):
    """A link, and its program saved as if it were over 2 GiB."""
    monkeypatch.setattr(models, "INLINE_LIMIT", 1000)
    link = L.Linear(40, 30)
    program = py2onnx.compile_model(link, [floats(1, 40)])
    (here / "big").mkdir()
    program.save("big/model.onnx")
    return link, program


def test_large_weights_go_to_a_second_file(large, here):
    link, program = large
    x = floats(2, 40)
    assert (here / "big/model.onnx").stat().st_size < link.W.array.nbytes
    assert py2onnx.load("big/model.onnx").model == program.model
    stock = onnxruntime.InferenceSession("big/model.onnx")
    for y in (program(x), stock.run(None, {"x": x})[0]):
        np.testing.assert_allclose(y, link(x).array, atol=1e-5)
    py2onnx.compile_model(L.Linear(40, 30), [x]).save("big/model.onnx")
    assert len(list((here / "big").iterdir())) == 2


@pytest.mark.parametrize("route", ["parent", "absolute", "link"])
def test_external_data_outside_the_folder_is_not_read(large, here, route):
    (data,) = (here / "big").glob("*.data")
    outside = data.rename(here / "outside.data")
    data.symlink_to(outside)
    location = {"parent": "../outside.data", "absolute": str(outside), "link": data.name}[route]
    model = onnx.load("big/model.onnx", load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = location if entry.key == "location" else entry.value
    (here / "big/model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match="outside the model's folder"):
        py2onnx.load("big/model.onnx")


def test_damaged_foreign_and_newer_files_are_told_apart(program, here, graph):
    (here / "cut.onnx").write_bytes(program.model.SerializeToString()[:200])
    graph("foreign.onnx", "g (float[2] x) => (float[2] y) { y = Relu(x) }")
    newer = copy.deepcopy(program.model)
    onnx.helper.set_model_props(newer, {"py2onnx.layout": json.dumps({"version": 99})})
    onnx.save(newer, "newer.onnx")
    for name, message in {"cut": "truncated", "foreign": "not written by py2onnx", "newer": "upgrade py2onnx"}.items():
        with pytest.raises(ValueError, match=message):
            py2onnx.load(f"{name}.onnx")


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_notebook_gets_a_picture_or_else_the_signature(program, monkeypatch):
    assert "<svg" in program._repr_svg_()
    monkeypatch.setenv("PATH", "")
    assert program._repr_svg_() is None
    assert "batch.x: float32[" in repr(program)
