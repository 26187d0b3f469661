"""Recurrence fusion: many spellings become the operator, and near misses stay loops. Python judges both."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from oracle import assert_agrees, floats, ints, operators
from passes.inspection import ordinary_operators

import py2onnx

D, H = 3, 4
_rng = np.random.default_rng(0)


def weights(*shape):
    return _rng.uniform(-1, 1, shape).astype(np.float32)


W, U, B = weights(D, 4 * H), weights(H, 4 * H), weights(4 * H)
JOINED = np.concatenate([W, U])
WZ, WR, WN, UZ, UR, UN, BN = *(weights(D, H) for _ in range(3)), *(weights(H, H) for _ in range(3)), weights(H)
SHAPES = [(5, 2), (1, 1), (9, 3), (0, 2), (4, 0)]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def zeros(xs):
    return np.zeros((xs.shape[1], H), xs.dtype)


def series(shapes=SHAPES):
    return [(floats(steps, batch, D),) for steps, batch in shapes]


def with_lengths(shapes=SHAPES):
    return [(floats(steps, batch, D), ints(batch, high=steps + 2)) for steps, batch in shapes + [(6, 8)]]


def assert_fused(operator, model, inputs, loops=0, count=1, **options):
    found = ordinary_operators(assert_agrees(model, *inputs, settings=(True,), **options))
    assert found[operator] == count, found
    assert loops is None or found["Loop"] == loops, found


def assert_not_fused(model, inputs):
    found = operators(assert_agrees(model, *inputs, settings=(True,)))
    assert not found["LSTM"] + found["GRU"] + found["RNN"]


def lstm_split(x, h, c):
    i, f, g, o = np.split(x @ W + h @ U + B, 4, axis=1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def lstm_joined(x, h, c):
    z = np.dot(np.concatenate([x, h], axis=1), JOINED) + B
    gates = sigmoid(z[:, : 3 * H])
    c = np.tanh(z[:, 3 * H :]) * gates[:, H : 2 * H] + c * gates[:, :H]
    return np.tanh(c) * gates[:, 2 * H :], c


def lstm_by_tanh(x, h, c):
    z = (B + np.hstack([h, x]) @ JOINED).reshape(len(x), 4, H)
    gate = lambda v: 0.5 * (np.tanh(0.5 * v) + 1)
    c = gate(z[:, 0] + 1.0) * c + gate(z[:, 1]) * np.tanh(z[:, 2])
    return gate(z[:, 3]) * np.tanh(c), c


def lstm_coupled(x, h, c):
    f = sigmoid(x @ WZ + h @ UZ)
    c = f * c + (1 - f) * np.tanh(x @ WN - h @ UN * 0.5 + BN)
    e = np.exp(x @ WR + h @ UR.T)
    return e / (1 + e) * np.tanh(c), c


def lstm_of_chainer(x, h, c):
    c, h = F.lstm(c, F.linear(x, W.T, B) + F.matmul(h, U))
    return h, c


def lstm_with_peepholes(x, h, c):
    i, f, g, o = np.split(x @ W + h @ U, 4, axis=1)
    c = sigmoid(f + (c * c) @ UZ) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def lstm_of_the_old_cell(x, h, c):
    i, f, g, o = np.split(x @ W + h @ U, 4, axis=1)
    return sigmoid(o) * np.tanh(c), sigmoid(f) * c + sigmoid(i) * np.tanh(g)


def lstm_that_leaks(x, h, c):
    i, f, g, o = np.split(x @ W + h @ U, 4, axis=1)
    c = 0.99 * sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def lstm_with_a_gated_sigmoid(x, h, c):
    i, f, g, o = np.split(x @ W + h @ U, 4, axis=1)
    c = sigmoid(f) * c + sigmoid(i) * sigmoid(g)
    return sigmoid(o) * np.tanh(c), c


def run_lstm(step):
    def run(xs):
        h = c = zeros(xs)
        out = np.zeros((len(xs), xs.shape[1], H), np.float32)
        for t in range(len(xs)):
            h, c = step(xs[t], h, c)
            h, c = chainer.as_array(h), chainer.as_array(c)
            out[t] = h
        return out, h, c

    return run


@pytest.mark.parametrize("step", [lstm_split, lstm_joined, lstm_by_tanh, lstm_coupled, lstm_of_chainer])
def test_lstm(step):
    assert_fused("LSTM", run_lstm(step), series(SHAPES[:4] if step is lstm_of_chainer else SHAPES))


@pytest.mark.parametrize(
    "step", [lstm_with_peepholes, lstm_of_the_old_cell, lstm_that_leaks, lstm_with_a_gated_sigmoid]
)
def test_not_quite_an_lstm(step):
    assert_not_fused(run_lstm(step), series())


def gru_reset_before(x, h):
    z, r = sigmoid(x @ WZ + h @ UZ), sigmoid(x @ WR + h @ UR)
    return (1 - z) * h + z * np.tanh(x @ WN + (r * h) @ UN + BN)


def gru_reset_after(x, h):
    z, r = sigmoid(x @ WZ + h @ UZ + BN), sigmoid(x @ WR + h @ UR)
    n = np.tanh(x @ WN - BN + r * (h @ UN + BN))
    return n + z * (h - n)


def gru_joined(x, h):
    z, r = np.split(sigmoid(np.concatenate([x, h], 1) @ JOINED[:, : 2 * H]), 2, 1)
    return z * h + (1 - z) * np.tanh(np.concatenate([x, h * r], 1) @ JOINED[:, -H:])


def gru_minimal(x, h):
    f = sigmoid(x @ WZ + h @ UZ)
    return (1 - f) * h + f * np.tanh(x @ WN + (f * h) @ UN)


def gru_with_two_update_gates(x, h):
    z, r = sigmoid(x @ WZ + h @ UZ), sigmoid(x @ WR + h @ UR)
    return z * h + (1 - r) * np.tanh(x @ WN + (r * h) @ UN)


def rnn_tanh(x, h):
    return np.tanh(x @ WN + h @ UN + BN)


def rnn_relu(x, h):
    return np.maximum(0, x @ WN + h @ UN * 0.5)


def rnn_sigmoid(x, h):
    return sigmoid(np.tanh(x) @ WN + h * BN)


def rnn_by_einsum(x, h):
    return np.tanh(np.einsum("bd,dh->bh", x, WN) + np.einsum("hk,bk->bh", UN, h))


def rnn_leaky(x, h):
    return 0.9 * h + 0.1 * np.tanh(x @ WN + h @ UN)


def rnn_across_rows(x, h):
    return np.tanh(x @ WN + h[::-1] @ UN)


def run_cell(step):
    def run(xs):
        h, seen = zeros(xs), []
        for x in xs:
            h = step(x, h)
            seen.append(h)
        return seen, h

    return run


@pytest.mark.parametrize("step", [gru_reset_before, gru_reset_after, gru_joined, gru_minimal])
def test_gru(step):
    assert_fused("GRU", run_cell(step), series())


@pytest.mark.parametrize("step", [rnn_tanh, rnn_relu, rnn_sigmoid, rnn_by_einsum])
def test_rnn(step):
    assert_fused("RNN", run_cell(step), series())


@pytest.mark.parametrize("step", [gru_with_two_update_gates, rnn_leaky, rnn_across_rows])
def test_not_quite_a_gru_or_rnn(step):
    assert_not_fused(run_cell(step), series())


def test_float64_has_no_kernel():
    assert_not_fused(run_cell(rnn_tanh), [(xs.astype(np.float64),) for (xs,) in series(SHAPES[:3])])


def test_batch_major_and_reversed():
    def run(xs):
        h = c = np.zeros((len(xs), H), np.float32)
        out = np.zeros((len(xs), xs.shape[1], H), np.float32)
        for t in reversed(range(xs.shape[1])):
            h, c = lstm_split(xs[:, t], h, c)
            out[:, t] = h
        return out, c

    assert_fused("LSTM", run, series())


def test_state_that_is_a_vector():
    def run(xs):
        h, t = np.zeros(H, np.float32), 0
        while t < len(xs):
            h = np.tanh(UN @ h + WN.T @ xs[t] + BN)
            t += 1
        return h

    assert_fused("RNN", run, [(floats(n, D),) for n in (5, 0, 1)])


def test_masks_by_multiplying_and_by_where():
    def multiplied(xs, lengths):
        h = c = zeros(xs) + 0.5
        held, zeroed = [h], [h]
        for t in range(len(xs)):
            new_h, new_c = lstm_split(xs[t], h, c)
            m = (t < lengths).astype(np.float32)[:, None]
            h, c = m * new_h + (1 - m) * h, c + m * (new_c - c)
            held.append(h)
            zeroed.append(new_h * m)
        return np.stack(held), np.stack(zeroed), c

    def selected(xs, lengths):
        h = zeros(xs) - 0.25
        for t, x in enumerate(xs):
            h = np.where((t >= lengths)[:, None], h, gru_reset_before(x, h))
        return h

    for operator, model in (("LSTM", multiplied), ("GRU", selected)):
        assert_fused(operator, model, with_lengths(), loops=None)
        assert not operators(py2onnx.compile_model(model, with_lengths()[0]))["TopK"], "the mask is a known prefix"


def test_mask_in_reversed_time():
    def run(xs, lengths):
        h, seen = zeros(xs) + 0.5, []
        for t in range(len(xs) - 1, -1, -1):
            seen.append(h)
            alive = (t < lengths).reshape(-1, 1)
            h = np.where(alive, gru_reset_after(xs[t], h), h)
            seen.append(h * alive)
        return seen, h

    assert_fused("GRU", run, with_lengths(SHAPES[:4]), loops=None)


def test_mask_with_gaps_or_fractions():
    def run(xs, mask):
        h, seen = zeros(xs), []
        for x, m in zip(xs, mask):
            h = m[:, None] * rnn_tanh(x, h) + (1 - m[:, None]) * h
            seen.append(h)
        return seen

    gaps = [(floats(t, b, D), ints(t, b, high=2, dtype=np.float32)) for t, b in SHAPES]
    odd = [(floats(4, 2, D), floats(4, 2)), (floats(4, 2, D), np.ones((3, 1), np.float32))]
    assert_fused("RNN", run, gaps + odd, loops=None)


def test_mask_that_freezes_only_one_state():
    def run(xs, lengths):
        h = c = zeros(xs)
        for t in range(len(xs)):
            new_h, c = lstm_split(xs[t], h, c)
            h = np.where((t < lengths)[:, None], new_h, h)
        return h, c

    assert_not_fused(run, with_lengths())


def test_cell_state_of_every_step_is_needed():
    def run(xs):
        h = c = total = zeros(xs)
        for x in xs:
            h, c = lstm_split(x, h, c)
            total = total + c
        return total

    assert_not_fused(run, series())


def test_weights_and_state_as_inputs():
    def run(xs, h, w, u, b):
        for x in xs:
            h = np.tanh(x @ w + h @ u + b)
        return h

    def inputs(steps, batch, rows, d, width):
        return floats(steps, batch, d), floats(rows, width), floats(d, width), floats(width, width), floats(width)

    good = [
        inputs(5, 2, 2, D, H),
        inputs(3, 6, 6, D, H),
        inputs(3, 2, 1, D, H),
        inputs(0, 2, 5, D, H),
        inputs(4, 2, 2, 2, 7),
    ]
    assert_fused("RNN", run, good, loops=1, failing=[inputs(3, 2, 3, D, H)])


def test_projected_inputs_and_a_context():
    def run(xs):
        projected, context, h = xs @ WN + BN, xs.sum(axis=0), zeros(xs)
        for t in range(len(xs)):
            h = np.tanh(projected[t] + h @ UN + context @ WZ)
        return h

    assert_fused("RNN", run, series())


def test_index_out_of_range_still_fails():
    def run(xs, n):
        h = zeros(xs)
        for t in range(n):
            h = rnn_tanh(xs[t], h)
        return h

    assert_fused("RNN", run, [(floats(4, 2, D), n) for n in (4, 2, 0, -1)], failing=[(floats(4, 2, D), 5)])


class Tagger(chainer.Chain):
    """Two layers in one loop, with state that starts as None, and a loss on every step."""

    def __init__(self, first, second):
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(10, D)
            self.first, self.second = first(D, H), second(H, H)
            self.out = L.Linear(H, 10)

    def forward(self, words):
        self.first.reset_state()
        self.second.reset_state()
        loss = 0
        for t in range(words.shape[1] - 1):
            scores = self.out(self.second(self.first(self.embed(words[:, t]))))
            loss += F.softmax_cross_entropy(scores, words[:, t + 1])
        return loss


def test_links_with_state():
    inputs = [(ints(batch, steps, dtype=np.int32),) for batch, steps in [(2, 6), (1, 2), (3, 3), (2, 1)]]
    found = ordinary_operators(assert_agrees(Tagger(L.LSTM, L.GRU), *inputs))
    assert (found["LSTM"], found["GRU"], found["Loop"]) == (1, 1, 0), found


def test_weights_are_stored_once():
    big = weights(64, 64)

    def run(xs, h):
        for x in xs:
            h = np.tanh(x + h @ big)
        return h

    program = assert_agrees(run, (floats(3, 2, 64), floats(2, 64)))
    assert operators(program)["RNN"] == 1
    assert sum(len(tensor.raw_data) for tensor in program.model.graph.initializer) < 1.5 * big.nbytes


class OverList(chainer.Chain):
    def __init__(self, link):
        super().__init__()
        with self.init_scope():
            self.cell = link(D, H)

    def forward(self, xs):
        self.cell.reset_state()
        return [self.cell(x) for x in xs]


@pytest.mark.parametrize("link, operator, ragged", [(L.LSTM, "LSTM", [3, 3, 2, 1]), (L.GRU, "GRU", [3, 3, 1, 3])])
def test_steps_given_as_a_list(link, operator, ragged):
    inputs = [([floats(rows, D) for rows in batches],) for batches in ([2] * 4, [5] * 7, [1], ragged)]
    assert_fused(operator, OverList(link), inputs, loops=None)


@pytest.mark.parametrize("link, operator", [(L.LSTM, "LSTM"), (L.GRU, "GRU")])
def test_link_with_state_over_an_array(link, operator):
    assert_fused(operator, OverList(link), series(SHAPES[:4]), loops=None)


def test_the_longest_of_some_lengths_leaves_no_case_for_an_empty_list():
    def alive(xs):
        lengths = [len(x) for x in xs]
        return np.arange(max(lengths))[None, :] < np.array(lengths)[:, None]

    assert not operators(assert_agrees(alive, ([floats(2), floats(4)],), ([floats(3)],), failing=[([],)]))["If"]
