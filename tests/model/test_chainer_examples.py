"""The Chainer programs in examples/, each compiled once and held against Python on other sizes."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from oracle import assert_agrees, floats, operators

pytestmark = pytest.mark.filterwarnings("error::py2onnx.CompileWarning")  # nothing is pinned


def load(name):
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py")))


def test_my_lstm():
    batches = [([floats(length, 5) for length in lengths],) for lengths in [(4, 2, 3), (1,), (9, 30, 2, 7)]]
    assert_agrees(load("my_lstm").MyLSTM(5), *batches)


def test_translator():
    module = load("translator")
    model = module.Translator()
    model.output.b.array[module.END] = 0.7  # so that sentences end, after different numbers of words
    inputs = module.example(), module.example((1,), 1), module.example((7, 7, 1, 9, 3), 20), module.example((2, 2), 0)
    program = assert_agrees(model, *inputs)
    assert operators(program)["GRU"] == 1


def test_transformer():
    module = load("transformer")
    program = assert_agrees(module.Encoder(), module.example(), module.example((1,)), module.example((4, 11, 9)))
    assert not {"Loop", "If"} & set(operators(program))


def test_beam_search():
    module = load("lstm_beam_search")
    inputs = module.example(), module.example(1, 1, 9), module.example(5, 30, 4), module.example(2, 3, 0)
    assert_agrees(module.BeamSearch(), *inputs, failing=[module.example(0)])


@pytest.mark.parametrize("train", [False, True])
def test_resnet(train):
    module = load("resnet")
    model = module.ResNet(depths=(2, 1), width=4, classes=5)
    program = assert_agrees(model, module.example(2, 32, 32), module.example(3, 21, 40), train=train, atol=1e-4)
    assert operators(program)["Conv"] == 12
    assert operators(program)["GlobalAveragePool"] == 1
