"""Indexing, for reading and for writing, and what shares memory with what."""

import numpy as np
import pytest
from ops.numpy_rows import SIZES, Row, table
from oracle import assert_agrees, assert_refused, floats, ints, operators

# Each is given `a` of shape (n, m, k), a Python int, indices for the first two axes, and a mask of shape (n, m).
INDICES = [
    lambda i, p, q, mask: i,
    lambda i, p, q, mask: (0, -1, i),
    lambda i, p, q, mask: (slice(None), i),
    lambda i, p, q, mask: (i, slice(1, None), slice(None, None, -1)),
    lambda i, p, q, mask: (slice(i, None, 2), ..., slice(None, i)),
    lambda i, p, q, mask: (slice(None, None, i), None, 0),
    lambda i, p, q, mask: (slice(-2, i, -1), slice(1, -1)),
    lambda i, p, q, mask: (None, ..., None),
    lambda i, p, q, mask: (),
    lambda i, p, q, mask: p,
    lambda i, p, q, mask: (slice(1, None), q),
    lambda i, p, q, mask: (p, q),
    lambda i, p, q, mask: (p[:, None], q, slice(1, None)),
    lambda i, p, q, mask: (p, slice(None), [0]),
    lambda i, p, q, mask: (0, slice(None), [0, -1]),
    lambda i, p, q, mask: (slice(None), q, 0),
    lambda i, p, q, mask: (slice(None), q, ..., 0),
    lambda i, p, q, mask: (p, None, q),
    lambda i, p, q, mask: (..., [[0], [-1]]),
    lambda i, p, q, mask: [],
    lambda i, p, q, mask: [i, 0],
    lambda i, p, q, mask: range(i),
    lambda i, p, q, mask: p[0],
    lambda i, p, q, mask: np.array(i),
    lambda i, p, q, mask: mask,
    lambda i, p, q, mask: (mask, 0),
    lambda i, p, q, mask: (mask, [0]),
    lambda i, p, q, mask: mask.any(1),
    lambda i, p, q, mask: (slice(None), mask.any(0)),
    lambda i, p, q, mask: (0, None, mask.any(0)),
    lambda i, p, q, mask: (slice(None), i > 0),
    lambda i, p, q, mask: np.ix_(p, mask.any(0)),
    lambda i, p, q, mask: np.nonzero(mask),
]


@pytest.mark.parametrize("index", INDICES, ids=lambda index: f"line{index.__code__.co_firstlineno}")
def test_index(index):
    def program(a, *parts):
        key = index(*parts)
        filled, replaced, added = a.copy(), a.copy(), a.copy()
        filled[key] = 7
        replaced[key] = a[key] * 2
        added[key] += 1.5
        return a[key], filled, replaced, added

    example = iter([1])
    number = lambda **sizes: next(example, np.random.randint(-3, 4))
    Row(program, "f4 n m k", number, "i8<n k", "i4<m k", "? n m", sizes=SIZES + SIZES[:3]).check("f4")


def assigning(index):
    def program(a, value):
        a[index] = value
        return a

    return program


def through(view):
    def program(a):
        part = view(a)
        part *= 2
        a += 1
        return a, part

    return program


def in_place(write):
    def program(a, *args):
        alias = a[:]
        write(a, *args)
        return alias

    return program


def add_in_place(a, b):
    a += b
    return a


def set_flat(a, i):
    a.flat[i] = [1, 2]
    a.flat[:: a.shape[1] + 1] += 1
    return a, a.flat[i], len(a.flat), [x for x in a.flat], np.sum(a.flat)


test_assignment = table(
    Row(assigning(0), "f4 n m", "f8 m"),
    Row(assigning(0), "f4 n m", "f4 1 1 m"),
    Row(assigning(np.s_[:, :1]), "f4 n m", "f4 k", sizes=SIZES[3:4] + SIZES[:4]),
    Row(assigning(np.s_[1:3]), "i4 n m", "f4 m"),
    Row(assigning(np.s_[:]), "u1 n", "k"),
    Row(assigning(0), "u1 n", "int", sizes=[{"n": 1}] * 6),
    Row(assigning(0), "i4 n", "float"),
    Row(assigning(0), "? n 2", [0, 2]),
    Row(assigning([0, 0, -1]), "f4 n", "f4 3"),
    Row(add_in_place, "f4 n", "f8 m", sizes=SIZES[1:] + [{"n": 1, "m": 3}, {"n": 3, "m": 1}]),
    Row(set_flat, "f4 n m", "i8<n 3"),
    Row(lambda a, mask: a[mask], "f4 n", "? m", sizes=SIZES[1:5]),
)

