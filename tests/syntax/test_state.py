"""State between calls: refused by default, carried by a stream, and not seen where there is none."""

import collections
import dataclasses
import pickle

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import onnx
import pytest
from oracle import assert_refused, assert_same, floats

import py2onnx
from py2onnx.frontend import driver

W = floats(3, 3)
total = 0.0


def stepper(step, **attributes):
    """A maker of models that call `step(self, x)`."""

    def make():
        model = type("Model", (), {"__call__": step})()
        vars(model).update(pickle.loads(pickle.dumps(attributes)))
        return model

    make.__name__ = step.__name__
    return make


def having(**attributes):
    return lambda step: stepper(step, **attributes)


@having(level=0)
def number_becomes_scalar(self, x):
    self.level = 0.5 * self.level + x.sum()
    return x - self.level


@having(sums=np.zeros(3, np.float32))
def in_place(self, x):
    self.sums[1:] += x.sum(0)[1:]
    return self.sums * 2


@having(cache=None)
def growing(self, x):
    self.cache = x if self.cache is None else np.concatenate([self.cache, x])
    return x @ self.cache.T


@having(seen=[])
def ragged_list(self, x):
    self.seen.append(x)
    return np.concatenate(self.seen)


@having(window=[])
def appended_then_cut(self, x):
    self.window.append(x.sum(0))
    self.window = self.window[-2:]
    return sum(self.window)


@having(window=collections.deque(maxlen=2))
def bounded_deque(self, x):
    self.window.append(float(x.sum()))
    return sum(self.window) / len(self.window)


@having(layers=[None, None])
def pair_for_each_layer(self, x):
    for i, past in enumerate(self.layers):
        k = x if past is None else np.concatenate([past[0], x])
        self.layers[i] = (k, k * 2)
        x = x + k.mean(0)
    return x


@having(memory={"n": 0, "gain": 2.0})
def entry_of_a_dict(self, x):
    self.memory["n"] += 1
    return x * self.memory["n"] * self.memory["gain"]


@having(memory={})
def dict_gains_a_key(self, x):
    y = x.sum(0) + self.memory.get("last", np.zeros(3, np.float32))
    self.memory["last"] = y
    return y


@having(counts={})
def keys_from_the_data(self, x):
    self.counts[len(x)] = self.counts.get(len(x), 0) + 1
    return self.counts[len(x)]


@having()
def attribute_appears(self, x):
    if not hasattr(self, "first"):
        self.first = x.sum(0)
    return x - self.first


@having(fresh=True)
def flag(self, x):
    y = x if self.fresh else -x
    self.fresh = False
    return y


@having(mode="up")
def string(self, x):
    self.mode = "down" if self.mode == "up" else "up"
    return x if self.mode == "up" else -x


@having(a=0.0, b=0.0, c=0.0)
def delay_line(self, x):
    y = self.c
    self.c, self.b, self.a = self.b, self.a, float(x.sum())
    return y


@having(a=False, b=False)
def flag_sets_a_flag(self, x):
    y = -x if self.b else x
    if self.a:
        self.b = True
    self.a = True
    return y


@having(old=np.zeros(3, np.float32), new=np.ones(3, np.float32))
def swapped_buffers(self, x):
    self.new[:] = self.old + x.sum(0)
    self.old, self.new = self.new, self.old
    return self.old - self.new


@having(peak=-1.0)
def written_under_a_condition(self, x):
    for row in x:
        if row[0] > self.peak:
            self.peak = float(row[0])
    return self.peak


@dataclasses.dataclass
class Moments:
    count: int
    total: np.ndarray


@having(moments=None)
def instance(self, x):
    if self.moments is None:
        self.moments = Moments(0, np.zeros(3, np.float32))
    self.moments.count += len(x)
    self.moments.total += x.sum(0)
    return self.moments.total / self.moments.count


def closure():
    count = 0

    def step(x):
        nonlocal count
        count += len(x)
        return x * count

    return step


def global_variable():
    global total
    total = 0.0

    def step(x):
        global total
        total += float(x.sum())
        return total

    return step


