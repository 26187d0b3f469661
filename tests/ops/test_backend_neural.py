"""Convolution, pooling, normalisation and recurrent operators against plain NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from ops.graphs import Compiled, Sketch, all_nodes, assert_matches, sample

from py2onnx import ops as op

FLOATS = ["float16", "float32", "float64"]


def windows(x, kernel, stride, pads, fill, dilation=1):
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pads[:2], pads[2:])], constant_values=fill)
    span = (kernel - 1) * dilation + 1
    return sliding_window_view(padded, (span, span), (2, 3))[:, :, ::stride, ::stride, ::dilation, ::dilation]


def images(dtype):
    return [(sample(dtype, *shape),) for shape in [(2, 4, 7, 6), (1, 4, 5, 9), (0, 4, 5, 5)]]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("group, dilation", [(1, 1), (2, 2)])
def test_convolution(dtype, group, dilation):
    w, b, pads = sample(dtype, 6, 4 // group, 3, 3) / 8, sample(dtype, 6), [1, 0, 2, 1]

    def reference(x):
        patches = np.split(windows(x, 3, 2, pads, 0, dilation).astype(float), group, 1)
        y = np.concatenate([np.einsum("nchwij,ocij->nohw", *pair) for pair in zip(patches, np.split(w, group))], 1)
        return (y + b[:, None, None]).astype(dtype)

    assert_matches(lambda x: op.Conv(x, w, b, [2, 2], pads, [dilation] * 2, group), reference, *images(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("group, pads", [(1, [0, 1, 0, 1]), (2, [3, 1, 2, 0])])
def test_transposed_convolution(dtype, group, pads):
    w, b = sample(dtype, 4, 3, 2, 3) / 8, sample(dtype, 3 * group)

    def reference(x):
        n, _, height, width = x.shape
        y = np.zeros((n, 3 * group, 2 * height + 1, 2 * width + 3))
        for i, j in np.ndindex(2, 3):
            pairs = zip(np.split(x.astype(float), group, 1), np.split(w[:, :, i, j], group))
            term = np.concatenate([np.einsum("nchw,co->nohw", *pair) for pair in pairs], 1)
            y[:, :, i : i + 2 * height : 2, 2 * j : 2 * j + 2 * width : 2] += term
        y = y[:, :, pads[0] : y.shape[2] - pads[2], pads[1] : y.shape[3] - pads[3]]
        return (y + b[:, None, None]).astype(dtype)

    assert_matches(lambda x: op.ConvTranspose(x, w, b, [2, 2], pads, [1, 2], group, [1, 0]), reference, *images(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kernel, stride, pads", [(3, 2, [1, 1, 2, 2]), (2, 2, [1, 1, 2, 2]), (2, 1, [0, 0, 0, 0])])
def test_pooling(dtype, kernel, stride, pads):
    window = ([kernel] * 2, [stride] * 2, pads)

    def build(x):
        pooled, indices = op.MaxPoolWithIndices(x, *window)
        picked = op.Where(pooled > -6e4, op.Gather(op.Reshape(x, [-1]), indices), -np.inf)
        zero_padded = op.MaxPool(op.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1]), [kernel] * 2, [stride] * 2)
        average = op.AveragePool(x, *window, count_include_pad=1)
        return [op.MaxPool(x, *window), picked, zero_padded, average, op.GlobalAveragePool(x), op.GlobalMaxPool(x)]

    def reference(x):
        largest = windows(x, kernel, stride, pads, -np.inf).max((4, 5))
        zero_padded = windows(x, kernel, stride, [1] * 4, 0).max((4, 5))
        average = windows(x, kernel, stride, pads, 0).mean((4, 5))
        return [largest, largest, zero_padded, average, x.mean((2, 3), keepdims=True), x.max((2, 3), keepdims=True)]

    assert_matches(build, reference, *images(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_normalisations(dtype):
    scale, shift = abs(sample(dtype, 4)), sample(dtype, 4, seed=1)

    def build(x):
        last = op.Transpose(x, [0, 2, 3, 1])
        return [
            op.BatchNormalization(x, scale, shift, shift, scale, 2.0**-10),
            op.LayerNormalization(last, scale, shift, epsilon=2.0**-10),
            op.Softmax(x, 1),
            op.LogSoftmax(x),
            op.LRN(x, 3, 0.5, 0.75, 2.0),
            op.LRN(x[:, :, 0], 4, 0.5, 0.75, 2.0),
        ]

    def lrn(x, size):
        squares = np.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2)] + [(0, 0)] * (x.ndim - 2))
        return x / (2 + 0.5 * sliding_window_view(squares, size, 1).mean(-1)) ** 0.75

    def reference(x):
        x, a, b = x.astype(float), scale.astype(float), shift.astype(float)
        last = x.transpose(0, 2, 3, 1)
        results = [
            ((last - b) / np.sqrt(a + 2.0**-10) * a + b).transpose(0, 3, 1, 2),
            (last - last.mean(-1, keepdims=True)) / np.sqrt(last.var(-1, keepdims=True) + 2.0**-10) * a + b,
            np.exp(x) / np.exp(x).sum(1, keepdims=True),
            x - np.log(np.exp(x).sum(-1, keepdims=True)),
            lrn(x, 3),
            lrn(x[:, :, 0], 4),
        ]
        return [y.astype(dtype) for y in results]

    assert_matches(build, reference, *images(dtype))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(kind, from_x, from_h, h, c):
    if kind == "RNN":
        return np.tanh(from_x + from_h), c
    if kind == "GRU":
        z, r, _ = np.split(sigmoid(from_x + from_h), 3)
        return (1 - z) * np.tanh(from_x[-len(h) :] + r * from_h[-len(h) :]) + z * h, c
    i, o, f, g = np.split(from_x + from_h, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind, gates", [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrent(kind, gates, dtype):
    w, r, b = (sample(dtype, 2, *shape) / 6 for shape in [(gates * 2, 3), (gates * 2, 2), (gates * 4,)])

    def build(x, lengths, h):
        options = {"LSTM": {"initial_c": -h}, "GRU": {"linear_before_reset": 1}, "RNN": {}}[kind]
        return getattr(op, kind)(x, w, r, b, lengths, h, direction="bidirectional", **options)

    def reference(x, lengths, h):
        y, h, c = np.zeros((len(x), *h.shape), dtype), h.copy(), -h
        for d, row in np.ndindex(h.shape[:2]):
            for t in range(lengths[row])[:: 1 - 2 * d]:
                from_x, from_h = w[d] @ x[t, row] + b[d, : gates * 2], r[d] @ h[d, row] + b[d, gates * 2 :]
                h[d, row], c[d, row] = step(kind, from_x, from_h, h[d, row], c[d, row])
                y[t, d, row] = h[d, row]
        return [y, h, c][: 3 if kind == "LSTM" else 2]

    cases = [(4, [2, 4, 0]), (3, []), (0, [0, 0]), (2, [0]), (3, [1, 2])]
    arguments = [(sample(dtype, t, len(n), 3), np.array(n, int), sample(dtype, 2, len(n), 2)) for t, n in cases]
    assert_matches(build, reference, *arguments, rtol=1e-4 if dtype == "float32" else None)


def test_float64_is_resized_exactly():
    def build(x):
        return op.Resize(x, [*x.shape[:2], x.shape[2] * 2, x.shape[3]])

    assert_matches(build, lambda x: x.repeat(2, 2), *images("float64")[:2], rtol=1e-15)


def test_float32_network_of_a_fixed_image_size_needs_no_branch():
    with Sketch() as g:
        h = op.Relu(op.Conv(g.input("f4", "n", "c", 32, 32), sample("f4", 8, 4, 3, 3)))
        h = op.GlobalAveragePool(op.MaxPool(h, [3, 3], [2, 2], [0, 0, 1, 1]))
        g.finish(op.Softmax(op.Gemm(op.Reshape(h, [h.shape[0], -1]), sample("f4", 2, 8), transB=1)))
    emitted = [node.op_type for node in all_nodes(Compiled(g.graph).model.graph)]
    pooling = ["MaxPool", "AveragePool", "HardSigmoid", "Add"]
    assert emitted == ["Conv", "Relu", *pooling, "GlobalAveragePool", "Reshape", "Gemm", "Softmax"]
