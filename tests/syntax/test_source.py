import importlib.util
import linecache

import pytest
from oracle import assert_agrees, floats

import py2onnx


def imported(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfdef f(x):\r\n\treturn x * 2\r\n",
        "# coding: latin-1\ndef f(x):\n    größe = 2\n    return x * größe".encode("latin-1"),
        b'if True:\n    def f(x):\n        text = """\nmargin"""\n\x0c\n        return x * len(text)\n',
        "é = 'é'; g = lambda x: x + 1; f = lambda x: x * 2\n".encode(),
    ],
)
def test_source_as_people_save_it(tmp_path, data):
    path = tmp_path / "my model.py"
    path.write_bytes(data)
    assert_agrees(imported(path).f, (floats(2),), (floats(3),))


@pytest.mark.parametrize("edited", ["def f(x):\n    return x * 3\n", "\ndef f(x):\n    return x * 2\n", "def f(:"])
def test_changed_source_is_refused(tmp_path, edited):
    path = tmp_path / "changed.py"
    path.write_text("def f(x):\n    return x * 2\n")
    module = imported(path)
    path.write_text(edited)
    with pytest.raises(py2onnx.CompileError, match="has changed since it was imported"):
        py2onnx.compile_model(module.f, [floats(2)])


def test_missing_source_is_refused():
    with pytest.raises(py2onnx.CompileError, match="cannot be found"):
        py2onnx.compile_model(eval("lambda x: x"), [floats(2)])


def test_notebook_cell(monkeypatch):
    """A notebook compiles each statement of a cell by itself, and keeps the cell's text in `linecache`."""
    cell = "import numpy as np\ndef f(x):\n    return np.tanh(x) if len(x) > 2 else x\n"
    monkeypatch.setitem(linecache.cache, "<cell>", (len(cell), None, cell.splitlines(True), "<cell>"))
    scope = {}
    exec("import numpy as np", scope)
    exec(compile(cell.replace("import numpy as np", ""), "<cell>", "exec"), scope)
    assert_agrees(scope["f"], (floats(2),), (floats(3),))
