import os
from pathlib import Path

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import onnx
import pytest

import py2onnx

X = np.random.default_rng(0).random((3, 4), np.float32)


class Stateful(chainer.Chain):
    def __init__(self):
        super().__init__()
        self.calls = []
        with self.init_scope():
            self.lstm, self.bn, self.unused = L.LSTM(None, 5), L.BatchNormalization(axis=0), L.Linear(2, 2)

    def forward(self, x):
        self.calls.append(1)
        return self.bn(self.lstm(x)) * x[:, :1] * len(self.calls)


def stored(folder, role):
    tensors = map(onnx.load_tensor, Path(folder, "test_data_set_0").glob(f"{role}_*.pb"))
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


def test_the_model_is_initialised_and_otherwise_left_alone(cli):
    model = Stateful()
    folder = py2onnx.generate_testcase(model, [X])
    assert folder == Path("out/test_generate_testcase_Stateful")
    assert model.lstm.h is None and model.calls == [] and model.lstm.lateral.W.array.any()
    with chainer.using_config("train", False):
        np.testing.assert_array_equal(next(iter(stored(folder, "output").values())), model(X).array)
    cli("run", folder)


def test_backprop_stores_chainers_own_gradients(cli):
    model = Stateful()
    folder = py2onnx.generate_testcase(model, [X], subname="small", backprop=True)
    assert folder == Path("out/test_generate_testcase_Stateful_backprop_small")
    assert not model.bn.avg_mean.any() and np.isnan(model.unused.W.grad).all()
    model.cleargrads()
    F.sum(model(X)).backward()
    outputs = stored(folder, "output")
    np.testing.assert_array_equal(outputs["grad/lstm/upward/W"], model.lstm.upward.W.grad)
    np.testing.assert_array_equal(outputs["state/bn/avg_mean"], model.bn.avg_mean)
    assert not outputs["grad/unused/W"].any()
    cli("run", folder)


def test_a_factory_is_called_once(cli):
    built = []

    def build():
        built.append(chainer.Sequential(L.Linear(None, 2), lambda h: h * 2))
        return built[-1]

    cli("run", py2onnx.generate_testcase(build, [py2onnx.spec("float32[n,3]")], output_dir="a"))
    cli("run", py2onnx.generate_testcase(Stateful, (X,), "b", "cases"))
    assert len(built) == 1 and Path("cases/b/model.onnx").exists()


def test_writes_to_arguments_and_closures_are_undone(cli):
    total = np.zeros(4, np.float32)

    def accumulate(x):
        x += 1
        total[:] += x[0]
        return total

    x = X.copy()
    folder = py2onnx.generate_testcase(accumulate, [x])
    assert (x == X).all() and not total.any() and (stored(folder, "input")["x"] == X).all()
    cli("run", folder)


def test_sequences_optionals_and_checks_are_onnxs_own_messages(cli):
    def split(xs, n):
        assert n >= 0
        return [x[: len(x) - 1] for x in xs], (xs[0] if n else None), None

    folder = py2onnx.generate_testcase(split, [[X, X[:2]], 1]) / "test_data_set_0"

    def read(name, kind):
        return kind.FromString((folder / name).read_bytes())

    assert [len(x) for x in onnx.numpy_helper.to_list(read("input_0.pb", onnx.SequenceProto))] == [3, 2]
    assert [len(x) for x in onnx.numpy_helper.to_list(read("output_0.pb", onnx.SequenceProto))] == [2, 1]
    assert (onnx.numpy_helper.to_optional(read("output_1.pb", onnx.OptionalProto)) == X).all()
    assert onnx.numpy_helper.to_optional(read("output_2.pb", onnx.OptionalProto)) is None
    checks = read("output_3.pb", onnx.TensorProto)
    assert (checks.name, checks.dims) == ("checks", [0])
    cli("run", folder.parent)


def test_lists_of_shapes_and_of_records(cli):
    def describe(xs):
        return [x.shape for x in xs], [{"size": x.size, "first": x[0]} for x in xs], range(len(xs))

    cli("run", py2onnx.generate_testcase(describe, [[X, X[:2]]]))


def test_backprop_of_a_function_that_uses_links(cli):
    first, norm, second = L.Linear(4, 4), L.BatchNormalization(4), L.Linear(4, 4)
    gain = chainer.Parameter(np.full(4, 2, np.float32))
    cli("run", py2onnx.generate_testcase(lambda x: second(norm(first(x))) ** 2 * gain, [X], backprop=True))


def test_a_failure_while_replacing_leaves_the_old_case_whole(here, monkeypatch):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in here.rglob("*")}

    def failing_rename(source, target, rename=os.rename):
        if Path(source).parent.name == "new" and Path(source).name == "model.onnx":
            raise OSError(5, "Input/output error")
        rename(source, target)

    py2onnx.generate_testcase(lambda x: x + 1, [X], output_dir="case")
    before = contents()
    monkeypatch.setattr(os, "rename", failing_rename)
    with pytest.raises(OSError, match="Input/output error"):
        py2onnx.generate_testcase(lambda x: x + 2, [X], output_dir="case")
    assert contents() == before


def test_a_random_graph_is_warned_of(cli):
    cli("run", py2onnx.generate_testcase(chainer.Sequential(L.Linear(4, 2), F.dropout), [X], backprop=True))
    model = chainer.Sequential(L.Linear(4, 2), lambda y: F.gaussian(y, y))
    with pytest.warns(UserWarning, match="draws random numbers"):
        py2onnx.generate_testcase(model, [X], backprop=True)


def test_backprop_with_a_shared_parameter(cli):
    first, second = L.Linear(4, 4), L.Linear(4, 4)
    second.W = first.W
    cli("run", py2onnx.generate_testcase(chainer.Sequential(first, F.tanh, second), [X], backprop=True))
