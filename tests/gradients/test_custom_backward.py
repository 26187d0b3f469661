"""A user's own function is differentiated by its `backward`, which here is never the derivative of its `forward`."""

import random

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from gradients.reference import assert_gradients, chain
from oracle import floats

import py2onnx


class Binarize(chainer.FunctionNode):
    """The straight-through estimator."""

    def forward(self, inputs):
        self.retain_inputs((0,))
        return (np.sign(inputs[0]),)

    def backward(self, indexes, grad_outputs):
        (x,) = self.get_retained_inputs()
        return (grad_outputs[0] * (abs(x.array) < 0.5).astype(x.dtype),)


class ClipGradient(chainer.Function):
    def __init__(self, limit):
        self.limit = limit

    def forward(self, inputs):
        return inputs

    def backward(self, inputs, grad_outputs):
        (g,) = grad_outputs
        norm = np.sqrt((g * g).sum())
        if norm > self.limit:
            g = g * (self.limit / norm)
        return (g,)


class Pair(chainer.FunctionNode):
    def forward_cpu(self, inputs):
        x, w, scale = inputs
        self.retain_inputs((1, 0))
        self.retain_outputs((0,))
        self.mask = x > 0
        return np.tanh(x * w), x + scale, x.argmax(axis=1)

    def backward(self, indexes, grad_outputs):
        w, x = self.get_retained_inputs()
        (y,) = self.get_retained_outputs()
        first, second, _ = grad_outputs
        gradients = []
        if 0 in indexes:
            gradients.append(Binarize().apply((first,))[0] * y + F.where(self.mask, second, second * w))
        if 1 in indexes:
            gradients.append(F.sum(first * x, axis=0).reshape(self.inputs[1].shape))
        return gradients


class RunningSum(chainer.Function):
    def forward(self, inputs):
        self.retain_inputs(())
        self.retain_outputs((0,))
        return (np.cumsum(inputs[0], axis=0),)

    def backward(self, inputs, grad_outputs):
        assert inputs[0] is None
        g = np.zeros(self.inputs[0].shape, np.float32)
        for t in range(1, len(g)):
            g[t] = 0.5 * g[t - 1] + grad_outputs[0][t] * self.output_data[0][t]
        return (g,)


def test_straight_through():
    model = chain(lambda self, x: self.b(Binarize().apply((self.a(x),))[0]), a=L.Linear(3, 4), b=L.Linear(4, 2))
    assert_gradients(model, (floats(5, 3),), (floats(1, 3),))


def test_a_backward_that_is_not_linear_inside_a_loop():
    def forward(self, h, n):
        for t in range(n):
            h = F.tanh(self.step(h)) * 3
            if t % 2:
                h = ClipGradient(1.5)(h)
        return h

    assert_gradients(chain(forward, step=L.Linear(3, 3)), *((floats(b, 3), n) for b, n in [(2, 5), (1, 1), (4, 8)]))


def test_several_inputs_and_outputs():
    def forward(self, x):
        a, b, best = Pair().apply((self.first(x), self.w, np.ones(3, np.float32)))
        return a * b, best

    assert_gradients(chain(forward, first=L.Linear(2, 3), w=floats(3)), (floats(4, 2),), (floats(1, 2),))


def test_a_backward_with_a_loop_of_its_own():
    model = chain(lambda self, x: F.sin(RunningSum()(self.first(x))), first=L.Linear(2, 3))
    assert_gradients(model, (floats(4, 2),), (floats(1, 2),), (floats(7, 2),))


def test_without_a_backward_there_is_no_gradient():
    class Square(chainer.FunctionNode):
        def forward(self, inputs):
            return (inputs[0] ** 2,)

    assert_gradients(lambda x: Square().apply((x,))[0] * x, (floats(3),), names=["x"])


def test_a_backward_that_cannot_be_compiled_is_refused_only_if_it_is_needed():
    class Noisy(chainer.Function):
        def forward(self, inputs):
            return (inputs[0] * 2,)

        def backward(self, inputs, grad_outputs):
            return (grad_outputs[0] * hash(random.Random()),)

    model = chain(lambda self, x: self.a(Noisy()(F.tanh(x))), a=L.Linear(3, 2))
    assert_gradients(model, (floats(2, 3),))
    with pytest.raises(py2onnx.CompileError, match="Noisy.backward") as caught:
        py2onnx.compile_gradient(model, (floats(2, 3),), wrt=["x"])
    assert caught.value.lineno == Noisy.backward.__code__.co_firstlineno + 1
