"""Work leaves loops: invariants, what does not need the state, and what the state does not need."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from oracle import assert_agrees, floats, ints, operators
from passes.inspection import in_loops

W = floats(3, 3)
SERIES = [(floats(t, 2, 3),) for t in (5, 1, 0)]


def test_invariant_does_not_fail_without_trips():
    def f(x, w, i, n):
        for _ in range(n):
            x = np.sin(x + (w @ w)[i])
        return x

    bad = [(floats(3), floats(3, 2), 0), (floats(3), W, 5)]
    program = assert_agrees(f, (floats(3), W, 1, 4), *[(*b, 0) for b in bad], failing=[(*b, 1) for b in bad])
    assert not in_loops(program)["MatMul"]


def test_invariant_under_a_condition_stays_there():
    def f(x, w):
        h = x[0]
        for row in x:
            if h.sum() > 100:
                h = h + (w @ w)[0]
            h = np.sin(h + row)
        return h

    assert_agrees(f, (floats(4, 3), W), (floats(4, 3), floats(2, 5)))


def test_inputs_and_outputs_are_computed_at_once():
    def f(xs):
        h, outputs, loss = np.zeros((xs.shape[1], 3), np.float32), [], np.float32(0)
        for x in xs:
            h = np.sin(h + np.exp(x @ W) * 0.5)
            y = np.sqrt(np.abs(h @ W.T))
            outputs.append(y)
            loss += y.sum()
        return outputs, loss

    assert set(in_loops(assert_agrees(f, *SERIES))) <= {"Gather", "Add", "Sin", "Identity"}


def test_inputs_of_trips_after_a_break_are_not_touched():
    def f(x, places):
        h = x[0]
        for place in places:
            h = np.sin(h + np.exp(x[place]) * 2)
            if place == 0:
                break
        return h

    assert_agrees(f, (floats(3), np.array([1, 0, 99])), failing=[(floats(3), np.array([1, 99, 0]))])


BODIES = [
    lambda x, i: np.tanh(x @ W + i) - x.mean(axis=0),
    lambda x, i: W @ x[0] + x[1] @ x.T @ x,
    lambda x, i: (x[0] @ x[1]) * (x @ x[0]),
    lambda x, i: W[:2] @ x.T,
    lambda x, i: np.concatenate([x, W, x[::-1]])[1:4].T.reshape(-1),
    lambda x, i: x[x.sum(axis=1).argmax()] + x[:, i % 3].sum() + W[:, i % 3],
    lambda x, i: x[:, np.argsort(x[0])] + np.cumsum(x, axis=1),
    lambda x, i: np.einsum("ij,jk->ki", x, W) * np.where(i > 1, 2, 3).astype(np.float32),
    lambda x, i: F.softmax(F.linear(x, W, W[0])).array,
    lambda x, i: np.broadcast_to(x[0], (4, 3)) * np.split(x, 3, axis=1)[1].max(),
    lambda x, i: F.max_pooling_2d(F.convolution_2d(x[None, None], W[None, None], pad=1), 2).array,
    lambda x, i: W,
]


@pytest.mark.parametrize("body", BODIES)
def test_independent_trips_become_whole_arrays(body):
    def f(xs):
        return np.stack([body(x, i) for i, x in enumerate(xs.reshape(-1, 2, 3))])

    program = assert_agrees(f, *SERIES[:2], failing=SERIES[2:], settings=(True,))
    assert not operators(program)["Loop"]


def test_sums_extremes_and_last_values():
    def f(x):
        total, best, running, last = 0.0, -5, [], -1.0
        for i, v in enumerate(x):
            total += float(v) ** 2
            running.append(total)
            best = max(best, i % 4)
            last = float(v) * 2
        return total, best, running, last

    assert not operators(assert_agrees(f, (floats(9),), (floats(0),), (floats(1),)))["Loop"]


def test_nest_of_independent_loops_is_tested_for_size():
    def distances(a, b):
        out = np.zeros((len(a), len(b)), np.float32)
        for i in range(len(a)):
            for j in range(len(b)):
                out[i, j] = np.sqrt(((a[i] - b[j]) ** 2).sum())
        return out

    sizes = [(4, 3, 2), (0, 3, 2), (3, 0, 1), (5, 9, 100_000)]
    program = assert_agrees(distances, *[(floats(m, d), floats(n, d)) for m, n, d in sizes], rtol=1e-3)
    assert operators(program)["Loop"] == 1, "the fallback, for sizes at which all differences at once are too many"


def test_large_state_is_not_kept_for_every_trip():
    def f(grid, n):
        energies = []
        for _ in range(n):
            grid = np.sin(grid)
            energies.append(np.sqrt((grid * grid).sum()))
        return energies

    assert in_loops(assert_agrees(f, (floats(4, 4), 3)))["ReduceSum"]


def test_random_draws_stay_in_the_loop():
    import py2onnx

    def f(x, n):
        return F.stack([F.dropout(x) for _ in range(n)])

    masks = py2onnx.compile_model(f, (floats(3), 2), train=True)(np.ones(64, np.float32), 2)
    assert not np.array_equal(*masks)


def test_check_on_every_item():
    def f(x):
        out = []
        for v in x:
            assert v < 5
            out.append(v * 2)
        return out

    program = assert_agrees(f, (ints(4, high=5),), (ints(0),), failing=[(np.array([1, 7, 2]),)])
    assert not operators(program)["Loop"]


class Normalised(chainer.Chain):
    def __init__(self, layer, reuse=False):
        super().__init__()
        self.reuse = reuse
        with self.init_scope():
            self.layer = layer
            statistics = {"initial_avg_mean": floats(4), "initial_avg_var": floats(4) + 1.5}
            self.norm = L.BatchNormalization(4, initial_gamma=floats(4), initial_beta=floats(4), **statistics)

    def forward(self, x):
        y = self.norm(self.layer(x))
        return y + self.layer(x * 2) if self.reuse else y


@pytest.mark.parametrize("layer", [L.Convolution2D, L.Deconvolution2D])
@pytest.mark.parametrize("bias", [None, 0.5])
def test_batch_norm_folds(layer, bias):
    model = Normalised(layer(6, 4, 3, groups=2, nobias=bias is None, initial_bias=bias))
    assert not operators(assert_agrees(model, (floats(2, 6, 5, 5),)))["BatchNormalization"]


def test_batch_norm_stays_where_the_kernel_is_shared():
    model = Normalised(L.Convolution2D(6, 4, 3), reuse=True)
    assert operators(assert_agrees(model, (floats(2, 6, 5, 5),)))["BatchNormalization"]
