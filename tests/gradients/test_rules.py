"""Each operator's rule, against finite differences. Every size is symbolic unless a test fixes it."""

import numpy as np
import pytest
from gradients.differences import assert_derivatives, gradient_graph, reals

from py2onnx import ops as op
from py2onnx.errors import Refusal

SINGLE = {"step": 1e-2, "tolerance": 5e-3}  # for what the runtime computes in float32


def fixed(x, *shape):
    return op.Reshape(x, [x.size_of(axis) if size is None else size for axis, size in enumerate(shape)])


def test_functions_of_one_argument():
    names = "Neg Abs Exp Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Atanh Erf Sigmoid Softplus Softsign Relu"
    names += " LeakyRelu Elu Selu Floor Softmax LogSoftmax"

    def build(x):
        positive = [op.Log(x + 2), op.Sqrt(x + 2), op.Reciprocal(x + 2), op.Acosh(x + 3)]
        return (
            [getattr(op, name)(x) for name in names.split()] + positive + [op.HardSigmoid(x * 5), op.Clip(x, -0.3, 0.4)]
        )

    assert_derivatives(build, (reals(3, 4) * 0.9,), (reals(0, 2),))


@pytest.mark.parametrize("name", "Add Sub Mul Div Pow Mod Max Min PRelu".split())
def test_sizes_may_turn_out_to_be_one(name):
    shapes = [((2, 3, 4), (3, 4)), ((2, 3, 4), (1, 4)), ((2, 3, 4), (1, 1)), ((2, 0, 4), (1, 4))]
    shapes += [] if name == "PRelu" else [((2, 1, 4), (3, 1)), ((1, 1, 1), (3, 4))]
    low = -1 if name == "PRelu" else 0.5
    assert_derivatives(
        getattr(op, name), *((reals(*a, low=low, high=2), reals(*b, low=0.5, high=2)) for a, b in shapes)
    )


INDICES = np.array([[2, -1], [0, 2]])
MOVEMENTS = {
    "where": lambda x: op.Where(x[0] > 0, x, x[:, :1] * x[:1]),
    "reshape": lambda x: op.Squeeze(op.Unsqueeze(op.Reshape(op.Transpose(x, [1, 2, 0]), [-1, x.size_of(0)]), [1]), [1]),
    "expand": lambda x: [op.Expand(x[:, :1], [2, 1, 5, 1]), op.Tile(x, [2, x.size_of(0), 1])],
    "concat": lambda x: op.Split(op.Concat([x, x * x, x[:, :1]], 1), [1, x.size_of(1), x.size_of(1)], 1)[::2],
    "slice": lambda x: [x[1:, :-1], x[::-1, ::2, -2:], x[:, 5:1:-2], x[7:], x[-9:2], x[x.size_of(1) - 4 :]],
    "pad": lambda x: [op.Pad(x, [1, 0, 2, 0, 4, 1], mode=mode) for mode in ("constant", "edge", "reflect", "wrap")],
    "pad with a value": lambda x: op.Pad(x, [1, 0, -1, 0, 2, 1], x[0, 0, 0]),
    "triangle": lambda x: [op.Trilu(x, 1), op.Trilu(x, -1, upper=0)],
    "gather": lambda x: [x[-1], x[0], x[:, 1], op.Gather(x, INDICES, 1), op.Gather(x, INDICES.astype(np.int32), 2)],
    "gather elements": lambda x: op.GatherElements(x, INDICES[None], 2),
    "gather points": lambda x: [op.GatherND(x, INDICES[None]), op.GatherND(x[:2], INDICES[..., None], batch_dims=1)],
    "compress": lambda x: [op.Compress(x, x[0, :, 0] > 0, 1), op.Compress(x, op.Reshape(x, [-1]) > 0)],
    "scatter": lambda x: [
        op.ScatterND(x, [[1], [0], [1]], op.Sin(x[:3]) * 2, how) for how in ("none", "add", "mul", "max", "min")
    ],
    "scatter elements": lambda x: [
        op.ScatterElements(x, [[[1, 1], [0, 2]]], op.Sin(x[:1, :2, :2]), 2, how) for how in ("none", "add", "mul")
    ],
    "reductions": lambda x: [
        getattr(op, f"Reduce{name}")(x, axes, keepdims)
        for name in "Sum Mean Prod Max Min LogSumExp".split()
        for axes, keepdims in (([0, 2], 0), ([1], 1))
    ],
    "cumulative": lambda x: [op.CumSum(x, 1), op.CumSum(x, 2, exclusive=1, reverse=1)],
    "sorting": lambda x: [op.TopK(x, 2, 1)[0], op.TopK(x, 1, 0, largest=0)[0], op.Unique(x)[0]],
    "global pooling": lambda x: [op.GlobalMaxPool(x), op.GlobalAveragePool(x)],
    "range": lambda x: op.Range(x[0, 0, 0], 3.0, x[0, 0, 1] + 1.5),
    "diagonals": lambda x: [op.Einsum([x[:3, :3]], "iij->j"), op.Einsum([x[:3, :3], x[0]], "iij,kj->ik")],
    "determinant": lambda x: op.Det(x[:, :3, :3]),
}


