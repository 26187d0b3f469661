"""Views, strides, overlapping writes, and changes of shape in place."""

import warnings

import numpy as np
import pytest
import torch
from oracle import assert_agrees, assert_refused
from pytorch.table import rand


def reshape_copies_or_not(x):
    y = x + 1
    y.t().reshape(-1).add_(1)
    return y


def chunks_see_writes(x):
    y = x.clone()
    a, b = y.chunk(2, 1)
    a.zero_()
    y.chunk(2, 0)[0].add_(1)
    y.unbind(1)[1].neg_()
    return y, b


def pieces(x):
    return [part.sum() for part in x.split(2)], x.chunk(3, 1)[-1]


def new_shapes_in_place(x):
    y = x * 2
    row = y[0]
    y.t_().unsqueeze_(0)
    return y, row


def new_data(x):
    y = x * 2
    y.data = y.data.sum(0)
    y.data += 1
    return y


def squeezed(x):
    return x.squeeze(0) * 2


def layout(x):
    return x[:, 1:].is_contiguous(), x.t().is_contiguous(), x[::2].stride()


def through_numpy(x):
    return np.array(x) + 1, np.asarray(x).sum(), np.exp(x)


with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated

    @torch.jit.script
    def scripted(x):
        return x * 2 if x.sum() > 0 else x - 1


def calls_a_script(x):
    return scripted(x)


@pytest.mark.parametrize(
    "function",
    [
        *(reshape_copies_or_not, chunks_see_writes, pieces, new_shapes_in_place, new_data, squeezed, layout),
        *(through_numpy, calls_a_script),
    ],
)
def test_agrees(function):
    assert_agrees(function, (rand(3, 4),), (rand(1, 5),), (rand(5, 2),), settings=(True,))


def test_view_fails_where_torchs_does():
    assert_agrees(lambda x: x.t().view(-1), (rand(1, 4),), (rand(3, 1),), failing=[(rand(2, 3),)], settings=(True,))


def test_an_overlapping_write_fails():
    def shift(x):
        y = x.clone()
        y[1:] += y[:-1]
        return y

    assert_agrees(shift, (rand(2),), failing=[(rand(4),)], settings=(True,))


def test_an_argument_keeps_its_shape():
    def grow(x):
        return x.unsqueeze_(0)  # here

    assert_refused(grow, (rand(2),), "shape")


def test_pieces_that_are_written_to_join_a_tuple():
    def f(x):
        x = x.clone()
        parts = x.split(2)
        parts[0].add_(1)
        return torch.cat(parts + (x,))  # noqa: RUF005

    assert_agrees(f, (rand(6),), (rand(3),), settings=(True,))
