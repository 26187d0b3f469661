"""PyTorch on the command line and in test cases. The command runs in this process, to import torch only once."""

import argparse
import copy
import os
import runpy
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import py2onnx
from py2onnx.program.storage.cases import read_set
from py2onnx_tools.main import main

SOURCE = """
import numpy as np
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.fc, self.bn, self.drop = nn.LazyLinear(width), nn.BatchNorm1d(width), nn.Dropout(0.5)
        self.out, self.tied = nn.Linear(width, width), nn.Linear(width, width)
        self.tied.weight = self.out.weight

    def forward(self, x, *, scale=1.0):
        return self.tied(self.out(self.drop(self.bn(self.fc(x))))) * scale

def attend(x):
    return (x @ x.T).softmax(-1)

def with_numpy(x):
    return np.tanh(x).astype(np.float64)

def sample():
    return {"scale": 2.0, "x": torch.rand(3, 5)}
"""
X = torch.rand(6, 5, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def command(here, capsys, monkeypatch):
    (here / "net.py").write_text(SOURCE)
    for name in ("argv", "path", "dont_write_bytecode"):
        monkeypatch.setattr(sys, name, copy.copy(getattr(sys, name)))

    def run(*options, target="Net", status=0):
        inputs = [] if "--example" in options else ["--input", "x=float32[batch,5]"]
        found = main(["compile", f"net.py:{target}", *inputs, "-o", "net.onnx", *options])
        text = "".join(capsys.readouterr())
        assert found == status, text
        return text

    return run


@pytest.fixture
def trained(command):
    net = runpy.run_path("net.py")["Net"]()
    net(X * 3)
    return net.eval()


def _checkpoint(state):
    inner = {f"module.{key}": value for key, value in state.items()}
    return {"epoch": 3, "state_dict": inner, "args": argparse.Namespace(rate=0.1), "best": np.float64(0.5)}


SAVERS = {
    "plain": torch.save,
    "old format": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    "checkpoint": lambda state, path: torch.save(_checkpoint(state), path),
    "safetensors": lambda state, path: save_file({k: v for k, v in state.items() if k != "tied.weight"}, path),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_weights_are_loaded_into_a_module_in_eval_mode(command, trained, kind):
    SAVERS[kind](trained.state_dict(), "saved")
    assert "eval" not in command("--weights", "saved", *(["--no-verify"] if kind == "plain" else []))
    torch.testing.assert_close(py2onnx.load("net.onnx")(X), trained(X))


def test_a_checkpoint_with_two_models_needs_a_choice(command, trained):
    state = trained.state_dict()
    torch.save(
        {"model": {key: value * 0 for key, value in state.items()}, "ema": _checkpoint(state)["state_dict"]}, "c"
    )
    assert "ambiguous" in command("--weights", "c", status=2)
    command("--weights", "c", "--weights-prefix", "ema")
    torch.testing.assert_close(py2onnx.load("net.onnx")(X), trained(X))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_files_that_do_not_fit(command, trained, here):
    torch.save({"state": trained.state_dict(), "extra": MakesAFolder()}, "code.pt")
    command("--weights", "code.pt", status=2)
    torch.save(nn.Linear(2, 2), "whole.pt")
    assert "state_dict()" in command("--weights", "whole.pt", status=2)
    (here / "empty.pt").touch()
    assert "damaged" in command("--weights", "empty.pt", status=2)
    torch.save({key: value for key, value in trained.state_dict().items() if key != "out.bias"}, "part.pt")
    text = command("--weights", "part.pt", target="Net(3)", status=2)
    assert "bn.weight has shape (3,) in the model, but (4,) in the file" in text
    assert "out.bias is missing" in command("--weights", "part.pt", status=2)
    assert not (here / "made").exists() and not (here / "net.onnx").exists()


def test_seed_keywords_and_output_names(command, here):
    def compiled(seed):
        command("--example", "sample", "--seed", seed, "--output-name", "logits")
        return (here / "net.onnx").read_bytes()

    assert compiled("1") == compiled("1") != compiled("2")
    program = py2onnx.load("net.onnx")
    torch.testing.assert_close(program(X, scale=3.0), program(x=X) * 3)
    assert program.outputs[0].name == "logits"


def test_a_spec_is_what_the_function_takes(command):
    command(target="attend")
    torch.testing.assert_close(py2onnx.load("net.onnx")(X), (X @ X.T).softmax(-1))
    command(target="with_numpy")
    assert isinstance(py2onnx.load("net.onnx")(X.numpy()), np.ndarray)
    specs = [py2onnx.spec("np.float32[n]"), py2onnx.spec("list[float32[n]]")]
    program = py2onnx.compile_model(lambda a, bs: torch.from_numpy(a) + bs[0].neg(), specs)
    torch.testing.assert_close(program(X[0].numpy(), [X[1]]), X[0] - X[1])


def test_torch_is_imported_only_by_the_user_and_then_seeded(here):
    py2onnx.compile_model(lambda x: x.neg(), [X]).save("neg.onnx")
    script = """
import sys, numpy as np, py2onnx
from py2onnx_tools import job, seeding
py2onnx.compile_model(lambda x: x, [py2onnx.spec("float32[n]")])
assert "torch" not in sys.modules
sys.modules["torch"] = None
assert type(py2onnx.load("neg.onnx")(np.ones((1, 2), np.float32))) is np.ndarray
del sys.modules["torch"]
with seeding.seeded(7):
    import torch
    assert torch.initial_seed() == 7
"""
    (here / "script.py").write_text(script)
    subprocess.run([sys.executable, "script.py"], check=True)


@pytest.mark.parametrize("layer", [nn.Dropout(0.5), nn.BatchNorm1d(5)])
def test_training_mode_is_pointed_out(layer):
    model = nn.Sequential(nn.Linear(5, 5), layer)
    with pytest.warns(py2onnx.CompileWarning, match=rf"`{type(layer).__name__}` is in training mode.*\.eval\(\)"):
        py2onnx.compile_model(model.train(), [X])
    with warnings.catch_warnings(action="error"):
        py2onnx.compile_model(model.eval(), [X])
        py2onnx.compile_model(nn.Linear(5, 5), [X])


@pytest.mark.filterwarnings("ignore::py2onnx.CompileWarning")
def test_a_test_case_leaves_the_model_and_the_generator_alone(here):
    model = nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3), nn.Dropout(0.5))
    before, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    py2onnx.generate_testcase(model, [py2onnx.spec("float32[n,5]")], output_dir="noisy")
    torch.testing.assert_close(model.state_dict(), before)
    assert torch.equal(generator, torch.get_rng_state())

    lazy = nn.LazyLinear(2)
    folder = py2onnx.generate_testcase(lazy, [X], output_dir="case", backprop=True)
    outputs = read_set(folder / "test_data_set_0", py2onnx.load(folder / "model.onnx").model.graph).outputs
    np.testing.assert_allclose(outputs["grad/weight"], X.sum(0).expand(2, 5), rtol=1e-6)
    assert lazy.weight.grad is None and main(["run", "case"]) == 0


