import re

import numpy as np
import pytest

SOURCE = """
    def settle(x, w, rounds):
        for _ in range(rounds):
            for _ in range(rounds + 1):
                x = np.sin(x @ w)
        return x[rounds]
"""
ARRAYS = ("--input", "x=float32[n=9,k=8]", "--input", "w=float32[k=8,k=8]")


@pytest.fixture(autouse=True)
def case(write, cli):
    write(SOURCE)
    cli("testcase", "model.py:settle", *ARRAYS, "--input", "rounds=3", "--values", "rounds=3", "-o", "case")


def trips(out):
    return {int(line): int(count) for count, line in re.findall(r"% +\d+ +(\d+)  model.py:(\d)", out)}


def test_lines_and_trips(cli):
    out = cli("profile", "case").out
    assert trips(out) == {3: 3, 4: 12}
    assert re.search(r"model.py:5 .*MatMul", out) and "without the profiler" in out

    np.save("x.npy", np.ones((300, 300), np.float32))
    given = ("--input", "x=@x.npy", "--input", "w=float32[300,300]", "--input", "rounds=5")
    out = cli("profile", "case/model.onnx", *given, "--top", "1").out
    assert trips(out) == {3: 5, 4: 30}
    assert "model.py:5" in out.splitlines()[1] and "model.py:6" not in out


def test_wrong_inputs(cli):
    assert "no data for `x`" in cli("profile", "case/model.onnx", status=2).err
    assert "rounds" in cli("profile", "case", *ARRAYS, status=2).err
    assert "missing" in cli("profile", "missing", status=2).err
    assert "model.py:6" in cli("profile", "case", *ARRAYS, "--input", "rounds=9", status=1).err
