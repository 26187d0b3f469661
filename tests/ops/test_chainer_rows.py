"""Each row of the Chainer tables is compiled once for each dtype, and compared with Chainer at several sizes."""

import warnings

import numpy as np
import pytest
from ops import chainer_link_rows, chainer_rows
from oracle import assert_agrees

import py2onnx

CASES = [(row, dtype) for row in (*chainer_rows.ROWS, *chainer_link_rows.ROWS) for dtype in row.dtypes]


@pytest.mark.parametrize(("row", "dtype"), CASES, ids=[f"{row}-{dtype.__name__}" for row, dtype in CASES])
def test_row(row, dtype):
    tolerance = {np.float16: 3e-2, np.float32: row.tolerance, np.float64: 1e-7}[dtype]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", py2onnx.CompileWarning)
        options = {"train": row.train, "stateful": False}  # some rows train a link, and then use its averages
        assert_agrees(row.model, *row.inputs(dtype), rtol=tolerance, atol=tolerance, settings=(True,), **options)
    pinned = [str(warning.message) for warning in caught if "compile time" in str(warning.message)]
    assert bool(pinned) == row.pins, pinned
