"""NaN, infinities, long sums, saturation and the sign of zero: where the runtime's kernels go beyond rounding."""

import math

import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
import torch
from oracle import assert_agrees, assert_refused, floats, ints, operators

import py2onnx

SPECIALS = (np.nan, np.inf, -np.inf)


def agrees(model, *inputs, **options):
    return assert_agrees(model, *inputs, settings=(True,), **options)


def spoiled(x, value, at=7):
    x = x.copy()
    x.flat[at] = value
    return x


def with_each_spoiled(*args):
    """The arguments, then with each special value in each of them."""
    changed = [(*args[:at], spoiled(x, v), *args[at + 1 :]) for at, x in enumerate(args) for v in SPECIALS]
    return [args, *changed]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(xs, h, c, w, u):
    for x in xs:
        i, f, g, o = np.split(x @ w + h @ u, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
    return h, c


def test_fused_lstm_with_special_inputs_states_and_weights():
    inputs = with_each_spoiled(floats(5, 2, 3), floats(2, 8), floats(2, 8), floats(3, 32), floats(8, 32))
    assert operators(agrees(lstm, *inputs))["LSTM"] == 1


@pytest.mark.parametrize("activation", [np.tanh, lambda x: np.maximum(x, 0)])
def test_a_step_that_is_masked_by_multiplying_spreads_nan(activation):
    u = floats(4, 4)

    def encode(xs, lengths):
        h = np.zeros((xs.shape[1], 4), np.float32)
        for t in range(len(xs)):
            mask = (t < lengths).astype(np.float32)[:, None]
            h = mask * activation(xs[t] + h @ u) + (1 - mask) * h
        return h

    xs, lengths = floats(5, 2, 4), np.array([5, 2])
    inputs = [(spoiled(xs, value, at), lengths) for value in (0, *SPECIALS) for at in (1, -1)]
    assert operators(agrees(encode, *inputs))["RNN"] == 1


@pytest.mark.parametrize("link", [L.NStepLSTM, L.NStepBiGRU, L.NStepRNNTanh, L.NStepRNNReLU])
def test_n_step_links_with_special_values(link):
    layers = link(1, 3, 8, 0.0)

    def encode(h, a, b):
        return layers(h, h, [a, b]) if link is L.NStepLSTM else layers(h, [a, b])

    inputs = with_each_spoiled(floats(layers.direction, 2, 8), floats(4, 3), floats(6, 3))
    agrees(encode, *inputs)
    layers.ws[0][0].array[0, 0] = np.nan
    agrees(encode, inputs[0])


def test_a_saturated_gru_stays_within_one():
    layers = L.NStepGRU(1, 3, 8, 0.0)
    [y] = agrees(lambda x: layers(None, [x])[1], (floats(4, 3),))(floats(50, 3) * 100)
    assert abs(y).max() <= 1


def test_the_state_of_a_rectified_recurrence_overflows():
    layers = L.NStepRNNReLU(1, 1, 2, 0.0)
    layers.ws[0][0].array[:], layers.ws[0][1].array[:] = 1, [[1e10, 0], [0, 1e10]]
    agrees(lambda x: layers(None, [x])[0], *((np.ones((steps, 1), np.float32),) for steps in (2, 9)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_layers_with_special_values(dtype):
    gamma = floats(8, dtype=dtype)

    def layers(x):
        pooled = [F.max_pooling_2d(y, size, 2, 1) for y in (x, F.relu(x)) for size in (2, 3)]
        normalised = F.fixed_batch_normalization(x, gamma, gamma, gamma, gamma * 0, eps=0.0)
        along_rows = F.log_softmax(x, 3), F.logsumexp(x, 3)
        return pooled, F.max_pooling_2d(x, x.shape[2:]), normalised, along_rows, F.local_response_normalization(x)

    x = floats(2, 8, 5, 6, dtype=dtype)
    agrees(layers, *with_each_spoiled(x), (np.full_like(x, -np.inf),), (spoiled(x, 1e7),))


def test_resizing_spreads_special_values():
    def resize(x):
        by_centres = F.resize_images(x, (3, 12), align_corners=False)
        return F.resize_images(x, (9, 11)), by_centres, F.resize_images(x, (7, 4), mode="nearest")

    agrees(resize, *with_each_spoiled(floats(1, 2, 5, 6)))


def test_padding_wider_than_the_window_or_the_output():
    images = [(floats(1, 2, size, 7),) for size in (5, 8)]
    agrees(lambda x: [F.average_pooling_nd(x, k, 2, 3, pad_value=None) for k in (1, 2, 4)], *images)
    agrees(lambda x: [F.unpooling_2d(x, k, pad=2) for k in (2, 3, 4)], *images)


def test_long_sums():
    def statistics(x):
        rows = x.reshape(2, -1)
        whole = x.sum(), x.mean(), (x * np.arange(len(x), dtype=x.dtype)).var(), F.logsumexp(x)
        whole += (F.layer_normalization(x[None], x, x)[0, :3],)
        return whole, rows.mean(1), rows.T.sum(0), np.linalg.norm(rows, axis=1), F.softmax(rows).array[:, 0]

    x = spoiled(np.full(1_000_000, 0.1, np.float32), 2.3)
    agrees(statistics, (floats(6),), (x,), rtol=2e-5, atol=0)
    agrees(statistics, (x,), rtol=2e-5, atol=0, static_shapes=True)


def test_a_long_einsum():
    x = np.full(1_000_000, 0.1, np.float32)
    assert agrees(lambda x: np.einsum("i->", x), (floats(4),))(x) == pytest.approx(100_000, rel=1e-6)


def test_a_long_sum_in_a_loop():
    def centre(x, steps):
        for _ in range(steps):
            x = x - x.mean() / 2
        return x[:3]

    agrees(centre, (floats(5), 2), (np.full(1_000_000, 0.1, np.float32), 3), rtol=1e-5, atol=0)


def test_saturating_functions():
    x = np.linspace(-40, 40, 8001, dtype=np.float32)
    assert abs(agrees(np.tanh, (x,))(x)).max() == 1
    agrees(lambda x: np.sqrt(1 - np.tanh(x) ** 2), (x,), atol=1e-3)
    surprise = agrees(lambda x: -F.log(F.sigmoid(x)), (x[3700:],), atol=1e-3)
    np.testing.assert_allclose(surprise(x), np.logaddexp(0, -x), atol=1e-5)
    agrees(lambda x: F.log(-F.elu(x)), (-np.logspace(-20, 0, 9, dtype=np.float32),))


def test_hidden_layers_keep_the_fast_kernels():
    w = floats(4, 4)
    found = operators(agrees(lambda x: F.sigmoid(F.tanh(x @ w) @ w) @ w, (floats(3, 4),)))
    assert set(found) == {"MatMul", "Tanh", "Sigmoid"}


def test_trigonometry_at_multiples_of_pi():
    x = np.arange(-9, 9) * np.pi / 2
    agrees(lambda x: (np.tan(x), 1 / np.sin(x), 1 / np.cos(x)), (x,), rtol=1e-9, atol=0)


def test_large_integers():
    def products(x):
        equations = "ij,kl->ik", "ij,jk->k", "ij,ij->i"
        return np.einsum("ij->j", x), [np.einsum(e, x, x) for e in equations], np.einsum("ij,ij->i", x, x[:, :1])

    agrees(products, *((ints(size, size) + 2**61,) for size in (3, 1)))


def test_float16_rounds_after_each_operation():
    def absorb(x):
        return (x + 2048) - 2048, np.where(x > 0, x * 60000 * 4, x) / 8, np.cumsum(x), np.cumsum(x[None], 1)

    agrees(absorb, *((np.full(size, 0.5, np.float16),) for size in (3, 3000, 0)))


def test_float64_layers_keep_every_digit():
    def layers(x):
        batch = F.fixed_batch_normalization(x, x[0], x[1], x[2], x[3] ** 2, eps=0.1)
        return batch, F.layer_normalization(x, x[0], x[1], eps=0.1), F.unpooling_2d(x[None, None], 2), x @ x * 0.1

    agrees(layers, (floats(5, 5, dtype=np.float64),), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_sign_of_zero(dtype):
    def zeros(a, b):
        chosen = np.where(b > 0, a, b), np.where(b > 0, a, 1)
        return *chosen, a + 0.0, a - -0.0, a % b, a // b, np.modf(a)[0], np.arcsinh(a), a[1:2].sum()

    values = np.array([0.0, -0.0, 0.5, -0.5, 2, -2], dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    agrees(lambda a, b: [1 / x for x in zeros(a, b)], (a, b))
    with np.errstate(all="ignore"):
        for got, want in zip(agrees(zeros, (a, b))(a, b), zeros(a, b), strict=True):
            np.testing.assert_array_equal(np.signbit(got) & (want == 0), np.signbit(want) & (want == 0))


@pytest.mark.parametrize(
    "read", [np.signbit, lambda x: np.copysign(2, x), lambda x: math.copysign(2, x[0]), lambda x: np.copysign(x, 1)]
)
def test_the_sign_of_nan_is_never_guessed(read):
    program = agrees(lambda x: read(x), (np.array([-0.0, 0.0, -np.inf, 3]),))
    nan = np.array([-np.nan])
    if np.isnan(read(nan)):
        assert np.isnan(program(nan))
    else:
        with pytest.raises(Exception, match="sign of a NaN"):
            program(nan)


def test_arithmetic_is_refused_while_numpy_raises():
    def invert(x):
        return 1 / x  # here

    with np.errstate(divide="raise"):
        assert_refused(invert, (floats(3),), "divide='raise'")


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_sampling_at_points_that_are_far_out_or_not_finite(padding):
    odd = [[np.nan, 0], [0, np.nan], [np.inf, 0], [0, -np.inf], [0.3, -1.2]]
    odd += [] if padding == "reflection" else [[1e20, 0], [3e9, 0.5]]
    image, grid = torch.rand(1, 2, 3, 4), torch.tensor(odd)[None, None]

    def sample(image, grid):
        modes = "bilinear", "nearest", "bicubic"
        flat = [torch.nn.functional.grid_sample(image, grid, mode, padding, False) for mode in modes]
        deep = torch.nn.functional.pad(grid[:, None], (0, 1))
        return flat, torch.nn.functional.grid_sample(image[:, :, None], deep, "bilinear", padding, False)

    assert_agrees(sample, (image, grid), settings=(True,))
    if padding == "reflection":
        with pytest.raises(py2onnx.RunError, match="so far out"):
            py2onnx.compile_model(sample, (image, grid))(image, torch.full_like(grid, 1.3e7))
    far_from_infinities = [(torch.full_like(image, np.inf), grid[:, :, -2:])] if padding == "zeros" else []
    assert_agrees(sample, (image, grid), *far_from_infinities, settings=(True,), opset=13)  # which has no GridSample
    assert_agrees(F.spatial_transformer_sampler, (image.numpy(), grid.numpy().transpose(0, 3, 1, 2)), settings=(True,))
