"""Source as people save it."""

import importlib.util
import linecache
import os

import numpy as np
import pytest

import py2onnx

X = np.arange(3, dtype=np.float32)
PLAIN = "def f(x):\n    for _ in range(2):\n        x = x + 1.5\n    return x\n"
MARGIN = 'class C:\n    def g(self, x):\n        note = """\nab\n"""\n# margin\n'
MARGIN += "        return x + len(note) - 1\nf = C().g\n"
SCRIPT = "import argparse\nargparse.ArgumentParser().parse_args()\n" + PLAIN + "if __name__ == '__main__':\n    1 / 0\n"

FILES = {
    "crlf": {"m.py": PLAIN.replace("\n", "\r\n").encode()},
    "bom": {"m.py": PLAIN.encode("utf-8-sig")},
    "tabs": {"m.py": PLAIN.replace("    ", "\t").encode()},
    "form feed": {"m.py": b"\x0c\n" + PLAIN.encode()},
    "coding line": {"m.py": "# coding: latin-1\ndef f(x):\n    return x + len('été')\n".encode("latin-1")},
    "non-ascii": {"模型.py": "def f(x):\n    重み = 3; g = lambda é: é + 重み\n    return g(x)\n".encode()},
    "spaces": {"my models/the model.v2.py": PLAIN.encode()},
    "margin": {"m.py": MARGIN.encode()},
    "script": {"m.py": SCRIPT.encode()},
    "neighbour": {"src/m.py": b"import helper\ndef f(x):\n    return helper.f(x)\n", "src/helper.py": PLAIN.encode()},
    "package": {"pkg/m.py": b"from .parts import f\n", "pkg/parts.py": PLAIN.encode(), "pkg/__init__.py": b""},
    "name of a library": {"onnx.py": PLAIN.encode()},
}


@pytest.mark.parametrize("files", FILES.values(), ids=FILES)
def test_through_the_command(cli, here, files):
    for name, data in files.items():
        (here / name).parent.mkdir(exist_ok=True)
        (here / name).write_bytes(data)
    cli("compile", f"{next(iter(files))}:f", "--input", "x=float32[n]", "-o", "my model.onnx")
    np.testing.assert_array_equal(py2onnx.load("my model.onnx")(X), X + 3)


def imported(path):
    spec = importlib.util.spec_from_file_location("user_module", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(cli, here, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    path = here / "m.py"
    path.write_text(PLAIN)
    old, stamp = imported(path), path.stat()
    path.write_text(PLAIN.replace("1.5", "2.5"))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    with pytest.raises(py2onnx.CompileError, match="changed"):
        py2onnx.compile_model(old.f, [X])
    cli("compile", "m.py:f", "--input", "x=float32[n]", "-o", "m.onnx")
    np.testing.assert_array_equal(py2onnx.load("m.onnx")(X), X + 5)


def test_missing_source_is_said_to_be_missing():
    scope = {}
    exec(PLAIN, scope)
    with pytest.raises(py2onnx.CompileError, match="source"):
        py2onnx.compile_model(scope["f"], [X])


@pytest.mark.parametrize("name", ["<ipython-input-3-0a1b2c>", "/no/such/ipykernel_7/12345.py"])
def test_a_notebook_cell(monkeypatch, name):
    monkeypatch.setitem(linecache.cache, name, (len(PLAIN), None, PLAIN.splitlines(True), name))  # as IPython does
    scope = {"__name__": "__main__"}
    exec(compile(PLAIN, name, "exec"), scope)
    np.testing.assert_array_equal(py2onnx.compile_model(scope["f"], [X])(X), X + 3)
