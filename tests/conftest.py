import os

import numpy as np
import pytest
import torch

import py2onnx

os.environ["PY2ONNX_VERIFY"] = "1"  # the IR is verified after every pass
py2onnx.compat.enable()


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)
    torch.manual_seed(0)
