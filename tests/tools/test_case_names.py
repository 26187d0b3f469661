import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np

import py2onnx

SCRIPT = """
import py2onnx
class A:
    def __call__(self, x):
        return x * {factor}
py2onnx.generate_testcase(A, [[1.0]])
"""


def script(name, factor):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(SCRIPT.format(factor=factor))
    return name


def folders():
    return sorted(path.name for path in Path("out").iterdir())


def test_scripts_keep_their_own_cases_and_a_later_run_replaces_them(here):
    for factor, name in enumerate(["first.py", "second.py", "other/first.py"], 1):
        runpy.run_path(script(name, factor), run_name="__main__")
    assert folders() == ["first_A", "first_A_2", "second_A"]
    subprocess.run([sys.executable, script("other/first.py", 5)], check=True)
    assert folders() == ["first_A", "first_A_2", "second_A"]
    assert [len(py2onnx.load(f"out/{name}/model.onnx")([1.0])) for name in folders()] == [1, 5, 2]


def test_the_cases_of_one_run_do_not_replace_each_other(here):
    def double(x):
        return x * 2

    written = [py2onnx.generate_testcase(double, [np.ones(size)]).name for size in (2, 3, 2)]
    assert written == ["test_case_names_double", "test_case_names_double_2", "test_case_names_double"]
