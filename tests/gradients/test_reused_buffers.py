"""Chainer's backward pass reads arrays as they are at the end. A graph agrees with that, or says that it cannot."""

import inspect

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from gradients.reference import assert_gradients, chain

import py2onnx

RANDOM = np.random.default_rng(0)


def steps(count):
    return RANDOM.normal(size=(count, 2, 3)).astype(np.float32)


def model(forward):
    return chain(forward, l=L.Linear(3, 3), e=L.EmbedID(3, 3))


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if line.endswith("# here\n"))


class Scale(chainer.FunctionNode):
    def __init__(self, owner):
        self.owner = owner

    def forward(self, inputs):
        return (inputs[0] * self.owner.factor,)

    def backward(self, indexes, gradients):
        return (gradients[0] * self.owner.factor,)


def input_buffer(self, xs):
    buffer, total = np.zeros((2, 3), np.float32), 0
    for x in xs:
        buffer[:] = x  # here
        total += F.sum(self.l(buffer))
    return total


def mask_in_a_variable(self, xs):
    mask = np.ones((2, 3), np.float32)
    y = self.l(xs[0]) * chainer.Variable(mask)
    mask *= 2  # here
    return y


def condition(self, xs):
    h, keep = self.l(xs[0]), np.zeros((2, 3), bool)
    for x in xs:
        np.greater(x, 0, out=keep)  # here
        h = F.where(keep, h, h * 2)
    return h


def identifiers(self, xs):
    ids = np.zeros(2, np.int32)
    y = self.e(ids)
    ids += 1  # here
    return y


def constant_labels(self, xs):
    labels = np.zeros(2, np.int32)
    loss = F.softmax_cross_entropy(self.l(xs[0]), labels)
    labels[0] = 1  # here
    return loss


def list_of_indices(self, xs):
    order = [1, 0]
    y = self.l(xs[0])[order]
    order[0] = 0  # here
    return y


def swapped_buffers(self, xs):
    a, total = xs[0].copy(), 0
    for x in xs:
        a += 1  # here
        a = x.copy()
        total += F.sum(self.l(a))
    return total


def made_on_one_path(self, xs):
    if xs.sum() > 0:
        a = xs[0] * 2
        y = self.l(a)
    else:
        a, y = xs[0] * 3, self.l(xs[1])
    a[0] = 0  # here
    return y


def item_of_a_list(self, xs):
    items = [x * 2 for x in xs]
    total = sum([F.sum(self.l(x)) for x in items])
    items[0][:] = 0  # here
    return total


def attribute_of_a_backward(self, xs):
    h = self.l(xs[0])
    for x in xs:
        self.factor = x  # here
        (h,) = Scale(self).apply((h,))
    return h


def array_of_a_backward(self, xs):
    self.factor = xs[0].copy()
    (h,) = Scale(self).apply((self.l(xs[0]),))
    self.factor[0] = 0  # here
    return h


@pytest.mark.parametrize(
    "forward",
    [
        *(input_buffer, mask_in_a_variable, condition, identifiers, swapped_buffers, made_on_one_path),
        *(list_of_indices, constant_labels, item_of_a_list, attribute_of_a_backward, array_of_a_backward),
    ],
)
def test_the_write_is_refused(forward):
    with pytest.raises(py2onnx.CompileError, match=rf"buffers.py:{marked_line(forward)}: .*kept for its backward pass"):
        py2onnx.compile_gradient(model(forward), [steps(3)])


def copied(self, xs):
    buffer, total = np.zeros((2, 3), np.float32), 0
    for x in xs:
        buffer[:] = x
        total += F.sum(self.l(buffer.copy()))
    return total


def new_on_each_trip(self, xs):
    previous, total = xs[0], 0
    for x in xs:
        buffer = np.zeros((2, 3), np.float32)
        total += F.sum(self.l(previous))
        buffer[:] = x
        total += F.sum(self.l(buffer))
        previous = buffer
    return total


def only_added(self, xs):
    h, buffer = self.l(xs[0]), np.zeros((2, 3), np.float32)
    for x in xs:
        buffer[:] = x
        h = F.tanh(F.concat([h + buffer, buffer]))[:, :3]
    return h


def converted_mask(self, xs):
    h, mask = self.l(xs[0]), np.zeros((2, 3), bool)
    for x in xs:
        mask[:] = x > 0
        h = h + h * mask
    return h


def without_a_gradient(self, xs):
    buffer, total = np.zeros((2, 3), np.float32), 0
    for x in xs:
        buffer[:] = x
        total += F.sum(self.l(x)) * self.l(buffer).array.sum()
    return total


def decoded_tokens(self, xs):
    tokens, total = np.zeros((len(xs) + 1, 2), np.int32), 0
    for t in range(len(xs)):
        y = self.l(self.e(tokens[t]) * xs[t])
        tokens[t + 1] = y.array.argmax(axis=1)
        total += F.sum(y)
    return total


def another_attribute(self, xs):
    self.factor = xs[1]
    (h,) = Scale(self).apply((self.l(xs[0]),))
    self.last = h
    return h


@pytest.mark.parametrize(
    "forward",
    [copied, new_on_each_trip, only_added, converted_mask, without_a_gradient, decoded_tokens, another_attribute],
)
def test_a_harmless_write_agrees(forward):
    assert_gradients(model(forward), (steps(3),), (steps(5),), atol=1e-4)


def test_the_run_fails_when_a_ring_buffer_wraps():
    def forward(self, xs):
        ring, total = np.zeros((4, 2, 3), np.float32), 0
        for t in range(len(xs)):
            ring[t % 4] = xs[t]  # here
            total += F.sum(self.l(ring[t % 4]))
        return total

    program = assert_gradients(model(forward), (steps(3),), (steps(4),))
    with pytest.raises(py2onnx.RunError, match=rf"buffers.py:{marked_line(forward)}: .*kept for its backward pass"):
        program(steps(5))
