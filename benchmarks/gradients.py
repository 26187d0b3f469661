"""Forward plus backward: ONNX Runtime against eager Chainer, and what ten times the steps cost."""

import ctypes
import re
import sys
from pathlib import Path

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from measuring import Figure, best_times, session_options

import py2onnx

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from my_lstm import MyLSTM


class Tagger(chainer.Chain):
    """An embedding, a cell and a loss, one word at a time."""

    def __init__(self, words=5000, width=64):
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(words, width)
            self.cell = L.StatelessLSTM(width, width)
            self.output = L.Linear(width, 20)

    def forward(self, words, labels):
        c = h = None
        loss = 0
        for word, label in zip(words, labels):
            c, h = self.cell(c, h, self.embed(word))
            loss += F.softmax_cross_entropy(self.output(h), label)
        return loss


class Encoder(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.rnn = L.NStepBiLSTM(2, 64, 64, 0.0)

    def forward(self, xs):
        return self.rnn(None, None, xs)[0]


def conv_net():
    layers = [L.Convolution2D(3, 16, 3, pad=1), L.BatchNormalization(16), F.relu, lambda h: F.max_pooling_2d(h, 2)]
    layers += [L.Convolution2D(16, 32, 3, pad=1), L.BatchNormalization(32), F.relu, lambda h: F.max_pooling_2d(h, 2)]
    return chainer.Sequential(*layers, L.Linear(32 * 8 * 8, 10))


def floats(*shape):
    return np.random.uniform(-1, 1, shape).astype(np.float32)


def labels(count, *shape):
    return np.random.randint(0, count, shape).astype(np.int32)


def compiled(model, args, threads, arena=True):
    program, options = py2onnx.compile_gradient(model, args), session_options(threads)
    options.enable_cpu_mem_arena, options.log_severity_level = arena, 4
    program.open_session(options)
    return program


def eager(model, args):
    model.cleargrads()
    output = model(*args)
    output.grad = np.ones_like(output.array)
    output.backward()
    return {path: parameter.grad for path, parameter in model.namedparams()}


def peak_growth(function):
    """By how many kilobytes a call raises the resident memory, at its peak. It needs Linux and glibc."""

    def status(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = status("VmRSS")
    function()
    return status("VmHWM") - before


def speed_up(work, model, args, threads, at_least=None):
    program = compiled(model, args, threads)
    found, wanted = program(*args)[1], eager(model, args)
    error, norm = (sum(np.sum((wanted[path] - k * found[path]) ** 2) for path in wanted) ** 0.5 for k in (1, 0))
    assert error < 1e-3 * norm, f"{work}: the gradients differ from Chainer's"
    slow, fast = best_times(lambda: eager(model, args), lambda: program(*args))
    return Figure(f"Gradient of {work}", slow / fast, fast, at_least=at_least)


def growth(work, model, arguments, threads):
    short, long = arguments(200), arguments(2000)
    program = compiled(model, short, threads)
    few, many = best_times(lambda: program(*short), lambda: program(*long))
    yield Figure(f"Gradient of {work}, 2,000 steps: time", many / few, many, of="200 steps", at_most=13)
    if sys.platform == "linux":
        program = compiled(model, short, threads, arena=False)  # an arena grows in steps, and keeps what it has
        program(*short)
        few, many = peak_growth(lambda: program(*short)), peak_growth(lambda: program(*long))
        yield Figure(f"Gradient of {work}, 2,000 steps: memory", many / few, of="200 steps", at_most=13)


def figures(threads):
    def sentences(steps):
        return labels(5000, steps, 4), labels(20, steps, 4)

    yield speed_up("`MyLSTM(64)`, 1 x 200", MyLSTM(64), ([floats(200, 64)],), threads, at_least=10)
    yield speed_up("`MyLSTM(256)`, 32 x 100", MyLSTM(256), ([floats(100, 256) for _ in range(32)],), threads)
    yield speed_up("a tagger, 4 x 200", Tagger(), sentences(200), threads)
    yield speed_up("`NStepBiLSTM(2, 64, 64)`, 8 x 50", Encoder(), ([floats(50 - k, 64) for k in range(8)],), threads)
    yield speed_up("two convolutions, 32 x 3 x 32 x 32", conv_net(), (floats(32, 3, 32, 32),), threads)
    yield from growth("`MyLSTM(64)`", MyLSTM(64), lambda steps: ([floats(steps, 64)],), threads)
    yield from growth("a tagger", Tagger(), sentences, threads)
