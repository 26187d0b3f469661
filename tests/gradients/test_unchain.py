"""`unchain` and `unchain_backward` agree with Chainer, or are refused."""

import inspect

import chainer.functions as F
import chainer.links as L
import pytest
from gradients.reference import assert_gradients, chain
from oracle import assert_agrees, floats

import py2onnx


def straight(self, xs, n):
    h = F.tanh(self.a(xs[0]))
    h.unchain()
    self.a.W.unchain()
    return self.b(h) * self.a(xs[1])


def truncated(self, xs, n):
    h, loss = self.a(xs[0]), 0
    for t, x in enumerate(xs):
        h = F.tanh(self.a(x) + self.b(h))
        if t % 3 == n:
            h.unchain()
        loss += F.sum(h)
    return loss


def at_the_start_of_a_trip(self, xs, n):
    h = self.a(xs[0])
    for t, x in enumerate(xs):
        if t == n:
            h.unchain()
        h = F.tanh(self.a(x) + self.b(h))
    return h


def both_states(self, xs, n):
    c = h = self.a(xs[0])
    for t, x in enumerate(xs):
        c = c + F.tanh(self.a(x) + self.b(h))
        h = F.sin(c)
        if t == n:
            h.unchain_backward()
            c.unchain_backward()
    return h


def burn_in(self, xs, n):
    h = self.a(xs[0])
    for x in xs[:n]:
        h = F.tanh(self.a(x) + self.b(h))
    h.unchain_backward()
    for x in xs[n:]:
        h = F.tanh(self.a(x) + self.b(h))
    return h


def used_before(self, xs, n):
    h = self.a(xs[0])
    y = self.b(h)
    if n:
        h.unchain()  # here
    return y


def used_on_the_trip_before(self, xs, n):
    h, loss = self.a(xs[0]), 0
    for x in xs:
        h.unchain()  # here
        h = F.tanh(self.a(x) + self.b(h))
        loss += F.sum(h)
    return loss


def one_of_two_states(self, xs, n):
    c = h = self.a(xs[0])
    for t, x in enumerate(xs):
        c = c + F.tanh(self.a(x) + self.b(h))
        h = F.sin(c)
        if t == n:
            h.unchain_backward()
    return h


def lstm(self, xs, n):
    c = h = None
    for t, x in enumerate(xs):
        c, h = self.cell(c, h, x)
        if t == n:
            h.unchain_backward()
    return self.b(h)


def loss_from_before_the_cut(self, xs, n):
    h, loss = self.a(xs[0]), 0
    for t, x in enumerate(xs):
        h = F.tanh(self.a(x) + self.b(h))
        loss += F.sum(h)
        if t == n:
            h.unchain_backward()  # here
    return loss


def twin_of_an_ancestor(self, xs, n):
    h, twin = self.a(xs[0]), self.a(xs[0])
    self.b(h).unchain_backward()  # here
    return twin


def ancestor_outside_the_loop(self, xs, n):
    bias = h = self.a(xs[0])
    for t in range(n):
        h = F.tanh(self.b(h) + bias)
        if t == 1:
            h.unchain_backward()  # here
    return h


def ancestor_is_the_result(self, xs, n):
    h = self.a(xs[0])
    self.b(h).unchain_backward()
    return h * self.b(xs[1])


def may_be_a_parameter(self, xs, n):
    h = self.a.W if n else self.a.W * 2
    h.unchain()  # here
    return h * h


INPUTS = [(floats(5, 2, 3), 1), (floats(7, 1, 3), 2), (floats(2, 2, 3), 0)]


def model_of(forward):
    return chain(forward, a=L.Linear(3, 3), b=L.Linear(3, 3), cell=L.StatelessLSTM(3, 3))


AGREEING = [straight, truncated, at_the_start_of_a_trip, both_states, burn_in, one_of_two_states, lstm]


@pytest.mark.parametrize("forward", [*AGREEING, ancestor_is_the_result])
def test_agrees(forward):
    assert_gradients(model_of(forward), *INPUTS, settings=[True])


@pytest.mark.parametrize(
    "forward",
    [
        used_before,
        used_on_the_trip_before,
        loss_from_before_the_cut,
        twin_of_an_ancestor,
        ancestor_outside_the_loop,
        may_be_a_parameter,
    ],
)
def test_is_refused(forward):
    with pytest.raises(py2onnx.CompileError, match="unchaining") as caught:
        py2onnx.compile_gradient(model_of(forward), INPUTS[0], stateful=False)
    lines, first = inspect.getsourcelines(forward)
    assert "# here" in lines[caught.value.lineno - first]


def test_means_nothing_without_gradients():
    assert_agrees(model_of(one_of_two_states), *INPUTS, settings=[True])
