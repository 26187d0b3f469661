"""Data sets that cover behaviour, the report of what they leave out, dropout, and other backends."""

import importlib.util
from pathlib import Path

import onnx
import pytest

from py2onnx.program.storage.cases import read_set, set_folders

STEPS = """
def f(x, n, flag, mode="fast"):
    for _ in range(n):
        x = x * 2
    if flag:
        x = -x
    if n > 20:
        x = np.sin(x)
    while x.sum() > 1e9:
        x = x / 2
    if mode == "slow":
        x = x + 1
    if n > 100:
        raise ValueError("too many")
    return np.cos(x) if n == 12 else x

small, large = (np.ones(2), 2, False), (np.full(3, 1e9), 12, False)
"""
INPUTS = ("model.py:f", "--input", "x=float32[k]", "--input", "n=3", "--input", "flag=True")


def inputs_of(case):
    graph = onnx.load(f"{case}/model.onnx").graph
    return [read_set(folder, graph).inputs for folder in set_folders(Path(case))]


def gaps(outcome):
    return [line.strip() for line in outcome.err.splitlines() if line.startswith("  model.py")]


def test_ints_and_bools_vary_and_the_rest_is_reported(cli, write):
    write(STEPS)
    missing = [
        "model.py:7: `n > 20` was never true",
        "model.py:9: the loop never ran",
        "model.py:15: `n == 12` was never true",
    ]
    assert gaps(cli("testcase", *INPUTS, "-o", "case")) == missing
    tried = [(int(given["n"]), bool(given["flag"])) for given in inputs_of("case")]
    assert tried == [(3, True), (0, True), (3, False), (1, True), (6, True)]
    cli("run", "case")
    assert gaps(cli("compile", *INPUTS, "-o", "m.onnx")) == missing
    assert "model.py:5: `flag` was never false" in gaps(cli("testcase", *INPUTS, "--sets", "2", "-o", "case"))
    assert len(inputs_of("case")) == 2


def test_the_users_values_ranges_and_examples(cli, write):
    write(STEPS)
    values = ("--values", "n=12,25", "--values", "x=1e8..2e8", "--values", "k=1..3", "--values", "flag=true,false")
    assert gaps(cli("testcase", "model.py:f", "--input", "x=float64[k]", *values, "-o", "case")) == []
    sets = inputs_of("case")
    assert {int(given["n"]) for given in sets} == {12, 25} and {len(given["x"]) for given in sets} == {1, 2, 3}
    assert all(((given["x"] >= 1e8) & (given["x"] <= 2e8)).all() for given in sets)

    done = cli("testcase", "model.py:f", "--example", "small", "--example", "large", "-o", "case")
    assert gaps(done) == ["model.py:7: `n > 20` was never true"] and inputs_of("case")[1]["n"] == 12
    for options, advice in {
        ("--values", "n=200"): "with --values n=200 failed: model.py:14: ValueError",
        ("--values", "flga=1"): "did you mean `flag`",
        ("--values", "n=0.5"): "0.5 is no int",
        ("--values", "n=a"): "n=2..6",
        ("--values", "n=5..9", "--sets", "2"): "--sets 2 is too few",
    }.items():
        assert advice in cli("testcase", *INPUTS, *options, "-o", "bad", status=2).err
    assert not Path("bad").exists()


def test_values_that_the_python_cannot_take_are_passed_over(cli, write):
    write("def f(n):\n    steps = 0\n    while n != 1:\n        n //= 2\n        steps += 1\n    return 12 // steps")
    cli("testcase", "model.py:f", "--input", "n=9", "-o", "case")
    assert [int(given["n"]) for given in inputs_of("case")] == [9, 12]


DROPOUT = {
    "chainer": """
class Net(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.rnn, self.norm = L.NStepGRU(2, 3, 3, 0.5), L.BatchNormalization(3)

    def forward(self, x):
        return F.sum(F.dropout(self.norm(self.rnn(None, [x])[1][0]), ratio=0.4) ** 2)
""",
    "torch": """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 3)

    def forward(self, x):
        return torch.nn.functional.dropout(self.linear(x), 0.4).square().sum()
""",
}


@pytest.mark.parametrize("framework", DROPOUT)
def test_a_gradient_case_with_dropout_is_reproducible(cli, write, framework):
    write(DROPOUT[framework])
    done = cli("testcase", "model.py:Net", "--input", "x=float32[n,3]", "--backprop", "-o", "case")
    assert "keeps every element" in done.err and "verified against Python" in done.out
    cli("run", "case")


BACKEND = """
from onnx.reference import ReferenceEvaluator

class prepare:
    def __init__(self, model, device):
        self.evaluator = ReferenceEvaluator(model)

    def run(self, inputs):
        return [y + ERROR for y in self.evaluator.run(None, dict(zip(self.evaluator.input_names, inputs)))]
"""


def test_other_backends(cli, write):
    write("def f(x, y):\n    return x * 2 - y")
    write(BACKEND.replace("ERROR", "0"), "right.py")
    write(BACKEND.replace("ERROR", "1"), "wrong.py")
    arguments = ("model.py:f", "--input", "x=float32[n]", "--input", "y=float32[n]")
    cli("testcase", *arguments, "-o", "case")
    for backend in ("reference", "right", "onnxruntime"):
        assert "1 passed" in cli("run", "case", "--backend", backend).out
    assert "the graph gives" in cli("run", "case", "--backend", "wrong", status=1).out
    assert "with reference" in cli("compile", *arguments, "--backend", "reference", "-o", "m.onnx").out
    assert "with --backend wrong" in cli("compile", *arguments, "--backend", "wrong", "-o", "no.onnx", status=1).err
    assert not Path("no.onnx").exists()
    assert "did you mean `openvino`" in cli("run", "case", "--backend", "openvin", status=2).err
    assert "no `prepare" in cli("run", "case", "--backend", "json", status=2).err


ROWS = """
def f(x, n):
    assert n < 50
    parts = [x]
    for i in range(n):
        parts.append(x[i:] * np.inf)
    return np.concatenate(parts), np.array([part.sum() for part in parts[1:]])
"""
ROW_INPUTS = ("model.py:f", "--input", "x=float64[k]", "--input", "n=2")


def test_the_target_and_the_backend_follow_each_other(cli, write):
    write(ROWS)
    assert "with reference" in cli("compile", *ROW_INPUTS, "--target", "reference", "-o", "a.onnx").out
    cli("compile", *ROW_INPUTS, "--backend", "reference", "-o", "b.onnx")
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()
    cli("compile", *ROW_INPUTS, "--target", "OpenVINO", "--backend", "onnxruntime", "-o", "c.onnx")
    assert "Sequence" not in cli("dump", "c.onnx").out
    assert "did you mean `openvino`" in cli("compile", *ROW_INPUTS, "--target", "openvin", "-o", "d.onnx", status=2).err


@pytest.mark.skipif(importlib.util.find_spec("openvino") is None, reason="OpenVINO is not installed")
def test_openvino(cli, write):
    write(ROWS + "\ndef fine(x):\n    return x + 1e-12 > x")
    assert "with openvino" in cli("testcase", *ROW_INPUTS, "--target", "openvino", "-o", "case").out
    assert "1 passed" in cli("run", "case", "--backend", "openvino").out
    failed = cli(
        "compile", "model.py:fine", "--input", "x=float64[n]", "--target", "openvino", "-o", "no.onnx", status=1
    )
    assert "with --backend openvino" in failed.err and "32 bits" in failed.err and not Path("no.onnx").exists()