@pytest.mark.parametrize("name", MOVEMENTS)
def test_operator(name):
    assert_derivatives(MOVEMENTS[name], (reals(3, 4, 5),), (reals(4, 3, 3),))


def test_product_with_zeros():
    x = np.array([[2.0, 0, 3], [0, 0, 5], [1, 2, 4]])
    assert_derivatives(lambda x: op.ReduceProd(x, [1]), (x,))


@pytest.mark.parametrize(
    "shapes",
    [
        [((3,), (3,))],
        [((2, 3), (3,))],
        [((3,), (3, 2))],
        [((4, 2, 3), (3,))],
        [((3,), (4, 3, 2))],
        [((2, 3), (3, 4)), ((0, 3), (3, 4))],
        [((5, 2, 3), (3, 4))],
        [((2, 3), (5, 3, 4))],
        [((5, 2, 3), (2, 5, 3, 4)), ((1, 2, 3), (2, 5, 3, 1)), ((5, 1, 3), (2, 1, 3, 4))],
    ],
)
def test_matrix_product(shapes):
    assert_derivatives(op.MatMul, *((reals(*a), reals(*b)) for a, b in shapes))


def test_gemm():
    def build(a, b, c):
        flips = [(0, 0), (0, 1), (1, 0), (1, 1)]
        return [op.Gemm(a.T if p else a, b.T if q else b, c, 0.5, 2.0, p, q) for p, q in flips]

    assert_derivatives(build, (reals(2, 3), reals(3, 4), reals(4)), (reals(1, 2), reals(2, 3), reals(1)))


def test_einsum_broadcasts():
    shapes = [((2, 3, 4), (2, 4)), ((2, 3, 4), (1, 4)), ((2, 3, 1), (2, 4))]
    assert_derivatives(
        lambda a, b: [op.Einsum([a, b], "btw,bw->bt"), op.Einsum([a, b], "btw,bv->v")],
        *((reals(*a), reals(*b)) for a, b in shapes),
    )


