"""Run as a script, with this folder on the path: `toy` beside Chainer, in one program."""

import sys

import numpy as np
import toy

import py2onnx

py2onnx.compat.enable()
import chainer.links as L

gain, linear = toy.Gain(3), L.Linear(3, 3)


def amplify(blob, x, limit):
    h = linear(x)
    while toy.total(blob) < limit:
        blob, h = gain(blob), linear(h)
    return blob, toy.times(blob, toy.Blob(h.array)), h


def arguments(rows, limit):
    return toy.Blob(np.ones((rows, 3), np.float32)), np.random.rand(rows, 3).astype(np.float32), limit


py2onnx.compile_model(amplify, arguments(2, 10.0)).save(sys.argv[1])
program = py2onnx.load(sys.argv[1])
for args in (arguments(1, 0.0), arguments(4, 500.0)):
    got, want = program(*args), amplify(*args)
    assert [type(part) for part in got] == [toy.Blob, toy.Blob, np.ndarray]
    for ours, theirs in zip((got[0].data, got[1].data, got[2]), (want[0].data, want[1].data, want[2].array)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)

gradients = py2onnx.compile_gradient(gain, [arguments(2, 0)[0]])(arguments(5, 0)[0])[1]
np.testing.assert_allclose(gradients["factors"], [5, 5, 5])
assert "torch" not in sys.modules
