"""Every differentiable row of the Chainer tables, against Chainer's gradient for its arguments and parameters."""

import os

import chainer
import chainer.functions as F
import numpy as np
import pytest
from gradients.reference import assert_gradients, run_chainer
from ops import chainer_link_rows, chainer_rows

ROWS = [row for row in (*chainer_rows.ROWS, *chainer_link_rows.ROWS) if row.differentiable]
ROWS = ROWS if os.environ.get("PY2ONNX_ALL_ROWS") else ROWS[::15]  # `make gradients` takes them all
BROKEN_IN_CHAINER = {"split_axis", "deconvolution_2d", "roi_pooling_2d", "fixed_decorrelated_batch_normalization"}


class Scored(chainer.Chain):
    """A loss in which each element of each result has a weight of its own."""

    def __init__(self, model):
        super().__init__()
        with self.init_scope():
            self.model = model

    def forward(self, inputs, start):
        with chainer.using_config("train", self.in_training):
            return self.add(F.identity(start), self.model(*inputs))

    def add(self, total, result):
        if isinstance(result, (tuple, list)):
            for item in result:
                total = self.add(total * 0.9, item)
        elif isinstance(result, chainer.Variable) and result.dtype.kind == "f":
            weights = np.cos(np.arange(result.size)).astype(total.dtype).reshape(result.shape)
            total = total + F.sum(F.cast(result, total.dtype) * weights)
        return total


@pytest.mark.filterwarnings("ignore::py2onnx.CompileWarning")
@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_row(row):
    model, dtype = Scored(row.model), row.dtypes[0]
    model.in_training = row.train
    inputs = [(arguments, np.zeros((), dtype)) for arguments in row.inputs(dtype)]
    names = ["inputs"] if any(_holds_floats(x) for x in inputs[0][0]) else []
    tolerance = max(row.tolerance, 1e-3)
    try:
        for arguments in inputs:
            run_chainer(model, arguments, names)
    except (ValueError, IndexError):
        assert row.names[0] in BROKEN_IN_CHAINER
        pytest.skip("Chainer's own backward pass fails on this row")
    assert_gradients(model, *inputs, names=names, rtol=tolerance, atol=tolerance, settings=[True])


def _holds_floats(x):
    return any(map(_holds_floats, x)) if isinstance(x, list) else isinstance(x, np.ndarray) and x.dtype.kind == "f"
