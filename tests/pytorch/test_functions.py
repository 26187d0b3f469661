"""The functions and methods of tensors, at other sizes than the example's."""

import pytest
import torch
from pytorch.table import Row, floats, ids, many, number

ROWS = [
    Row(torch.add, floats("n", "m"), ids("m"), alpha=2),
    Row(torch.max, floats("n", "m"), dim=1),
    Row(torch.topk, floats("n", "h"), number("k")),
    Row(torch.cat, many(floats("i + 1", "m"))),
    Row(torch.chunk, floats("n", 6), 3, dim=1),
    Row(torch.take_along_dim, floats("n", "m"), ids("n", 2, high="m"), 1),
]


@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_row(row):
    row.check()