WINDOWS = [
    {"strides": [1, 1], "pads": [1, 0, 1, 2]},
    {"strides": [2, 3], "pads": [1, 2, 0, 1], "dilations": [2, 1], "group": 2},
    {"strides": [3], "pads": [2, 2], "group": 4},
    {"strides": [1, 2, 2], "dilations": [1, 1, 2]},
]


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_convolutions(window, dtype):
    n, group = len(window["strides"]), window.get("group", 1)
    kernel = (4, 4 // group, *(3, 2, 2)[:n])

    def build(x, w, b):
        w = fixed(w, *kernel)
        return [
            op.Conv(x, w, b, **window),
            op.ConvTranspose(x, w, b, output_padding=[k - 1 for k in window["strides"]], **window),
        ]

    sizes = [(2, 4, *(7, 6, 5)[:n]), (1, 4, *(8, 7, 4)[:n])]
    cases = [tuple(reals(*shape).astype(dtype) for shape in (size, kernel, (4,))) for size in sizes]
    assert_derivatives(build, *cases, **({"step": 0.5, "tolerance": 1e-3} if dtype == np.float32 else {}))


@pytest.mark.parametrize("window", [([2, 3], [2, 2], [0, 1, 1, 2]), ([3], [1], [1, 1]), ([2, 2, 2], [2, 1, 3], None)])
def test_pooling(window):
    def build(x):
        return [op.MaxPool(x, *window), op.AveragePool(x, *window), op.AveragePool(x, *window, count_include_pad=1)]

    n = len(window[0])
    assert_derivatives(build, (reals(2, 3, *(6, 5, 4)[:n]),), (reals(1, 2, *(3, 8, 6)[:n]),))


def test_normalisations():
    def build(x, a, b):
        return [
            op.BatchNormalization(x, a, b, a * b, a * a + 1),
            op.LayerNormalization(op.Transpose(x, [0, 2, 1]), a, b),
            op.LRN(x, 3, 0.5),
            op.LRN(x, 4, 0.5),
        ]

    assert_derivatives(build, (reals(2, 5, 3), reals(5), reals(5)), (reals(1, 2, 4), reals(2), reals(2)))


def test_blocks():
    def build(x):
        return [op.DepthToSpace(x, 2), op.DepthToSpace(x, 2, "CRD"), op.SpaceToDepth(x, 2)]

    assert_derivatives(build, (reals(2, 8, 2, 4),))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode):
    def build(x):
        sizes = [*x.shape[:2], x.size_of(2) * 2 + 1, 3]
        return [op.Resize(x, sizes, mode, corners) for corners in ("half_pixel", "align_corners", "asymmetric")]

    assert_derivatives(
        build, *((reals(*shape).astype(np.float32),) for shape in [(2, 2, 3, 5), (1, 1, 2, 3)]), **SINGLE
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode):
    def build(x, grid):
        ways = [("zeros", 1), ("zeros", 0), ("border", 0), ("reflection", 0), ("reflection", 1)]
        ways = ways[::2] if mode == "cubic" else ways
        return [op.GridSample(x, fixed(grid, None, None, None, 2), mode, *way) for way in ways]

    assert_derivatives(build, (reals(2, 2, 4, 5), reals(2, 3, 2, 2) * 1.5), tolerance=1e-5)


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("LSTM", {"direction": "bidirectional"}),
        ("GRU", {"direction": "reverse", "linear_before_reset": 1}),
        ("GRU", {}),
        ("RNN", {"direction": "bidirectional", "activations": ["Relu", "Tanh"]}),
    ],
)
def test_recurrent(kind, attributes):
    sides, rows = 1 + (attributes.get("direction") == "bidirectional"), 2 * {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]

    def build(x, w, r, b, lengths, *states):
        operands = [x, fixed(w, sides, rows, 3), fixed(r, sides, rows, 2), fixed(b, sides, 2 * rows)]
        layer = getattr(op, kind)
        return [*layer(*operands, lengths, *states, **attributes), layer(*operands[:3], **attributes)[0]]

    def case(steps, *lengths):
        weights = reals(sides, rows, 3), reals(sides, rows, 2), reals(sides, 2 * rows)
        states = [reals(sides, len(lengths), 2) for _ in range(1 + (kind == "LSTM"))]
        return reals(steps, len(lengths), 3), *weights, np.array(lengths), *states

    assert_derivatives(build, case(4, 2, 4, 0), case(1, 1), case(0, 0, 0))


@pytest.mark.parametrize("attributes", [{"clip": 0.7}, {"input_forget": 1}])
def test_lstm_options_against_the_native_operator(attributes):
    def build(x, w, r, p):
        return op.LSTM(x, fixed(w, 1, 8, 3), fixed(r, 1, 8, 2), p=fixed(p, 1, 6), **attributes)

    case = tuple(reals(*shape).astype(np.float32) for shape in [(3, 2, 3), (1, 8, 3), (1, 8, 2), (1, 6)])
    assert_derivatives(build, case, step=1e-3, tolerance=5e-3)


def test_an_empty_batch():
    def build(x, w):
        y = op.Conv(x, fixed(w, 2, 2, 3, 3), strides=[2, 2])
        return [op.MaxPool(y, [2, 2]), op.AveragePool(y, [2, 2]), op.ConvTranspose(y, fixed(w, 2, 2, 3, 3))]

    assert_derivatives(build, (reals(0, 2, 6, 7).astype(np.float32), reals(2, 2, 3, 3).astype(np.float32)), **SINGLE)


def test_an_operator_without_a_rule_is_refused_at_its_line():
    def build(x):
        return op.Tensor(op.current().emit("Mish", [x.value], [x.value.type])[0])

    with pytest.raises(Refusal, match="Mish") as caught:
        gradient_graph(build, (reals(3),))
    assert caught.value.stack[0].lineno == 14
