"""Keywords, output names, substitutions, and objects as results."""

import collections
import copy
import dataclasses
import pickle
import zlib

import numpy as np
import pytest

import py2onnx
from py2onnx import CompileError, compile_gradient, compile_model, generate_testcase
from py2onnx.program.storage.cases import read_set

X = np.arange(3, dtype=np.float32)


def scaled(x, /, shift=0.0, mode="sum", *, params, scale=1.0):
    y = (x + shift) * params["w"] * scale
    return (y.sum() if mode == "sum" else y.max()), y


def read_outputs(folder):
    return read_set(folder / "test_data_set_0", py2onnx.load(folder / "model.onnx").model.graph).outputs


def assert_same(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-6)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("calling") / "scaled.onnx"
    kwargs = {"scale": 2.0, "params": {"w": X}, "shift": 1.0}
    compile_model(scaled, [X], kwargs=kwargs, output_names=["total", "y"]).save(path)
    return py2onnx.load(path)


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [((), {"shift": 3.0, "scale": 0.5}), ((3.0,), {"scale": 4.0}), ((), {}), ((2.0, "sum"), {}), ((), {"mode": "sum"})],
)
def test_a_loaded_program_binds_as_the_function_does(stored, args, kwargs):
    x = np.arange(5, dtype=np.float32)
    want = scaled(x, *args, params={"w": x + 1}, **kwargs)
    assert_same(stored(x, *args, params={"w": x + 1}, **kwargs), want)
    assert_same(stored.stream()(x, *args, params={"w": x + 1}, **kwargs), want)
    assert set(stored.feeds(x, *args, params={"w": x}, **kwargs)) == {"x", "scale", "params.w", "shift"}
    assert [port.name for port in stored.outputs][:2] == ["total", "y"]


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((X, 1.0), {"shift": 1.0}, "two values for `shift`"),
        ((), {"x": X}, "only be passed by position"),
        ((X,), {"scal": 1.0}, "none is called `scal`.*scale"),
        ((X,), {"mode": "max"}, "left `mode` out"),
        ((X, 1.0, "sum", 4), {}, "takes 4 arguments"),
        ((), {}, "`x` is missing"),
    ],
)
def test_wrong_calls(stored, args, kwargs, message):
    with pytest.raises(TypeError, match=message):
        stored(*args, params={"w": X}, **kwargs)


def test_forward_gives_the_names():
    class Module:
        def __call__(self, *args, **kwargs):
            return self.forward(*args, **kwargs)

        def forward(self, x, y=None, **more):
            return x - y * more["self_weight"]

    program = compile_model(Module(), [], kwargs={"y": X, "x": X, "self_weight": 1.0})
    assert_same(program(X, X * 3, self_weight=2.0), -5 * X)


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a"], "has 1, but the result has 2"), (["a", "a"], "twice"), (["a", "x"], "an input"), (["a", "checks"], "own")],
)
def test_wrong_output_names(names, message):
    with pytest.raises(CompileError, match=message):
        compile_model(lambda x: (x + 1, x * 2), [X], output_names=names)


def test_an_output_may_be_named_like_a_weight_or_a_variable():
    weight = np.ones((3, 40), np.float32)

    def f(x):
        hidden = x @ weight
        return hidden * 2, x

    program = compile_model(f, [X], output_names=["weight", "hidden"])
    assert_same(program(X + 1), f(X + 1))


def test_gradient_and_test_case_take_the_keywords(tmp_path):
    def loss(x, *, params):
        return x[1] * params[1] + x[2] * params[2]

    program = compile_gradient(loss, [X], ["params"], kwargs={"params": X}, output_names=["loss"])
    assert_same(program(X + 1, params=X)[1]["params"], [0, 2, 3])
    case = generate_testcase(loss, [X], output_dir=tmp_path / "a", kwargs={"params": X}, output_names=["l"])
    assert read_outputs(case)["l"] == 5


