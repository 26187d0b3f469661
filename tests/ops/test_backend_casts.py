"""A product of a cast of a transpose, on which the runtime's optimiser can kill the process."""

import itertools

import numpy as np
import pytest
from oracle import assert_agrees, floats


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_product_of_a_cast_of_a_transpose(axes):
    def f(a, b):
        turned = a.transpose(axes).astype(np.float32)
        return turned @ b, b @ a.transpose(axes).swapaxes(1, 2).astype(np.float32)

    assert_agrees(f, *((floats(n, n, n, dtype=np.float64), floats(n, n, n)) for n in (2, 3)))
