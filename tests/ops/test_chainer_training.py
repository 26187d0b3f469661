"""Training mode: what is drawn at random has the right distribution, and gradients stop where Chainer's do."""

import copy

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from oracle import assert_same, floats

import py2onnx

ONES = np.ones((200, 100), np.float32)  # a mean of as many draws is within 0.05 by more than five deviations


def draws(function, *args):
    program = py2onnx.compile_model(function, [arg[:2] for arg in args], train=True)
    first, second = program(*args), program(*args)
    assert not np.array_equal(first, second)
    return first


def test_dropout_zeroes_its_share_and_scales_the_rest():
    y, mask = draws(lambda x: F.dropout(x * 2, 0.2, return_mask=True), ONES)
    assert set(np.unique(y)) == {0, 2.5}
    assert np.array_equal(y, mask * 2)
    assert (y == 0).mean() == pytest.approx(0.2, abs=0.02)


def test_two_dropouts_draw_apart():
    def f(x):
        return F.stack([F.dropout(x), F.dropout(x), *[F.dropout(x) for _ in range(len(x) // 100)]])

    masks = draws(f, ONES) > 0
    for one, other in zip(masks, masks[1:]):
        assert (one == other).mean() == pytest.approx(0.5, abs=0.03)


def test_zoneout_keeps_its_share_of_the_old_state():
    y = draws(lambda h, x: F.zoneout(h, x, 0.3), ONES, ONES * 0)
    assert y.mean() == pytest.approx(0.3, abs=0.02)


def test_gaussian_has_its_mean_and_variance():
    y = draws(F.gaussian, ONES * 3, ONES * np.log(0.25, dtype=np.float32))
    assert (y.mean(), y.std()) == pytest.approx((3, 0.5), abs=0.02)


def test_a_normal_distribution_is_sampled():
    y = draws(lambda loc: chainer.distributions.Normal(loc, loc * 0.25).sample(2), ONES * 2)
    assert y.shape == (2, *ONES.shape)
    assert (y.mean(), y.std()) == pytest.approx((2, 0.5), abs=0.02)


def test_gumbel_softmax_picks_by_probability():
    y = draws(F.gumbel_softmax, np.log(np.tile(np.float32([0.2, 0.8]), (20000, 1))))
    assert y.argmax(axis=1).mean() == pytest.approx(0.8, abs=0.02)


def test_rrelu_draws_slopes_between_its_bounds():
    y = draws(lambda x: F.rrelu(x, 0.1, 0.3), -ONES)
    assert (y.min(), y.mean(), y.max()) == pytest.approx((-0.3, -0.2, -0.1), abs=0.005)


def test_dropconnect_keeps_the_mean():
    y = draws(L.SimplifiedDropconnect(100, 50, initialW=0.01), ONES)
    assert (y.mean(), y.std()) == pytest.approx((1, 0.1), abs=0.01)


def test_an_n_step_rnn_drops_only_between_its_layers():
    link = L.NStepBiGRU(2, 3, 4, 0.5)
    xs = [floats(5, 3), floats(2, 3)]
    got, _ = py2onnx.compile_model(link, [None, xs], train=True)(None, xs)
    with chainer.using_config("train", False):
        undropped = link(None, xs)[0].array
    assert_same(got[:2], undropped[:2])
    assert not np.allclose(got[2:], undropped[2:], atol=1e-3)


class Net(chainer.Chain):
    def __init__(self, program):
        a = L.Linear(3, 3)
        super().__init__(a=a, b=L.Linear(3, 3), twin=a.copy("share"))
        self.program = program

    def forward(self, x):
        return self.program(self, x)


def through_the_array(net, x):
    h = net.a(x)
    return net.b(h * h.array + chainer.Variable(h.data))


def without_backprop(net, x):
    h = net.a(x)
    with chainer.no_backprop_mode():
        rows, turned = F.separate(h), h.T
        with chainer.force_backprop_mode():
            kept = net.b(h)
    return kept * F.stack(rows) + turned.T * h


def written_to(net, x):
    h = net.a(x) + 1
    h.array[:, 0] = 2
    return net.b(h)


def sharing_an_array(net, x):
    return net.twin(F.tanh(net.a(x)))


@pytest.mark.parametrize("program", [through_the_array, without_backprop, written_to, sharing_an_array])
def test_the_gradient_stops_where_chainers_does(program):
    net = Net(program)
    compiled = py2onnx.compile_gradient(net, [floats(2, 3)])
    for args in [(floats(2, 3),), (floats(4, 3),)]:
        eager = copy.deepcopy(net)
        eager.zerograds()
        y = eager(*args)
        y.grad = np.ones_like(y.array)
        y.backward()
        assert_same(compiled(*args), (y, {path: parameter.grad for path, parameter in eager.namedparams()}))


def test_a_write_to_what_the_backward_pass_reads_is_refused():
    def program(net, x):
        h = F.tanh(net.a(x))
        h.array[0] = 0
        return h

    with pytest.raises(py2onnx.CompileError, match="after the write"):
        py2onnx.compile_gradient(Net(program), [floats(2, 3)])
