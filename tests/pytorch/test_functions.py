"""The functions and methods of tensors, at other sizes than the example's."""

import numpy as np
import pytest
import torch
from oracle import assert_agrees
from pytorch.table import Row, floats, ids, many, number

ROWS = [
    Row(torch.add, floats("n", "m"), ids("m"), alpha=2),
    Row(torch.max, floats("n", "m"), dim=1),
    Row(torch.topk, floats("n", "h"), number("k")),
    Row(torch.cat, many(floats("i + 1", "m"))),
    Row(torch.chunk, floats("n", 6), 3, dim=1),
    Row(torch.Tensor.unfold, floats("n", "h"), 1, 3, 2),
    Row(torch.roll, floats("n - 1", "m"), number("k"), 0),
    Row(torch.cumprod, floats("n - 1", "m"), 0),
    Row(torch.cummax, ids("n - 1", "m"), 0),
    Row(torch.repeat_interleave, floats("n", "m"), ids("m"), 1),
    Row(torch.tensor_split, floats("h", "m"), number("k")),
    Row(torch.searchsorted, floats("n", "h").then(np.sort), floats("n", "m")),
    Row(torch.unique, ids("n - 1", "m"), return_inverse=True, return_counts=True),
    Row(torch.unique_consecutive, ids("n - 1"), return_counts=True),
    Row(torch.bincount, ids("n - 1"), minlength=2),
    Row(torch.median, ids("n", "m", high=1000).then(np.sort).then(lambda x: x + np.arange(x.shape[1])), 1),
    Row(torch.scatter_reduce, ids("n", "m"), 1, ids("n", 2, high="m"), ids("n", 2), "mean"),
    Row(torch.arange, 0.5, number("h + 0.2"), 1.5, dtype=torch.int64),
    Row(torch.gcd, ids("n", high=50), ids("n", high=50)),
    Row(torch.vstack, many(floats("m"))),
    Row(torch.take_along_dim, floats("n", "m"), ids("n", 2, high="m"), 1),
]


@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_row(row):
    row.check()


def test_a_list_of_run_time_length_joins_in_torchs_common_dtype():
    def joined(x):
        return torch.cat([row if row.sum() > 0 else row.float() / 2 for row in x])

    assert_agrees(joined, (torch.tensor([[1, 2], [-3, 1]]),), (torch.tensor([[-1], [4], [5]]),))


def test_an_empty_tensor_that_stands_in_leaves_the_dtype_alone():
    def positives(x):
        return torch.cat([row[row > 0] if row.max() > 0 else torch.tensor([]) for row in x])

    assert_agrees(positives, (torch.tensor([[1, 2], [-3, 1]]),), (torch.tensor([[1], [4], [5]]),))


def test_products_by_group():
    def experts(x, weights, ends):
        return torch.nn.functional.grouped_mm(x, weights, offs=ends.int())

    cases = [(5, [2, 5]), (7, [0, 3, 7]), (1, [1])]
    inputs = [(torch.randn(rows, 4), torch.randn(len(ends), 4, 8), torch.tensor(ends)) for rows, ends in cases]
    assert_agrees(experts, *inputs)
