"""Every opset from 13 to 23 gives Python's results, or a refusal that names the lowest that can."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import onnx
import pytest
from oracle import assert_agrees, assert_refused, assert_same, floats, ints, operators

import py2onnx

IR_VERSIONS = {13: 7, 14: 7, 15: 8, 16: 8, 17: 8, 18: 8, 19: 9, 20: 9, 21: 10, 22: 10, 23: 11}


def mixture(x, k):
    rows = [x[:1, 0]]
    for i in range(len(x)):
        if x[i, 0] > 0:
            rows.append(x[i, : i + 1])
    counts = np.zeros(10, np.float32)
    np.add.at(counts, k, x[:, 0])
    peaks = np.zeros(10, np.float32)
    np.maximum.at(peaks, k, x[:, 0])
    small = k.astype(np.int8)
    shaped = x.T.reshape(x.shape[1], 1, len(x)), np.triu(x, 1), np.pad(x, [(0, 0), (1, 1)], "wrap")
    return rows, counts, peaks, small * small * 3, (k ^ -k[::-1]) | ~k & 7, x.max(1), x.prod(0), *shaped


@pytest.mark.parametrize("opset", IR_VERSIONS)
def test_each_opset_agrees(opset):
    inputs = [(floats(n, m), ints(n)) for n, m in [(4, 3), (30, 2), (0, 2), (1, 1)]]
    model = assert_agrees(mixture, *inputs, opset=opset, settings=(True,)).model
    assert (model.opset_import[0].version, model.ir_version) == (opset, IR_VERSIONS[opset])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", "i8", "u8"])
def test_bitwise_operators_keep_every_bit(dtype):
    def bits(a, b):
        return a & b, a | b[:1], a ^ b, ~a, a & 63, a & 0, a >> 2

    draws = [np.frombuffer(np.random.bytes(16 * n), dtype).reshape(2, -1).copy() for n in (3, 9, 0)]
    assert_agrees(bits, *map(tuple, draws), opset=13, settings=(True,))


def test_a_size_of_zero_is_no_copy():
    def shaped(x, n, m):
        return x.reshape(n, 1, m)

    good = [(floats(2, 3), 3, 2), (floats(0, 3), 5, 0), (floats(4, 0), 0, 0), (floats(2, 3), -1, 1)]
    assert_agrees(shaped, *good, failing=[(floats(2, 3), 0, 3), (floats(1, 1), 0, 1), (floats(0, 3), 0, -1)], opset=13)


@pytest.mark.parametrize("opset", [13, 16, 19])
def test_layers(opset):
    def layers(x, grid, gamma):
        sampled = F.spatial_transformer_sampler(x, grid)
        return sampled, F.average_pooling_2d(x, 2), F.layer_normalization(x[:, 0, 0], gamma, gamma)

    inputs = [(floats(n, 2, 4, w), floats(n, 2, 3, 2), floats(w)) for n, w in [(2, 4), (1, 7)]]
    assert_agrees(layers, *inputs, opset=opset, settings=(True,))


class Tagger(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.embed, self.step = L.EmbedID(10, 3), L.Linear(3, 3)

    def forward(self, words):
        h = self.embed(words[:1])
        for t in range(len(words)):
            h = F.tanh(self.step(h) + self.embed(words[t : t + 1]))
        return F.max(h)


def test_gradients_at_the_oldest_opset():
    model, example = Tagger(), [ints(4, dtype=np.int32)]
    old, new = (py2onnx.compile_gradient(model, example, opset=opset) for opset in (13, 21))
    onnx.checker.check_model(old.model, full_check=True)
    words = ints(40, dtype=np.int32)
    assert_same(old(words), new(words))


def first_positive(x):
    for value in x:  # here
        if value > 0:
            return value
    return None


def test_a_refusal_names_the_lowest_opset_that_can():
    error = assert_refused(first_positive, [floats(3)], "may be None has no form in opset 15", opset=15)
    assert "opset 16" in str(error)
    assert_agrees(first_positive, (floats(9),), (-np.ones(2, np.float32),), opset=16)


@pytest.mark.parametrize(("opset", "error"), [(12, ValueError), (24, ValueError), ("17", TypeError), (None, TypeError)])
def test_other_opsets_are_errors(opset, error):
    with pytest.raises(error, match="from 13 to 23"):
        py2onnx.compile_model(first_positive, [floats(3)], opset=opset)


def test_a_test_case_takes_an_opset(tmp_path):
    folder = py2onnx.generate_testcase(Tagger(), [ints(4, dtype=np.int32)], None, tmp_path / "case", True, opset=14)
    assert onnx.load(folder / "model.onnx").opset_import[0].version == 14


def test_a_promoted_weight_is_stored_once_as_float32():
    table, precise = floats(50, 40), floats(40, 40, dtype=np.float64)

    def tied(words):
        return (table[words] / np.sqrt(2.0)) @ precise @ table.T

    program = assert_agrees(tied, (ints(3),), (ints(5),), rtol=1e-12, atol=1e-12)
    assert program.model.ByteSize() < 1.2 * (table.nbytes + precise.nbytes)
    assert operators(program)["Transpose"] == 1
