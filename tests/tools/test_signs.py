import numpy as np
import pytest

from py2onnx_tools.comparison import Mismatch, Tolerance, compare

V = np.arange(1.0, 7.0).reshape(2, 3)


@pytest.mark.parametrize(
    "actual, message",
    [
        (V * [1, -1, -1], "only signs differ, those of whole columns"),
        (V * [[1], [-1]], "only signs differ, those of whole rows"),
        (V * [[1, -1, 1], [1, 1, -1]], "index "),
        (V * [1, -1, 2], "index "),
    ],
)
def test_a_mismatch_says_when_only_the_signs_of_vectors_differ(actual, message):
    with pytest.raises(Mismatch, match=message):
        compare({"v": actual}, {"v": V}, Tolerance())


def test_signs_that_the_program_chooses_are_verified(cli, write):
    write("def f(x):\n    v = np.linalg.eigh(x.T @ x)[1][:, -1:]\n    return v * np.sign(v[:1])\n")
    assert "largest error" in cli("compile", "model.py:f", "--input", "x=float64[n,3]", "-o", "m.onnx").out