def test_written_and_strided_tensors():
    def f(x, rows):
        x[0] += 1
        rows.append(x.sum(0))
        return x * 2

    program = py2onnx.compile_model(f, [X.clone(), [X[0].clone()]])
    ours, pythons = ((X.clone().t()[::2], [X[1].clone()]) for _ in range(2))
    torch.testing.assert_close((program(*ours), ours), (f(*pythons), pythons))


def test_an_edited_weight_of_a_constant_argument_is_noticed():
    settings = argparse.Namespace(weight=torch.ones(5))
    program = py2onnx.compile_model(lambda x, settings: x * settings.weight, [X, settings])
    settings.weight += 1
    with pytest.raises(ValueError, match="part of the program"):
        program(X, settings)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.key, self.norm, self.cache = nn.Linear(5, 5), nn.BatchNorm1d(5), None
        self.register_buffer("seen", torch.zeros((), dtype=torch.long))

    def forward(self, x):
        keys = self.norm(self.key(x)) + self.norm.running_mean
        self.cache = keys if self.cache is None else torch.cat([self.cache, keys])
        self.seen += len(x)
        return (x @ self.cache.T).softmax(-1) @ self.cache / self.seen


@pytest.mark.filterwarnings("ignore::py2onnx.CompileWarning")
def test_a_stream_carries_buffers_and_a_cache():
    model = Attention()
    program = py2onnx.compile_model(model, [X], stateful=True)
    assert {"past/seen", "past/cache", "past/norm/running_mean"} <= program.initial_state.keys()
    stream = program.stream()
    for x in (X[:3], X[1:], X[4:]):
        torch.testing.assert_close(stream(x=x), model(x), rtol=1e-3, atol=1e-4)
