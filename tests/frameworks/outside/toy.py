"""A framework of one tensor class, one module class and two functions. It knows nothing of py2onnx."""

import numpy as np


class Blob:
    def __init__(self, data):
        self.data = data


class Gain:
    def __init__(self, width):
        self.factors = Blob(np.linspace(1, 2, width, dtype=np.float32))

    def __call__(self, x):
        return times(x, self.factors)


def times(a, b):
    return Blob(a.data * b.data)


def total(a):
    return float(a.data.sum())