test_views = table(
    Row(through(lambda a: a.T[1:]), "f4 n m"),
    Row(through(lambda a: a.reshape(-1)[::2]), "f4 n m"),
    Row(through(lambda a: a[1:].ravel()), "f4 n m"),
    Row(through(lambda a: a[0, 0, ...]), "f4 n m"),
    Row(through(lambda a: np.flip(a, 1)[:, :2]), "f4 n m"),
    Row(through(lambda a: np.array_split(a, 2)[1]), "f4 n m"),
    Row(through(lambda a: np.atleast_3d(a).squeeze(2).view()), "f4 n m"),
    Row(through(lambda a: np.ascontiguousarray(a)), "f4 n m"),
    Row(through(lambda a: a[[0]]), "f4 n m"),
    Row(through(lambda a: a.flatten()), "f4 n m"),
    Row(through(lambda a: a[0, 0]), "f4 n m"),
)

test_writers = table(
    Row(in_place(lambda a: a.fill(2.5)), "x n m", dtypes=("f4", "i4")),
    Row(in_place(lambda a: a[1:].sort(axis=0)), "f4 n m"),
    Row(in_place(lambda a, b: np.copyto(a, b, where=a > 0)), "f4 n m", "f8 m"),
    Row(in_place(lambda a, i, v: np.put(a, i, v)), "f4 n m", "i8<n 4", "f4 k", sizes=SIZES[:5]),
    Row(in_place(lambda a, i: a.put(i, 5, mode="wrap")), "f4 n m", "i8 4"),
    Row(in_place(lambda a, v: np.place(a, a > 0, v)), "f4 n m", "f4 k"),
    Row(in_place(lambda a, v: np.putmask(a, a > 0, v)), "f4 n m", "f4 k"),
    Row(in_place(lambda a, i: np.put_along_axis(a, i, 9, 1)), "f4 n m", "i8<m n 2"),
    Row(in_place(lambda a: np.fill_diagonal(a, np.inf)), "f4 n m"),
    Row(in_place(lambda a, v: np.fill_diagonal(a, v, wrap=True)), "f4 n k", "f4 2"),
    Row(in_place(lambda a: np.fill_diagonal(a, 1)), "f4 n n n"),
    Row(in_place(lambda a: np.nan_to_num(a, copy=False)), "f4! n m"),
    Row(in_place(lambda a: np.clip(a, 0, 1, out=a)), "f4 n m"),
    Row(in_place(lambda a: np.negative.at(a, [0, 0, -1])), "f4 n m"),
)

test_selection = table(
    Row(
        lambda a: (np.where(a > 0, a, 0), np.where(a, 1, 2.0), np.where(a > 0), np.argwhere(a), np.flatnonzero(a)),
        "i4 n m",
    ),
    Row(
        lambda a, i: (a.take(i), np.take(a, i, 0), np.take(a, i * 3, 1, mode="wrap"), a.take(i, mode="clip")),
        "f4 n m",
        "i8<n k",
    ),
    Row(lambda a, i: (np.take_along_axis(a, i, 1), np.take_along_axis(a, i[:1], 1)), "f4 n m", "i8<m n k"),
    Row(lambda a, c: (np.compress(c, a, 0), a.compress(c), np.extract(a > 0, a)), "f4 n m", "? n"),
    Row(lambda a, i: (np.choose(i, [a, 1, -a]), np.choose(i, np.stack([a, a * 2]), mode="clip")), "f4 n", "i8+3 n"),
    Row(lambda a: (np.select([a < -1, a > 1], [a * 2, 5]), np.select([a > 0], [1], np.nan)), "f4 n"),
    Row(lambda a: (np.trim_zeros(a), np.trim_zeros(a, "f"), np.trim_zeros(a, "b")), "i8+2 n", sizes=SIZES * 2),
)


def test_an_element_is_written_with_one_scatter():
    def f(table, i, j):
        table[i, j] = table[j, i] + 1
        table[i] += 2
        return table

    program = assert_agrees(f, (ints(3, 3), 1, 2), (ints(5, 5), -1, 0), failing=[(ints(2, 2), 2, 0)])
    assert operators(program)["ScatterND"] == 2


def test_a_write_that_depends_on_the_memory_order():
    def f(a):
        doubled = a.T * 2  # in Fortran's order, so `ravel` copies it
        doubled.ravel()[0] = 0
        return doubled

    assert_agrees(f, (floats(3, 4),), (floats(1, 4),))


def test_a_broadcast_view_is_read_only():
    def f(a):
        np.broadcast_to(a, (2, 3))[0] = 1  # here

    assert_refused(f, (floats(3),), "read-only")


def test_an_in_place_operator_keeps_the_kind():
    def f(a):
        a += 0.5  # here

    assert_refused(f, (ints(3),), "Cannot cast")
