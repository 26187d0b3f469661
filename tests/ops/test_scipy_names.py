"""Any public name of SciPy's is compiled, called on constants, or refused by name at the user's line."""

import importlib
import os

import numpy as np
import pytest
import scipy.signal
import scipy.stats
from oracle import assert_agrees

import py2onnx

PACKAGES = "special linalg linalg.blas signal signal.windows ndimage spatial spatial.distance stats".split()
PACKAGES += "interpolate integrate optimize sparse cluster.vq io".split()
X = np.array([[2.0, 0.5], [0.5, 1.0]])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("package", PACKAGES)
def test_no_call_fails_inside_the_compiler(package):
    module = importlib.import_module(f"scipy.{package}")
    for name in module.__all__[:: 1 if os.environ.get("PY2ONNX_ALL_NAMES") else 12]:
        function = getattr(module, name)
        try:
            py2onnx.compile_model(lambda x: function(x, x), (X,), optimize=False)
        except py2onnx.CompileError as error:
            text = str(error)
            assert __file__ in text or os.path.basename(__file__) in text, (name, text)
            assert "compiler failed" not in text and "scipy/" not in text, (name, text)


def test_calls_on_constants_are_made():
    def f(x):
        b, a = scipy.signal.butter(2, 0.3)
        fit = scipy.stats.linregress([1, 2, 3], [2, 4, 7])
        return x * b.sum() + a[1] + scipy.special.comb(5, 2, exact=True) + scipy.special.jv(2, 1.0) + fit.slope

    assert_agrees(f, (X,), (np.ones((3, 1)),))


def test_a_constant_that_scipy_may_overwrite_stays_whole():
    assert_agrees(lambda x: x + scipy.linalg.inv(np.asfortranarray(X * 2), overwrite_a=True) + X, (X,))


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: scipy.signal.find_peaks(x[0]), "`scipy.signal.find_peaks` is not supported on values"),
        (lambda x: scipy.special.jv(2, x), "jv` is not supported on values"),
        (lambda x: scipy.stats.t.cdf(x, 3), "`scipy.stats.t.cdf` is not supported on values"),
        (lambda x: x + scipy.stats.norm.rvs(size=2), "more than its arguments"),
        (lambda x: x + scipy.stats.t(3).rvs(size=2), "more than its arguments"),
        (lambda x: x + scipy.stats.norm(0, 1).rvs(size=2), "`rvs` of a `scipy.stats.norm`"),
        (lambda x: x + scipy.ndimage.sobel(np.eye(2), output=np.ones((2, 2))), "writes into an argument"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(py2onnx.CompileError, match=message):
        py2onnx.compile_model(function, (X,))
