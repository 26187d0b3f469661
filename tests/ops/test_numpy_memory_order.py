"""What a program can see of how its arrays lie in memory."""

import numpy as np
import pytest
from oracle import assert_agrees, assert_refused, floats

MATRICES = [(floats(2, 3),), (floats(4, 2),), (floats(1, 3),), (floats(3, 1),), (floats(0, 2),)]
CUBES = [(floats(*shape),) for shape in [(2, 3, 4), (3, 1, 2), (1, 2, 3), (3, 2, 1)]]
BY_COLUMNS = np.asfortranarray(floats(3, 4))
EVERY_OTHER = floats(4, 6).T[::2]

IN_A_CERTAIN_ORDER = {
    "asfortranarray": lambda x: np.asfortranarray(x),
    "copies": lambda x: np.copy(x.copy("f")).astype(np.float64),
    "any": lambda x: x.T.copy("A"),
    "like": lambda x: np.ones_like(x.T) * x.T,
    "ufunc": lambda x: -np.exp(x.T) + 1,
    "ufunc order": lambda x: np.add(x, 1, order="F"),
    "new axis": lambda x: np.expand_dims(x.T, 1)[None],
    "reshape": lambda x: x.T.reshape(x.shape, order="F"),
    "run": lambda x: x.T[..., 1:],
    "unaffected": lambda x: np.concatenate([x, x + x.T.sum()]),
    "constant": lambda x: BY_COLUMNS * x.sum(),
    "folded": lambda x: np.sort(BY_COLUMNS.T).T + x.sum(),
    "strided constant": lambda x: EVERY_OTHER + x.sum(),
    "branch": lambda x: x.T * 2 if x.sum() > 0 else x.T,
}


@pytest.mark.parametrize("name", IN_A_CERTAIN_ORDER)
def test_a_certain_order_is_seen(name):
    make = IN_A_CERTAIN_ORDER[name]

    def observe(x):
        y = make(x)
        return y.ravel("K"), y.flatten("A"), y.reshape(-1, 1, order="A"), y.flags.c_contiguous, y.flags["F"]

    assert_agrees(observe, *MATRICES, settings=(True,))


def test_three_axes_and_gaps():
    def observe(x):
        y = x.transpose(1, 2, 0)
        return y.ravel("K"), y[::-1, ::2].ravel("K"), (y[:, 0] * 2).ravel("K"), y.ravel("A"), np.isfortran(y)

    assert_agrees(observe, *CUBES)


def test_strides_and_nditer():
    def observe(x):
        y = np.asfortranarray(x)
        walk, seen = np.nditer(y, ["multi_index", "c_index"]), []
        for value in walk:
            seen.append((float(value), walk.index, walk.multi_index[0]))
        return y.strides, seen, np.lib.stride_tricks.as_strided(y, (3,), (4,)), EVERY_OTHER.strides

    assert_agrees(observe, *MATRICES[:2])


@pytest.mark.parametrize("order", "CFKA")
def test_ravel_is_a_view_only_in_the_order_of_the_memory(order):
    def mark(x):
        y = np.zeros(x.shape, order="F")
        y.ravel(order)[1] = 1
        return y

    assert_agrees(mark, *MATRICES[:4])


def test_a_loop_keeps_an_order_or_loses_it():
    def keeps(x, n):
        y = x.T
        for _ in range(n):
            y = y * 2
        return y.ravel("K")

    def loses(x, n):
        for _ in range(n):
            flat = x.ravel("K")  # here
            x = x.T * flat[1]
        return x

    assert_agrees(keeps, (floats(2, 3), 2), (floats(4, 2), 0))
    assert_refused(loses, (floats(3, 3), 2), "lies in memory")


def test_an_uncertain_order_is_refused():
    def mixed(x):
        return (x.T + x).ravel("K")  # here

    def listed(x):
        return [row.T for row in x][-1].ravel("K")  # here

    def picked(x):
        y = x[:, np.array([0, 1])]
        y.ravel()[0] = 1  # here
        return y

    def stretched(x):
        return np.array(np.broadcast_to(x[0], (2, 3))).ravel("K")  # here

    def base(x):
        return x if BY_COLUMNS[1:].base is None else -x  # here

    assert_refused(mixed, (floats(3, 3),), "lies in memory")
    assert_refused(listed, (floats(2, 3, 4),), "lies in memory")
    assert_refused(picked, (floats(3, 3),), "may or may not")
    assert_refused(stretched, (floats(3, 3),), "lies in memory")
    assert_refused(base, (floats(3),), "memory")


def test_a_matrix_constant_is_refused():
    weights = np.eye(2).view(np.matrix)

    def product(x):
        return x * weights  # here

    assert_refused(product, (floats(2, 2),), "matrix")


@pytest.mark.parametrize(
    "same", [lambda x: np.diff(x, n=0), lambda x: np.linalg.matrix_power(x, 1), lambda x: np.ix_(x[0], x[1])[1]]
)
def test_a_function_that_returns_its_argument_or_a_view_of_it(same):
    def bump(x):
        x = x.copy()
        same(x)[0] += 1
        return x

    assert_agrees(bump, (floats(3, 3),), (floats(2, 2),))