def test_substitutions():
    def adler32(data):
        low, high = 1, 0
        for byte in data:
            low = (low + int(byte)) % 65521
            high = (high + low) % 65521
        return high * 65536 + low

    class Opaque:
        def root(self, x):
            return eval("x ** 0.5")

    opaque = Opaque()

    def f(data):
        return zlib.adler32(data), opaque.root(np.cumsum(data))

    table = {zlib.adler32: adler32, opaque.root: np.sqrt, np.cumsum: lambda a: np.cumsum(a[::1])}
    program = compile_model(f, [np.arange(3, dtype=np.uint8)], substitutions=table)
    data = np.arange(200, dtype=np.uint8)
    assert_same(program(data), f(data))
    with pytest.raises(CompileError, match="substitutions"):
        compile_model(f, [data])
    with pytest.raises(TypeError, match="callable"):
        compile_model(f, [data], substitutions={"zlib.adler32": adler32})


class Layer:
    def __init__(self, x):
        self.keys, self.values, self.name, self.activation = x + 1, x * 2, "layer", np.tanh


class Cache:
    def __init__(self, x):
        self.layers, self.kind = [Layer(x), Layer(-x)], Layer


class Output(dict):
    pass


@dataclasses.dataclass
class Step:
    index: int
    row: np.ndarray
    note: None = None


def objects(x):
    steps = [Step(i, x[:i]) for i in range(len(x))]
    return Output(logits=x * 3, cache=Cache(x), steps=steps, best=Step(1, x + 2) if x.sum() > 0 else None)


def test_an_ordered_dict_keeps_its_entries():
    got = compile_model(lambda x: collections.OrderedDict(b=x + 1, a=x), [X])(X)
    assert list(got) == ["b", "a"] and got.a is X and got["b"][0] == 1


def test_objects_become_records(tmp_path):
    compile_model(objects, [X]).save(tmp_path / "m.onnx")
    program, x = py2onnx.load(tmp_path / "m.onnx"), np.arange(5, dtype=np.float32)
    got = copy.deepcopy(pickle.loads(pickle.dumps(program(x))))
    assert isinstance(got, dict) and list(got) == ["logits", "cache", "steps", "best"]
    assert got.logits is got["logits"] is got[0] is got.to_tuple()[0]
    assert list(got.cache) == ["layers"] and list(got.cache.layers[1]) == ["keys", "values"]
    assert_same([got.cache.layers[1].keys, got.steps[3].row, got.best.row], [1 - x, x[:3], x + 2])
    assert (got.steps[4].index, got.steps[4].note, program(-x).best) == (4, None, None)
    assert "output.cache.layers.0.keys" in [port.name for port in program.outputs]
    case = generate_testcase(objects, [x], output_dir=tmp_path / "case")
    assert_same(read_outputs(case)["output.cache.layers.1.values"], -2 * x)


@dataclasses.dataclass(frozen=True, slots=True)
class Batch:
    rows: np.ndarray
    weight: float
    mode: str = "sum"

    def total(self):
        return self.rows.sum() * self.weight


def test_records_as_arguments():
    def f(batch, output):
        output["logits"][0] = 7
        return batch.total() + output["logits"].sum(), batch

    program = compile_model(f, [Batch(py2onnx.spec("float32[n]"), 1.0), Output(logits=X)])
    assert [port.name for port in program.inputs] == ["batch.rows", "batch.weight", "output.logits"]
    output = Output(logits=np.ones(5, np.float32))
    total, batch = program(Batch(X[1:], 2.0), output)
    assert (total, output["logits"][0], batch.weight) == (17, 7, 2)
    assert program(batch, dict(output))[0] == 17
    with pytest.raises(TypeError, match="must be a Batch"):
        program(Step(1, X), output)

    def assigns(step):
        step.index += 1

    with pytest.raises(CompileError, match="changes the argument `step`"):
        compile_model(assigns, [Step(1, X)])


class Differences:
    def __init__(self, keep):
        self.keep, self.window = keep, []

    def __call__(self, x):
        total = x[1:].sum() - sum(row.sum() for row in self.window)
        self.window = [*self.window[-1:], self.keep(x)]
        return total


@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x[1:], np.copy])
@pytest.mark.parametrize("buffers", [1, 4])
def test_a_stream_agrees_or_fails_when_a_buffer_is_reused(keep, buffers):
    model = Differences(keep)
    stream, ring = compile_model(model, [X], stateful=True).stream(), np.zeros((buffers, 3), np.float32)
    for call in range(30):
        x = ring[call % buffers]
        x[:] = X + 10 * call
        if call and buffers == 1 and keep is not np.copy:
            with pytest.raises(py2onnx.RunError, match=r"test_calling.py:\d+: this has kept the argument `x`"):
                stream(x)
            return
        assert stream(x) == model(x)
