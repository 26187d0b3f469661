"""What the builders decide at compile time: types, folding, errors, pins."""

import numpy as np
import pytest
from ops.graphs import Compiled, Sketch, assert_same, sample

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Region, SequenceType, TensorType, Value, dims
from py2onnx.ops.builder import Builder


@pytest.fixture
def g():
    with Sketch() as sketch:
        yield sketch


def test_weak_scalars_promote_as_in_numpy_2(g):
    n, flag, real = (g.input(dtype, weak=True) for dtype in ("int64", bool, "float64"))
    half, labels = g.input("float16", "n"), g.input("int32", "n")
    results = [half * real, labels + n, labels * real, labels / n, flag + flag, flag & flag, n / n, n**-1, ~flag]
    assert [(str(x.dtype), x.weak) for x in results] == [
        *((dtype, False) for dtype in ("float16", "int32", "float64", "float64")),
        *((dtype, True) for dtype in ("int64", "bool", "float64", "float64", "int64")),
    ]
    assert (np.float64(2) * half).dtype == np.float64


def test_sizes_stay_symbolic(g):
    x = g.input("f4", "n", "m")
    n, m = x.dims
    assert (x.shape[1] * 2 // 2).value.sizes == (m,)
    assert x[1:].dims == x[:-1].dims and x[::-1].dims == (n, m)
    assert op.Reshape(x, [x.shape[1], -1]).dims == (m, n)
    assert op.known(x.shape[0] >= 0) is True and op.known(x.shape[0] * 3 // 3 - x.shape[0]) == 0
    assert op.known(x.shape[0] > 0) not in (True, False)
    k = g.input("int64", weak=True)
    assert op.full([k + 1], 0.0).dims == op.full([1 + k], 1.0).dims


def test_size_is_read_from_where_it_began(g):
    x = g.input("f4", "n", 3)
    assert op.Exp(x).shape[0].value is x.shape[0].value


def test_identities_emit_nothing(g):
    x, c = g.input("f4", "n", 3), g.input(bool)
    same = [x.astype("f4"), op.Reshape(x, [-1, 3]), op.Expand(x, [1, 3]), x[:, :5], x * 1, op.Where(c, x, x), x[...]]
    assert all(y.value is x.value for y in same)
    assert all(y.value is c.value for y in (op.Where(c, True, False), c & True, c | False))
    assert g.ops() == []
    assert (~~c).value is c.value and x.T.T.value is x.value


def test_constants_fold_but_weights_and_blow_ups_do_not(g):
    a = sample("f4", 3, 3)
    assert_same((op.Tanh(op.tensor(a).T @ a)[::-1, 1] // 0.25).const, np.tanh(a.T @ a)[::-1, 1] // 0.25)
    assert g.ops() == []
    assert (op.tensor(Value(TensorType(a.dtype, a.shape), weight=a)) * 2).const is None
    assert op.full([1000, 1000], 0.0).const is None
    assert op.Gather(a, np.array([7])).const is None


def test_rebuilding_on_constants_gives_what_the_runtime_does(g):
    arrays = sample("f4", 4, 3), np.array([2, 0])
    x, at = map(g.like, arrays)
    wide = op.Expand(at[:, None], [2, x.shape[1]])
    results = [
        op.Pad(x, [1, 0, 0, 2], 5.0),
        op.Tile(x[::-1, 1:], [2, 1]),
        op.ScatterElements(x, wide, op.GatherElements(x, wide), reduction="add"),
        op.ScatterND(x, at[:, None], -op.GatherND(x, at[:, None])),
        op.Compress(x, x[0] > 0, 1),
        op.Einsum([x, x], "ij,kj"),
        op.Gemm(x, x, 1.0, 2.0, transA=1),
        op.Det(x[:3]),
        op.Trilu(op.CumSum(x, 1), -1),
        op.ReduceLogSumExp(op.Clip(x, -1, 1) % 0.75, [0]),
        op.ReduceMean(x, keepdims=0),
        op.ArgMin(x, 1),
        op.NonZero(at),
        op.Div(at - 5, 2) << 2,
        op.arange(x.shape[0], 0, -1),
        *op.TopK(x, 2, 0),
        *op.Unique(op.Round(x)),
        *op.Split(x, 2),
    ]
    g.finish(results)
    with Builder(Region()).active():
        copies = {p: op.tensor(array).value for p, array in zip(g.graph.body.parameters, arrays)}
        for node in g.graph.body.nodes:
            copies.update(zip(node.outputs, op.rebuild(node, [copies.get(x, x) for x in node.inputs])))
    Compiled(g.graph).assert_gives(arrays, [copies[result.value].const for result in results])


@pytest.mark.parametrize(
    "build, kind",
    [
        (lambda x: x + x[:, :2], ValueError),
        (lambda x: x @ x, ValueError),
        (lambda x: op.Reshape(x, [4, -1]), ValueError),
        (lambda x: op.Concat([x, x.T]), ValueError),
        (lambda x: op.ReduceSum(x, [2]), np.exceptions.AxisError),
        (lambda x: x[2], IndexError),
        (lambda x: x[0, 0, 0], IndexError),
        (lambda x: x[1.5:], TypeError),
        (lambda x: x & x, TypeError),
        (lambda x: x.astype("int8") + 200, OverflowError),
        (lambda x: op.check(False, KeyError, "k"), KeyError),
    ],
)
def test_what_numpy_would_raise(g, build, kind):
    with pytest.raises(Raised) as caught:
        build(g.input("f4", 2, 3))
    assert type(caught.value.exception) is kind


@pytest.mark.parametrize(
    "build", [bool, int, lambda x: x.astype(complex).astype(float), lambda x: op.pin(x * 2, "the axis")]
)
def test_refusals(g, build):
    with pytest.raises(Refusal):
        build(g.input("int64"))


def test_check_is_not_repeated_where_it_has_run(g):
    ok = g.input(bool)
    op.cond(g.input(bool), lambda: op.check(ok, ValueError, "a"), lambda: None)
    start = g.builder.checkpoint()
    op.check(ok, ValueError, "b")
    g.builder.rewind(start)
    op.check(ok, ValueError, "c")
    op.check(ok, ValueError, "c")
    assert [node.failure.message for node in g.graph.body.walk() if node.failure] == ["a", "c"]


def test_loop_index_is_known_to_be_in_range(g):
    x = g.input("f4", "n")
    op.loop(x.shape[0] - 1, None, [], lambda i: (None, [], [x[i], x[i + 1], x[-1 - i], x[i + 2]]))
    gathers = [node for node in g.graph.body.nodes[-1].regions[0].nodes if node.op == "Gather"]
    assert [node.failure is not None for node in gathers] == [False, False, False, True]


def test_pins(g):
    x, k = g.input("f4", "n", "m"), g.input("int64", weak=True)
    g.builder.examples[k.value] = np.array(3)
    assert op.pin(x.shape[0] + 1, "the length") == 5 and x.dims[0] == 4 and "Check" not in g.ops()
    assert op.pin(k * 2 > x.shape[1], "the flag") is True and "Check" in g.ops()
    assert len(g.builder.warnings) == 2


def test_weight_forces_a_size_only_where_it_is_always_used(g):
    x, w = g.input("f4", "n", "m"), np.ones((4, 2), "f4")
    op.cond(g.input(bool), lambda: x @ w, lambda: x[:, :2])
    assert not g.builder.pinned
    with pytest.raises(Raised):
        x @ w[:3]
    x @ w
    assert x.dims[1] == 4 and not g.builder.warnings


def test_may_raise(g):
    x, y, i = g.input("f4", "n", 3), g.input("f4", "m", 3), g.input("int64")
    safe = [x + x, x + x[0], x[:, 1], x @ x.T, op.Concat([x, y]), op.Reshape(x, [-1]), op.zeros_like(x), x[i:]]
    assert [op.may_raise(z.value.node) for z in safe] == [None] * len(safe)
    risky = [x + y, x.T @ y, op.Concat([x, y], 1), op.Reshape(x, [-1, 2]), op.full([i], 0.0), op.ArgMax(x)]
    assert [op.may_raise(z.value.node) for z in risky] == [ValueError] * len(risky)
    assert op.may_raise(x[i].value.node) is op.may_raise(op.Gather(x, 0).value.node) is IndexError


def test_sequence_sizes(g):
    x = g.input("f4", "n", 3)
    ragged = op.SequenceConstruct([x, op.Concat([x, x])])
    assert ragged.type.shape == (None, 3)
    examples = Value(SequenceType(x.dtype, (None, 3), (7, None)))
    g.graph.body.add_parameter(examples)
    first, second = (op.SequenceAt(examples, index).dims[0] for index in (0, 1))
    assert first != second and dims.example(first) == 7
    with pytest.raises(Refusal, match="one dtype and rank"):
        op.SequenceInsert(ragged, x[0])
