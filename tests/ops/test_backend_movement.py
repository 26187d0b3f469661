"""Indexing, shapes and sequences against NumPy. Each comparison also tests the inferred symbolic sizes."""

import itertools

import numpy as np
import onnxruntime as ort
import pytest
from ops.graphs import all_nodes, assert_matches, compiled, sample

from py2onnx import ops as op

DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64".split()
BOUNDS = [None, 0, 1, 3, -1, -2, -5, 2**31 - 1, 10**30, -(10**30)]


@pytest.mark.parametrize("step", [None, 2, -1, -3])
def test_constant_slices(step):
    def slices(x):
        return [x[start:stop:step] for start, stop in itertools.product(BOUNDS, BOUNDS)]

    assert_matches(slices, slices, *((np.arange(n),) for n in (4, 0, 1, 2, 7)))


def test_run_time_slices():
    def slices(x, a, b, c):
        n = x.shape[0]
        return [x[a:b:c], x[a::c], x[:b:c], x[::c], x[a:b], x[a:b:-1], x[: n // 2], x[n - 1 :], x[-n:], x[n::-2, ::-1]]

    numbers = [-6, -2, -1, 0, 1, 3, 2**63 - 1]
    cases = itertools.product([sample("f4", 4, 2), sample("f4", 0, 2)], numbers, numbers, [1, 2, -1, -2])
    assert "step cannot be zero" in assert_matches(slices, slices, *cases).errors(sample("f4", 4, 2), 0, 1, 0)[0]


def test_basic_indexing():
    def picks(x, i):
        return [x[i], x[..., i], x[None, :, i, None], x[i, ::2, -1], x[..., None], x[1:, None, ..., 0], x[()]]

    assert_matches(picks, picks, (sample("f4", 2, 3, 4), 1), (sample("f4", 3, 3, 3), -3))


@pytest.mark.parametrize("dtype", DTYPES)
def test_rearranging(dtype):
    def build(x):
        n, m = x.shape
        return [
            op.Reshape(x, [m, n]),
            op.Reshape(x, [-1, 1]),
            op.Tile(x, [2, n]),
            op.Expand(x[:, None], [n, 3, m]),
            op.Concat([x, x[:, :1]], -1),
            op.Pad(x, [1, 0, 2, n], 1),
            op.Trilu(x, 1),
            op.Trilu(x, -n + 1, upper=0),
            op.full([m, 2], 1, dtype),
            op.Compress(x, op.arange(m) > 0, 1),
            op.Gather(x, op.arange(m)[::-1], 1),
            *op.Split(x, [m // 2, m - m // 2], 1),
        ]

    def reference(x):
        n, m = x.shape
        return [
            x.reshape(m, n),
            x.reshape(-1, 1),
            np.tile(x, [2, n]),
            np.broadcast_to(x[:, None], [n, 3, m]),
            np.concatenate([x, x[:, :1]], -1),
            np.pad(x, [(1, 2), (0, n)], constant_values=1),
            np.triu(x, 1),
            np.tril(x, -n + 1),
            np.ones([m, 2], dtype),
            x[:, 1:],
            x[:, ::-1],
            *np.split(x, [m // 2], 1),
        ]

    assert_matches(build, reference, *((sample(dtype, *shape),) for shape in [(2, 3), (4, 1), (0, 2), (3, 0), (0, 0)]))


def test_run_time_size_may_be_minus_one():
    x = sample("f4", 12)
    assert_matches(lambda x, n: op.Reshape(x, [n, 2]), lambda x, n: x.reshape(n, 2), (x, 6), (x, -1)).errors(x, 5)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pad_modes(mode):
    cases = [(sample("f4", 4, 5), 2), (sample("f4", 2, 3), 7), (sample("f4", 1, 1), 2), (sample("f4", 3, 3), 0)]
    assert_matches(
        lambda x, k: op.Pad(x, [k, 0, 1, k], mode=mode), lambda x, k: np.pad(x, [(k, 1), (0, k)], mode), *cases
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_scatter_and_gather(dtype):
    ufuncs = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum, "none": None}

    def build(x, at, new):
        wide = op.Expand(at[:, None], new.shape)
        return [
            *(op.ScatterND(x, at[:, None], new, reduction) for reduction in ufuncs),
            *(op.ScatterElements(x, wide, new, 0, reduction) for reduction in ufuncs),
            op.GatherND(x, at[:, None]),
            op.GatherElements(x, wide),
        ]

    def reference(x, at, new):
        results = [x.copy() for _ in ufuncs]
        for result, ufunc in zip(results, ufuncs.values()):
            ufunc.at(result, at, new) if ufunc else result.__setitem__(at, new)
        return [*results, *results, x[at], x[at]]

    cases = [(4, 2, [0, -1, 0]), (4, 2, []), (0, 2, []), (3, 0, [1])]
    assert_matches(
        build, reference, *((sample(dtype, n, m), np.array(at, int), sample(dtype, len(at), m)) for n, m, at in cases)
    )


def test_ranges():
    cases = [(0, 5, 1), (5, -3, -2), (3, 3, 1), (4, 0, 1)]
    assert_matches(
        lambda a, b, c: [op.arange(a, b, c), op.arange(a, b, 3), op.arange(a, b, -2)],
        lambda a, b, c: [np.arange(a, b, c), np.arange(a, b, 3), np.arange(a, b, -2)],
        *cases,
    )
    assert_matches(op.Range, np.arange, (0.0, 1000.0, 0.1), (1.0, 0.0, -0.3), (1.0, 0.0, 0.5))


@pytest.mark.parametrize("dtype", ["float32", "int16", "bool", "float16"])
def test_sequences(dtype):
    def build(x, i):
        rows = op.SplitToSequence(x, keepdims=0)
        changed = op.SequenceInsert(op.SequenceErase(rows, i), x[0])
        parts = op.SplitToSequence(x, op.shape_tensor([0, x.shape[0]]))
        stacked = op.ConcatFromSequence(changed, 1, new_axis=1)
        return [op.SequenceAt(rows, i), stacked, op.ConcatFromSequence(changed), op.SequenceAt(parts, 0)]

    def reference(x, i):
        changed = [*np.delete(x, i, 0), x[0]]
        return [x[i], np.stack(changed, 1), np.concatenate(changed), x[:0]]

    assert_matches(build, reference, (sample(dtype, 3, 2), 1), (sample(dtype, 2, 4), -1), (sample(dtype, 2, 0), 0))


def test_splitting_no_rows_gives_an_empty_sequence():
    program = compiled(lambda x: op.SplitToSequence(x, keepdims=0), np.ones((2, 3)))
    assert program.runs(np.ones((0, 3))) == [[[]], [[]]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_random_draws_differ(dtype):
    x = np.zeros(500, dtype)
    for a, b in compiled(lambda x: [op.RandomUniformLike(x), op.RandomUniformLike(x)], x).runs(x):
        assert a.dtype == dtype and 0.4 < a.mean() < 0.6 and (a != b).any()


@pytest.mark.parametrize("reduction", ["add", "none"])
def test_repeated_indices_with_several_threads(reduction):
    def build(x, at, new):
        return op.ScatterND(x, op.Reshape(at, [*at.shape[:2], 2]), new, reduction)

    def reference(x, at, new):
        result, index = x.copy(), (at[..., 0], at[..., 1])
        np.add.at(result, index, new) if reduction == "add" else result.__setitem__(index, new)
        return result

    x, at = np.zeros((2, 3, 64), int), np.random.default_rng(0).integers(-2, 2, (100, 200, 2))
    new = sample(int, 100, 200, 64)
    cases = [(x, at, new), (x, at[:0], new[:0]), (x[..., :0], at, new[..., :0])]
    program = assert_matches(build, reference, *cases)
    program.errors(x, np.array([[[0, 3]]]), new[:1, :1])
    options = ort.SessionOptions()
    options.intra_op_num_threads = 4
    session = ort.InferenceSession(program.model.SerializeToString(), options)
    np.testing.assert_array_equal(session.run(None, program.feeds(cases[0]))[0], reference(*cases[0]))


def test_scatter_to_distinct_places_stays_one_node():
    def build(x):
        return op.ScatterND(x, op.arange(1, x.shape[0])[:, None], x[:-1])

    program = assert_matches(build, lambda x: np.concatenate([x[:1], x[:-1]]), (sample("f4", 4, 2),))
    assert "ScatterND" in [node.op_type for node in all_nodes(program.model.graph)]


@pytest.mark.parametrize("step", [1, -1])
def test_gather_of_a_range_is_not_a_slice(step):
    x = sample("float32", 4, 2)
    program = assert_matches(
        lambda x, a, b: op.Gather(x, op.arange(a, b, step)),
        lambda x, a, b: x[np.arange(a, b, step)],
        *[(x, a, b) for a, b in [(-2, 2), (3, -1), (0, -1), (1, 3)]],
    )
    program.errors(x, *(0, 6)[::step])
