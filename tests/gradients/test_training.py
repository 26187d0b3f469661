"""Training on ONNX Runtime gives the weights that training in Chainer gives."""

import runpy
import sys
from pathlib import Path

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from oracle import assert_same, floats, ints, operators

import py2onnx

EXAMPLES = Path(__file__).parents[2] / "examples"


class Unrolled(chainer.Chain):
    """A cell run over time. Past a row's valid length its state is frozen, and its outputs do not count."""

    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        with self.init_scope():
            self.cell = (
                L.Linear(8, 4) if kind == "rnn" else {"lstm": L.StatelessLSTM, "gru": L.StatelessGRU}[kind](4, 4)
            )

    def step(self, x, states):
        if self.kind == "lstm":
            return self.cell(*states, x)
        return (self.cell(states[0], x) if self.kind == "gru" else F.tanh(self.cell(F.concat((x, states[0])))),)

    def forward(self, xs, states, lengths):
        outputs = []
        for t, x in enumerate(xs):
            alive = np.broadcast_to((t < lengths)[:, None], x.shape)
            states = tuple(F.where(alive, new, old) for new, old in zip(self.step(x, states), states))
            outputs.append(states[-1] * alive.astype(np.float32))
        return F.mean((F.stack(outputs) - xs) ** 2)


def assert_trains_alike(model, draw, rate=0.3):
    program = py2onnx.compile_gradient(model, draw())
    params = program.params
    optimizer = chainer.optimizers.SGD(rate).setup(model)
    for _ in range(20):
        args = draw()
        for path, gradient in program(*args, params=params)[1].items():
            params[path] -= rate * gradient
        optimizer.update(lambda: F.sum(model(*args)))
    assert_same(params, dict(model.namedparams()), rtol=1e-3, atol=1e-4)
    assert all(np.abs(params[path] - first).max() > 1e-4 for path, first in program.params.items())
    return program


def test_my_lstm():
    def draw():
        return ([floats(length, 5) for length in ints(np.random.randint(1, 4), low=1, high=7)],)

    program = assert_trains_alike(runpy.run_path(EXAMPLES / "my_lstm.py")["MyLSTM"](5), draw, rate=0.05)
    assert "SequenceInsert" not in operators(program)  # which would take time in the square of the steps


@pytest.mark.parametrize("kind", ["rnn", "lstm", "gru"])
def test_cells_with_valid_lengths(kind):
    def draw():
        steps, batch = np.random.randint(1, 6, 2)
        states = tuple(floats(batch, 4) for _ in range(1 + (kind == "lstm")))
        return floats(steps, batch, 4), states, ints(batch, low=1, high=steps + 1)

    assert "SequenceInsert" not in operators(assert_trains_alike(Unrolled(kind), draw))


def test_the_example(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["train_lstm.py", "--steps", "100", "-o", str(tmp_path)])
    example = runpy.run_path(EXAMPLES / "train_lstm.py", run_name="__main__")
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")

    model, batch = example["Regressor"](), example["draw_batch"](np.random.default_rng(1))
    before = model(*batch).array
    chainer.serializers.load_npz(tmp_path / "weights.npz", model)
    assert model(*batch).array < before / 3
