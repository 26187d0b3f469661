"""A row of the PyTorch tables: a function or module, and arguments that stand for inputs of several sizes."""

import numpy as np
import torch
from ops.chainer_table import SIZES, Input, bools, floats, ints, many, number, positive
from oracle import assert_agrees

__all__ = ["Row", "bools", "floats", "ids", "ints", "many", "number", "positive", "rand"]


def rand(*shape):
    return torch.rand(shape) * 2 - 1


def ids(*shape, low=0, high=3):
    return ints(*shape, low=low, high=high, dtype=np.int64)


def _as_tensors(value):
    if isinstance(value, list):
        return [_as_tensors(item) for item in value]
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


class Row:
    """`function(*args, **kwargs)`, compiled once for the first set of sizes and compared on all."""

    def __init__(self, function, *args, **kwargs):
        self.function, self.given = function, dict(enumerate(args)) | kwargs
        self.dtypes, self.tolerance, self.sizes = (np.float32,), 1e-4, SIZES

    def but(self, **options):
        """Set `dtypes`, `tolerance` or `sizes`."""
        assert options.keys() <= vars(self).keys()
        vars(self).update(options)
        return self

    def check(self):
        function = self.function
        slots = [key for key, value in self.given.items() if isinstance(value, Input)]
        fixed = {key: None if key in slots else value for key, value in self.given.items()}

        def call(*inputs):
            given = fixed | dict(zip(slots, inputs))
            positional = [value for key, value in given.items() if isinstance(key, int)]
            return function(*positional, **{key: value for key, value in given.items() if isinstance(key, str)})

        for dtype in self.dtypes:
            inputs = [tuple(_as_tensors(self.given[key].make(sizes, dtype)) for key in slots) for sizes in self.sizes]
            assert_agrees(call, *inputs, rtol=self.tolerance, atol=self.tolerance / 10, settings=(True,))

    def __repr__(self):
        return getattr(self.function, "__name__", type(self.function).__name__)
