"""A value that is computed and then passed over has no gradient, however infinite its derivative is."""

import copy

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from gradients.reference import assert_gradients, chain

import py2onnx

RANDOM = np.random.default_rng(0)


def rows(count, *zeros):
    x = RANDOM.uniform(0.5, 2, (count, 3)).astype(np.float32)
    x[list(zeros)] = 0
    return x


def norm(h):
    return F.sqrt(F.sum(h * h))


def conditional_expression(self, x):
    h = self.l(x)
    n = norm(h)
    scaled = self.m(h / n)
    return F.sum(scaled if n.array > 0 else h)


def scalar_branch(self, x):
    total = F.sum(self.l(x) ** 2)
    root = F.log(total)
    if total.array > 0:
        total = root
    return total


def early_return(self, x):
    h = self.l(x)
    scaled = h / norm(h)
    if not x.any():
        return F.sum(h)
    return F.sum(F.tanh(scaled))


def distances(self, x):
    h, total = self.l(x), 0
    for i in range(len(x)):
        for j in range(len(x)):
            distance = norm(h[i] - h[j])
            if i != j:
                total += distance
    return total


def branch_on_each_trip(self, x):
    h, total = self.l(x), F.sum(self.m.W)
    for row in h:
        n = norm(row)
        total = total + (n if n.array > 0 else F.sum(row))
    return total


def last_trip(self, x):
    h, total = self.l(x), F.sum(self.m.W)
    previous = total
    for t in range(len(x)):
        total = total + previous
        previous = norm(h[t])
    return total


def only_the_last_trip(self, x):
    h, last = self.l(x), F.sum(self.m.W)
    for row in h:
        last = norm(row)
    return last


def no_trips(self, x):
    scale, total = norm(self.l(x)), F.sum(self.m.W)
    for _ in range(int((x > 0).sum())):
        total = total + scale
    return total


def leaving_early(self, x):
    h, total = self.l(x), F.sum(self.m.W)
    for row in h:
        n = norm(row)
        if n.array == 0:
            break
        total = total * n
    return total


def unread_items(self, x):
    items = [F.tanh(row / norm(row)) for row in self.l(x)]
    return F.sum(items[1]) + F.sum(F.stack(items[1:-1]))


def filtered_items(self, x):
    norms = [norm(row) for row in self.l(x)]
    return sum([n for n in norms if n.array > 0], F.sum(self.m.W))


def ragged_items(self, x):
    h = self.l(x)
    items = [h[: t + 1] / norm(h[t]) for t in range(len(x))]
    return F.sum(items[1])


def item_by_data(self, x):
    h = self.l(x)
    return [norm(h[0]), norm(h[1]), norm(h[-1])][int(x[:2, 0].argmax())]


def popped_item(self, x):
    items = [norm(row) for row in self.l(x)]
    items.pop()
    return F.sum(F.stack(items))


def replaced_items(self, x):
    h = self.l(x)
    norms = [norm(row) for row in h]
    for t in range(len(norms)):
        if x[t, 0] == 0:
            norms[t] = F.sum(h[t])
    return F.sum(F.stack(norms))


def table_of_distances(self, x):
    h = self.l(x)
    table = [[norm(a - b) for b in h] for a in h]
    return table[0][1] + table[1][2]


def model(forward):
    return chain(forward, l=L.Linear(3, 3, nobias=True), m=L.Linear(3, 3))


@pytest.mark.parametrize(
    "forward, x",
    [
        *((forward, rows(2, 0, 1)) for forward in (conditional_expression, scalar_branch, early_return, no_trips)),
        *((forward, rows(5, 4)) for forward in (last_trip, popped_item, leaving_early)),
        *((forward, rows(5, 0, 4)) for forward in (unread_items, filtered_items, ragged_items, item_by_data)),
        *((forward, rows(5, 0, 2)) for forward in (branch_on_each_trip, only_the_last_trip, replaced_items)),
        *((forward, rows(3)) for forward in (distances, table_of_distances)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_it_gives_no_nan(forward, x):
    program = assert_gradients(model(forward), (rows(4),), (x,), atol=1e-4)
    assert all(np.isfinite(gradient).all() for gradient in program(x)[1].values())


def test_a_value_that_is_used_keeps_its_nan():
    def forward(self, x):
        total = F.sum(self.m.W)
        for row in self.l(x):
            if row.array[0] < 100:
                total = total + 0 * norm(row)
        return total

    program = assert_gradients(model(forward), (rows(4),), (rows(3, 1),))
    assert np.isnan(program(rows(3, 1))[1]["/l/W"]).all()


class Halves(chainer.FunctionNode):
    def forward(self, inputs):
        return inputs[0] * 2, inputs[1] * 3

    def backward(self, indexes, gradients):
        first, second = gradients
        if second is None:
            return first * 5, None
        return (second if first is None else first * 2), second * 3


def test_a_backward_gets_and_gives_none():
    def forward(self, x, way):
        h = self.l(x)
        first, second = Halves().apply((h, F.sqrt(h * h)))
        return F.sum(first if way == 0 else second if way == 1 else first * second if way == 2 else h)

    assert_gradients(model(forward), *((rows(2, 0) if way in (0, 3) else rows(2), way) for way in range(4)))


def test_a_singular_determinant_fails_only_if_it_is_used():
    def forward(self, x, wanted):
        h = self.l(x)
        determinant = F.det(h)
        return determinant if wanted else F.sum(h)

    program = assert_gradients(model(forward), (rows(3), True), (rows(3, 1), False), atol=1e-3)
    with pytest.raises(py2onnx.RunError, match=r"test_passed_over.py:\d+.*singular"):
        program(rows(3, 1), True)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_the_gradient_stops_at_a_copy(duplicate):
    def forward(self, x):
        h = self.l(x)
        items = duplicate([row * 2 for row in h])
        return F.sum(duplicate(h) * h) + F.sum(duplicate(self.m.W) * self.m.W) + F.sum(F.stack(items) * h)

    assert_gradients(model(forward), (rows(2),), (rows(3),))
