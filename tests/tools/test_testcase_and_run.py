import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

SHIPPED = Path(onnx.__file__).parent / "backend/test/data/simple"
SOURCE = """
    def totals(xs, w):
        return np.stack([x.sum(0) for x in xs]) * w, [x * 2 for x in xs]

    net = L.Linear(3, 2)
    noisy = chainer.Sequential(net, lambda y: F.gaussian(y, y))
"""
TOTALS = ("testcase", "model.py:totals", "--input", "xs=list[float32[T,2]]", "--input", "w=float32[2]")


@pytest.fixture(autouse=True)
def source(write):
    write(SOURCE)


def test_sets_vary_the_sizes(cli):
    cli(*TOTALS, "--sets", "3", "-o", "cases/totals")
    outputs = [onnx.load_tensor(f"cases/totals/test_data_set_{index}/output_0.pb") for index in range(3)]
    assert len({tuple(output.dims) for output in outputs}) == 3
    assert "3 data sets" in cli("run", "cases").out


def test_backprop(cli):
    options = ("--input", "x=float32[n,3]", "--backprop", "-o", "case")
    assert "draws random numbers" in cli("testcase", "model.py:noisy", *options, status=1).err
    cli("testcase", "model.py:net", *options)
    gradients = {t.name: t for t in map(onnx.load_tensor, Path("case/test_data_set_0").glob("output_*"))}
    assert onnx.numpy_helper.to_array(gradients["grad/b"]).tolist() == [4, 4]
    cli("run", "case")


def test_writing_again_replaces_the_case_and_keeps_other_files(cli, here):
    cli(*TOTALS, "--sets", "2", "-o", "case")
    (here / "case/notes.txt").write_text("mine")
    cli("testcase", "model.py:net", "--input", "x=float32[n,3]", "-o", "case")
    assert sorted(os.listdir("case")) == ["model.onnx", "notes.txt", "test_data_set_0"]
    assert sorted(os.listdir("case/test_data_set_0")) == ["input_0.pb", "output_0.pb"]


@pytest.mark.parametrize("name", ["thesis.tex", "model.onnx"])
def test_a_folder_that_is_no_test_case_is_left_alone(cli, here, name):
    (here / "mine").mkdir()
    (here / "mine" / name).write_text("work")
    for output in ("mine", f"mine/{name}"):
        assert "is not a test case" in cli(*TOTALS, "-o", output, status=2).err
    assert [path.read_text() for path in (here / "mine").iterdir()] == ["work"]


def test_a_mismatch_names_the_set_the_output_the_index_and_both_values(cli):
    cli(*TOTALS, "--sets", "2", "-o", "case")
    path = "case/test_data_set_1/output_0.pb"
    tensor = onnx.load_tensor(path)
    array = onnx.numpy_helper.to_array(tensor).copy()
    right, array[2, 1] = array[2, 1], 40.5
    onnx.save_tensor(onnx.numpy_helper.from_array(array, tensor.name), path)
    out = cli("run", "case", status=1).out
    assert f"test_data_set_1: output `{tensor.name}`, index [2, 1]: the graph gives {str(right)[:4]}" in out
    assert "expected 40.5" in out and "test_data_set_0" not in out
    cli("run", "case", "--atol", "100")


@pytest.mark.parametrize(
    "expected, message",
    [
        (np.float32([np.nan, np.inf, 1]), None),
        (np.float32([0, np.inf, 1]), "gives nan, expected 0.0"),
        (np.float32([np.nan, np.inf, np.inf]), "gives 1.0, expected inf"),
        (np.float32([np.nan, -np.inf, 1]), "gives inf, expected -inf"),
        (np.float64([np.nan, np.inf, 1]), "gives float32[3], expected float64[3]"),
        (np.float32([[np.nan, np.inf, 1]]), "gives float32[3], expected float32[1,3]"),
    ],
)
def test_special_values_dtypes_and_shapes_count(cli, graph, expected, message):
    os.makedirs("case/test_data_set_0")
    graph("case/model.onnx", "g (float[3] x) => (float[3] y) { y = Identity(x) }")
    for role, array in {"input": np.float32([np.nan, np.inf, 1]), "output": expected}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(array), f"case/test_data_set_0/{role}_0.pb")
    assert (message or "1 passed") in cli("run", "case", status=1 if message else 0).out


@pytest.mark.skipif(not SHIPPED.is_dir(), reason="this onnx ships no test data")
def test_the_cases_that_onnx_ships(cli):
    cases = [case for pattern in ("*expand*", "*sequence*", "*relu*", "*sign*") for case in SHIPPED.glob(pattern)]
    assert f"{len(cases)} passed, 0 failed" in cli("run", *cases).out
    assert "cannot load" in cli("run", SHIPPED / "test_gradient_of_add", status=1).out


def test_broken_folders(cli, here):
    cli(*TOTALS, "-o", "good")
    for name in ("cut", "short", "bare"):
        shutil.copytree("good", name)
    cut = here / "cut/test_data_set_0/input_1.pb"
    cut.write_bytes(cut.read_bytes()[:-3])
    os.remove("short/test_data_set_0/output_1.pb")
    shutil.rmtree("bare/test_data_set_0")
    done = cli("run", "cut", "short", "bare", "god", "model.py", "good", status=2)
    for message in ("input_1.pb is not an ONNX tensor", "no output_1.pb", "no test_data_set_0", "did you mean `good`"):
        assert message in done.err
    assert "1 passed, 5 failed" in done.out
