"""No call of NumPy ends in a failure of the compiler's, whatever its arguments."""

import numpy as np
import pytest
from oracle import assert_refused, floats

import py2onnx

PUBLIC = [
    function
    for module in (np, np.linalg, np.fft, np.ma, np.random, np.ndarray)
    for name in dir(module)
    if not name.startswith("_") and name != "test" and callable(function := getattr(module, name, None))
]


@pytest.mark.parametrize(
    "program",
    [
        lambda x: np.argmax(x, "rows"),  # here
        lambda x: np.diff(x, None),  # here
        lambda x: np.einsum(x, 1, 0),  # here
        lambda x: np.rot90(x, 1, 0),  # here
        lambda x: np.linalg.eigh(x, 1),  # here
        lambda x: x.item(x.argmax(0)),  # here
    ],
)
def test_arguments_that_numpy_rejects(program):
    assert_refused(program, (floats(2, 2),), "does not take these arguments|TypeError")


def forms_of_call(f):
    return [lambda x: f(x), lambda x: f(x, x), lambda x: f(x, "a"), lambda x: f(x, None)]


@pytest.mark.filterwarnings("ignore")
def test_public_names():
    for number, function in enumerate(PUBLIC):
        try:
            py2onnx.compile_model(forms_of_call(function)[number % 4], [floats(2, 2)], optimize=False)
        except py2onnx.CompileError as error:
            assert "the compiler failed" not in str(error), function
