"""A framework is a plug-in: the core names none, and any number of them can meet."""

import ast
import concurrent.futures
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import chainer
import chainer.links as L
import numpy as np
import torch
from oracle import assert_agrees, floats

import py2onnx
from py2onnx.errors import quietly

ROOT = Path(__file__).parents[2]
FRAMEWORKS = {"chainer", "chainerx", "torch", "transformers"}
# `compat` and `install-chainer` exist only to make Chainer importable.
EXEMPT = ("py2onnx/frameworks/", "py2onnx/libraries/", "py2onnx/compat.py", "commands/install_chainer.py")


def named_packages(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""
            yield from (part for alias in node.names for part in f"{node.module}.{alias.name}".split("."))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and " " not in node.value:
            yield node.value  # as in `sys.modules["chainer"]`


def test_no_framework_is_imported_or_looked_up_by_name_in_the_core():
    sources = [path for folder in ("compiler", "tools") for path in (ROOT / folder).rglob("*.py")]
    found = {
        f"{path.relative_to(ROOT)}: {name}"
        for path in sources
        if not any(part in path.as_posix() for part in EXEMPT)
        for name in named_packages(ast.parse(path.read_text("utf-8")))
        if name.partition(".")[0] in FRAMEWORKS
    }
    assert len(sources) > 300 and not found


def test_a_framework_from_outside_mixes_with_chainer(tmp_path):
    script = Path(__file__).parent / "outside" / "mixed.py"
    run = subprocess.run([sys.executable, "-B", script, tmp_path / "mixed.onnx"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_chainer_and_torch_in_one_program():
    ours, theirs = L.Linear(3, 3), torch.nn.Linear(3, 3)

    def alternate(x, steps):
        for step in range(steps):
            if isinstance(x, torch.Tensor):
                x = ours(x.detach().numpy())
            else:
                x = theirs(torch.from_numpy(chainer.as_array(x)))
        return x.detach().numpy() if isinstance(x, torch.Tensor) else chainer.as_array(x)

    assert_agrees(alternate, (floats(2, 3), 2), (floats(4, 3), 0), (floats(1, 3), 5))


def test_quiet_in_one_thread_leaves_the_warnings_of_another():
    inside, warned = threading.Event(), threading.Event()

    def compile_quietly():
        with quietly():
            inside.set()
            warned.wait(30)
            warnings.warn("dropped")

    with warnings.catch_warnings(record=True, action="always") as caught:
        thread = threading.Thread(target=compile_quietly)
        thread.start()
        inside.wait(30)
        warnings.warn("kept")
        warned.set()
        thread.join()
    assert [str(warning.message) for warning in caught] == ["kept"]


def test_compilations_in_two_threads_do_not_meet():
    def compiled(power):
        def program(x):
            for _ in range(len(x)):
                x = np.tanh(x) ** power + float(np.median(np.zeros(3)))
            return x

        return py2onnx.compile_model(program, [floats(3)]).model.SerializeToString()

    filters = list(warnings.filters)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert list(pool.map(compiled, [3, 4] * 4)) == [compiled(3), compiled(4)] * 4
    assert warnings.filters == filters