def default_argument():
    def step(x, seen=[]):  # noqa: B006
        seen.append(len(x))
        return sum(seen)

    return step


def slots_and_class_attributes():
    class Model:
        __slots__ = ("own",)
        shared = 1

        def __call__(self, x):
            self.own += 1
            Model.shared *= 2
            return x * self.own + self.shared

    model = Model()
    model.own = 5
    return model


STATEFUL = [
    *(number_becomes_scalar, in_place, growing, ragged_list, appended_then_cut, bounded_deque, pair_for_each_layer),
    *(entry_of_a_dict, dict_gains_a_key, keys_from_the_data, attribute_appears, flag, string, delay_line),
    *(flag_sets_a_flag, swapped_buffers, written_under_a_condition, instance, closure, global_variable),
    *(default_argument, slots_and_class_attributes),
]


def name(make):
    return make.__name__


def calls():
    return [floats(rows, 3) for rows in (2, 1, 4, 2, 3)]


@pytest.mark.parametrize("make", STATEFUL, ids=name)
def test_a_stream_agrees(make):
    model, xs = make(), calls()
    model(xs[1].copy()) if make in (ragged_list, pair_for_each_layer) else None  # state that has been used
    program = py2onnx.compile_model(model, xs[:1], stateful=True)
    onnx.checker.check_model(program.model, full_check=True)
    stream = program.stream()
    for index, x in enumerate(xs):
        assert_same(stream(x), model(x.copy()), f"call {index}")


@pytest.mark.parametrize("make", STATEFUL, ids=name)
def test_state_needs_a_choice(make):
    x = floats(2, 3)
    with pytest.raises(py2onnx.CompileError, match="(?s)writes state.*stateful=True.*stateful=False") as caught:
        py2onnx.compile_model(make(), [x])
    assert caught.value.filename == __file__
    program = py2onnx.compile_model(make(), [x], stateful=False)
    for x in calls()[:2]:
        assert_same(program(x), make()(x.copy()))


@having(calls=0, log=[], seen=0.0)
def unread(self, x):
    self.calls += 1
    self.seen += x.sum()
    self.log.append((self.calls, x))
    if self.calls % 100 == 0:
        print(f"{self.calls} calls")
    return x * 2


@having(h=None)
def reset_first(self, x):
    self.h = None
    for row in x:
        self.h = row if self.h is None else np.tanh(self.h + row)
    return self.h


@having(table=None, calls=0)
def lazy_table(self, x):
    self.calls += 1
    if self.table is None:
        self.table, self.rows = np.cos(np.arange(300, dtype=np.float32)).reshape(100, 3) @ W, 100
    for _ in range(len(x)):
        x = x + self.table[: len(x)] / self.rows
    return x


@having(memo={}, ready=False)
def memo_of_constants(self, x):
    if not self.ready:
        self.memo["w"], self.ready = W.T * 2, True
    return x @ self.memo["w"]


@having(scratch=np.zeros(3, np.float32))
def overwritten_buffer(self, x):
    self.scratch[:] = x[0]
    self.scratch += 1
    return x * self.scratch


@having(depth=0, stack=[])
def put_back(self, x):
    self.depth += 1
    self.stack.append(x)
    y = self.stack.pop() * self.depth
    self.depth -= 1
    return y


@having(hook=None)
def unread_function(self, x):
    self.hook = lambda: x
    return x if len(x) > 1 else self.hook()


@pytest.mark.parametrize(
    "make",
    [unread, reset_first, lazy_table, memo_of_constants, overwritten_buffer, put_back, unread_function],
    ids=name,
)
def test_what_is_no_state(make):
    model, xs = make(), calls()
    program = py2onnx.compile_model(model, xs[:1])
    assert py2onnx.compile_model(model, xs[:1], stateful=True).initial_state == {}
    for x in xs:
        assert_same(program(x), model(x))


