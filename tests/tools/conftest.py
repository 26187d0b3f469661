import json
import os
import subprocess
import sys
import sysconfig
import textwrap
from dataclasses import dataclass
from pathlib import Path

import onnx
import pytest


@dataclass
class Outcome:
    out: str
    err: str


@pytest.fixture(scope="session")
def fork_server():
    script = Path(__file__).with_name("fork_server.py")
    with subprocess.Popen([sys.executable, "-P", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield server


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    folder = tmp_path / "here"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def cli(fork_server, here):
    """Runs the command, and checks its exit status and that it printed no traceback."""

    def run(*args, status=0, env=None):
        streams = [here.parent / "stdout", here.parent / "stderr"]
        request = {
            "args": list(map(str, args)),
            "cwd": os.getcwd(),
            "env": env or {},
            "streams": list(map(str, streams)),
        }
        fork_server.stdin.write(json.dumps(request).encode() + b"\n")
        fork_server.stdin.flush()
        actual = int(fork_server.stdout.readline())
        outcome = Outcome(*(stream.read_text("utf-8") for stream in streams))
        assert "Traceback" not in outcome.err and "a fault in py2onnx" not in outcome.err, outcome.err
        assert actual == status, outcome.out + outcome.err
        return outcome

    return run


@pytest.fixture
def shell_env():
    """An environment whose PATH leads to the installed command and its Python."""
    return os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}


@pytest.fixture
def write(here):
    """Writes a source file. Its first line imports NumPy and Chainer, so `text` starts at line 2."""

    def write(text, name="model.py"):
        path = here / name
        path.parent.mkdir(parents=True, exist_ok=True)
        header = "import numpy as np, chainer, chainer.functions as F, chainer.links as L\n"
        path.write_text(header + textwrap.dedent(text).lstrip("\n"), "utf-8")
        return path

    return write


@pytest.fixture
def graph(here):
    """Saves a model given in ONNX's text syntax. A node named `[n7]` is marked as coming from `m.py:7`."""

    def save(name, text, *initializers):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
        model.graph.initializer.extend(onnx.numpy_helper.from_array(array, key) for key, array in initializers)
        graphs = [model.graph]
        for body in graphs:
            for node in body.node:
                node.doc_string = f"m.py:{node.name[1:]}" if node.name else ""
                graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        onnx.save(model, here / name)
        return model

    return save