def test_the_refusal_names_the_write_and_the_state():
    class Budget:
        calls, left = 0, 3

        def __call__(self, x):
            self.calls += 1
            assert self.left > 0, "used up"
            self.left -= 1  # here
            return x

    x = floats(2)
    assert_refused(Budget(), [x], "reads: `left`\n")
    stream = (program := py2onnx.compile_model(Budget(), [x], stateful=True)).stream()
    assert program.initial_state == {"past/left": 3}
    for _ in range(3):
        stream(x)
    with pytest.raises(py2onnx.RunError, match="used up"):
        stream(x)
    assert stream.state == {"past/left": 0}


def test_a_variable_that_is_written_in_place_names_its_state():
    @having(level=chainer.Variable(np.ones(3, np.float32)))
    def step(self, x):
        self.level.array += x
        return self.level * 2

    model, x = step(), floats(3)
    stream = py2onnx.compile_model(model, [x], stateful=True).stream()
    assert list(stream.state) == ["past/level"]
    for _ in range(2):
        assert_same(stream(x), model(x))


def test_state_that_may_be_one_array_is_not_written_as_two():
    class Shared:
        def __init__(self):
            self.a, self.b = np.zeros(2), np.zeros(2)

        def __call__(self, x):
            self.a += x  # here
            y = self.b + 0
            self.a = self.b = x * 2
            return y

    assert_refused(Shared(), [np.ones(2)], "may or may not change", stateful=True)


def test_state_without_one_type_is_refused():
    class Deepening:
        x = np.zeros(1)

        def __call__(self, x):
            self.x = self.x[None]  # here
            return self.x.sum() + x

    assert_refused(Deepening(), [1.0], "another type after each call", stateful=True)


def test_harmless_writes_cost_few_parses(monkeypatch):
    @having(last=None)
    def notes(self, x):
        self.last = x * 2
        return self.last

    parses, call = [], driver._call
    monkeypatch.setattr(driver, "_call", lambda *args: parses.append(1) or call(*args))
    for make, count in (notes, 1), (reset_first, 2), (memo_of_constants, 2):
        parses.clear()
        py2onnx.compile_model(make(), [floats(2, 3)])
        assert len(parses) == count


class Language(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.lstm, self.norm = L.LSTM(3, 2), L.BatchNormalization(2)

    def forward(self, x):
        return F.sum(self.norm(self.lstm(x)) ** 3)


def test_streams_are_independent_and_survive_saving(tmp_path):
    model, xs = Language(), [floats(rows, 3) for rows in (3, 3, 2)]
    py2onnx.compile_model(model, xs[:1], stateful=True).save(tmp_path / "model.onnx")
    program = py2onnx.load(tmp_path / "model.onnx")
    assert {"past/lstm/h", "past/lstm/c"} < program.initial_state.keys()
    assert [port.name for port in program.inputs] == ["x", *program.initial_state]
    assert list(program.feeds(xs[0])) == ["x"]
    with pytest.raises(TypeError, match=r"stream\(\)"):
        program(xs[0])
    with chainer.using_config("train", False):
        wanted = [model(x) for x in xs]
    one, other = program.stream(), program.stream()
    for _ in range(2):
        for x, want in zip(xs, wanted):
            other(x * 2)
            assert_same(one(x), want)
        one.reset()
        other.reset()


def test_a_gradient_stream_is_truncated_backpropagation():
    model, xs = Language(), [floats(4, 3) for _ in range(3)]
    with pytest.raises(py2onnx.CompileError, match="`lstm/c`"):
        py2onnx.compile_gradient(model, xs[:1])
    stream, averages = py2onnx.compile_gradient(model, xs[:1], stateful=True).stream(), {}
    for x in xs:
        (got, gradients), averages = stream.run_with_state(x, params=averages)
        model.cleargrads()
        (loss := model(x)).backward()
        loss.unchain_backward()
        assert_same(got, loss, atol=1e-3)
        assert_same(gradients["/lstm/upward/W"], model.lstm.upward.W.grad, rtol=1e-2, atol=1e-2)
        assert averages.keys() == {"/norm/avg_mean", "/norm/avg_var"}
        assert_same(averages["/norm/avg_mean"], model.norm.avg_mean)
