"""Every public function of Chainer's, and a Variable's operators and methods, with all their arguments."""

import chainer.functions as F
import numpy as np
from chainer import as_variable as V
from ops.chainer_table import Input, Row, bools, floats, ints, many, number, positive

SINGLE, WIDE = (np.float32,), (np.float32, np.float64)
X, Y3, P = floats("n", "m"), floats("n", "m", "k"), positive("n", "m")
BIG, UNIT = floats("n", "m", low=-8, high=8), floats("n", "m", low=0.02, high=0.98)
IMAGE = floats("n", "c", "h", "w")
LABELS, SOME_LABELS = ints("n", high="m"), ints("n", low=-1, high="m")
SHRINKING = many(floats("(t - i + 1) // 2 + k", 3), "t")  # the batches of a time-major list
PERMUTATION = Input(lambda sizes, _: np.random.permutation(sizes["m"]).astype(np.int32))

OPERATORS = [
    Row(lambda x, y: (V(x) + y, x + V(y), V(x) - V(y), x - V(y), V(x) * y, V(x) / V(y), x / V(y)), X, positive("m")),
    Row(lambda x: (V(x) + 2, 2 - V(x), 1.5 * V(x), V(x) / 4, 3 / V(x), -V(x), +V(x), abs(V(x) - 1)), P),
    Row(lambda x, a: (V(x) + a, a - V(x), V(x) * a, V(x) / a, V(x) ** a, a ** V(x)), P, number("k / 2")),
    Row(lambda x, y: (V(x) ** 2, V(x) ** 0.5, V(x) ** -1, 2 ** V(x), V(x) ** V(y), x ** V(y)), P, X),
    Row(lambda x, y: (V(x) // 0.3, V(x) // V(y), 5 // V(y)), X, P).but(differentiable=False, dtypes=WIDE),
    Row(lambda x, y: (V(x) @ y, x @ V(y), V(x) @ V(y)), X, floats("m", "k")),
    Row(lambda x, i: (V(x) * i, V(x) + np.float64(2), V(x) - i.astype(np.float64)), X, ints("n", "m")),
    Row(lambda i: (V(i) + 1, V(i) * 2.5, V(i) - V(i), -V(i)), ints("n")).but(differentiable=False, dtypes=SINGLE),
    Row(lambda x: (V(x).shape, V(x).ndim, V(x).size, len(V(x)), V(x).dtype == x.dtype), X).but(differentiable=False),
    Row(lambda x: (V(x).array, V(x).data, V(x[:1, :1]).item(), V(x).xp is np), X).but(differentiable=False),
    Row(lambda x: (V(x).T, V(x).reshape(-1), V(x).reshape((1, -1)), V(x).transpose(1, 0), V(x).transpose()), X),
    Row(lambda x: (V(x).mean(), V(x).mean(1, keepdims=True), [row * 2 for row in V(x)]), X),
]

ACTIVATIONS = [
    *(Row(f, BIG) for f in (F.relu, F.relu6, F.sigmoid, F.tanh, F.hard_sigmoid, F.elu, F.selu, F.leaky_relu)),
    *(Row(f, Y3, axis=axis) for f in (F.softmax, F.log_softmax, F.crelu) for axis in (1, -1)),
    Row(F.clipped_relu, BIG, 2.5),
    Row(F.elu, X, alpha=0.3),
    Row(F.elu, X, number("k / 4")),
    Row(F.selu, X, alpha=0.5, scale=2.0),
    Row(F.leaky_relu, X, slope=-0.5),
    Row(F.leaky_relu, X, number("k / 4")),
    Row(F.softplus, floats("n", 4, low=-30, high=30), beta=2.0),
    Row(F.maxout, floats("n", "2 * m", "k"), 2),
    Row(F.maxout, floats("n", "m", "3 * k"), 3, axis=2),
    Row(F.prelu, Y3, floats("m")),
    Row(F.prelu, Y3, floats()),
    Row(F.swish, Y3, floats("m", "k")),
    Row(F.rrelu, X, 0.1, 0.5),
    Row(F.rrelu, X, r=UNIT, return_r=True).but(train=True, differentiable=False),
]

ARRAYS = [
    Row(F.reshape, Y3, (-1, 1)),
    Row(lambda x: F.reshape(x, (x.shape[2], len(x), -1)), Y3),
    Row(F.flatten, Y3),
    Row(F.expand_dims, X, -1),
    Row(F.squeeze, floats("n", 1, "m", 1), (1, -1)),
    Row(F.squeeze, floats("h", 1, "m")).but(pins=True),
    Row(F.transpose, Y3),
    Row(F.transpose, Y3, (1, -1, 0)),
    Row(F.swapaxes, Y3, 0, -1),
    Row(F.moveaxis, Y3, (0, 1), (-1, 0)),
    Row(F.moveaxis, Y3, 2, 0),
    Row(F.rollaxis, Y3, 2),
    Row(F.rollaxis, Y3, 0, 3),
    Row(F.rollaxis, Y3, 0, -1),
    Row(F.flip, Y3, -1),
    Row(F.fliplr, Y3),
    Row(F.flipud, Y3),
    Row(lambda x, like: F.broadcast_to(x, like.shape), floats("m", 1), ints("n", "m", "k")),
    Row(F.broadcast, floats("n", 1, 1), floats("m", 1), floats("k")),
    Row(F.broadcast, X),
    Row(F.cast, X, np.float64),
    Row(F.cast, BIG, "int32").but(differentiable=False),
    Row(F.copy, X, -1),
    Row(F.identity, X, Y3),
    Row(F.tile, X, 2),
    Row(F.tile, X, (2, 1, 3)),
    Row(F.repeat, X, 2),
    Row(F.repeat, Y3, number("k"), axis=1),
    Row(F.repeat, floats("n", 3), (2, 0, 1), -1),
    Row(F.diagonal, X),
    Row(F.diagonal, Y3, 1, 2, 0),
    Row(F.diagonal, Y3, number("1 - k")),
    Row(F.as_strided, floats("h", "w"), (3, 2), (4, -1), 2),
    Row(F.depth2space, floats("n", "4 * c", "h", "w"), 2),
    Row(F.space2depth, floats("n", "c", "2 * h", "2 * w"), 2),
    Row(F.bias, Y3, floats("m")),
    Row(F.scale, Y3, floats("n", 1), axis=0),
    Row(F.pad, X, 1, "constant"),
    Row(F.pad, X, ((1, 0), (2, 3)), "constant", constant_values=0.5),
    *(Row(F.pad, floats("h", "w"), (1, 2), mode) for mode in ("edge", "reflect", "symmetric", "wrap")),
    Row(F.where, bools("n", "m"), X, floats("m")),
    Row(F.select_item, X, LABELS),
    Row(F.permutate, X, PERMUTATION, 1),
    Row(F.permutate, floats("m", "n"), PERMUTATION, inv=True),
    Row(F.embed_id, ints("n", "k", high="m"), floats("m", "d")),
    Row(F.embed_id, SOME_LABELS, floats("m", "d"), ignore_label=-1),
    Row(F.get_item, Y3, (slice(None, None, -2), None, ..., -1)),
    Row(F.get_item, Y3, [0, -1, 0]),
    Row(F.get_item, Y3, [0, slice(1, None)]),
    Row(F.get_item, X, (0, 1)),
    Row(F.get_item, X, bools("n", "m")),
    Row(lambda x, i: F.get_item(x, (slice(None), i, 0)), Y3, ints("t", 2, high="m")),
    Row(lambda x, i, y: F.scatter_add(x, (slice(None), i), y), X, ints("t", high="m"), floats("n", "t")),
    Row(F.scatter_add, X, 0, floats("m")),
]

JOINS = [
    Row(lambda a, b: F.concat((a, b, a)), X, floats("n", "k")),
    Row(F.concat, many(floats("i + 1", "m")), axis=0),
    Row(lambda a, b: F.stack([a, b], -1), X, X),
    *(Row(F.stack, many(X), axis) for axis in (0, 2)),
    *(Row(f, many(item)) for f in (F.hstack, F.vstack, F.dstack) for item in (floats("n"), X, Y3)),
    Row(lambda a, b: (F.hstack([a, b]), F.vstack([a, b]), F.dstack([a, b])), floats(), floats()),
    Row(F.pad_sequence, many(floats("(i * 3 + n) % 4", "m"))),
    Row(F.pad_sequence, many(ints("i + 1")), number("k + 2"), -1).but(differentiable=False, dtypes=SINGLE),
    Row(lambda a, b: F.pad_sequence([a, b], padding=-0.5), floats("n", 2), floats("m", 2)),
    Row(F.separate, Y3, 1),
    Row(F.separate, floats("n")),
    Row(lambda x: F.separate(F.reshape(x, (2, -1))), floats(2, "m")),
    Row(F.split_axis, floats("n", "3 * m"), 3, 1),
    Row(F.split_axis, floats("n * k", "m"), number("k"), 0),
    Row(F.split_axis, floats("n", "h"), [1, 3], -1),
    Row(F.split_axis, floats("n", "h"), np.array([3, 1, -1]), 1),
    Row(F.split_axis, floats("h", "m"), ints("t - 1", high="h").then(np.sort), 0),
    Row(F.split_axis, floats("h", "m"), ints("k", low=-3, high="h"), 0),
    Row(lambda x, at: F.split_axis(x, [at], 0), floats("h", "m"), number("k")),
    Row(F.split_axis, X, 1, 0, force_tuple=False),
    Row(F.transpose_sequence, SHRINKING),
    Row(F.transpose_sequence, many(ints("k - i"))).but(differentiable=False, dtypes=SINGLE),
    Row(lambda a, b: F.transpose_sequence([a, b]), floats("n + m", 2), floats("n", 2)),
]

MATRIX = floats("n", "m", "m").then(lambda a: a + 3 * np.eye(a.shape[-1], dtype=a.dtype))
AXES = ({}, {"axis": -1}, {"axis": (0, 2), "keepdims": True})
MATHEMATICS = [
    *(Row(f, X) for f in (F.exp, F.expm1, F.sin, F.cos, F.tan, F.arctan, F.sinh, F.cosh, F.square, F.absolute, F.erf)),
    *(Row(f, P) for f in (F.log, F.log2, F.log10, F.log1p, F.sqrt, F.rsqrt)),
    *(Row(f, UNIT) for f in (F.arcsin, F.arccos, F.arctanh, F.erfinv, F.erfcinv, F.ndtri)),
    *(Row(f, BIG).but(differentiable=False) for f in (F.floor, F.ceil, F.fix, F.sign)),
    *(Row(f, BIG) for f in (F.erfc, F.ndtr, F.log_ndtr, F.lgamma, F.digamma)),
    *(Row(f, X, positive("m")) for f in (F.maximum, F.minimum, F.add)),
    *(Row(f, BIG, P) for f in (F.arctan2, F.fmod)),
    Row(F.add, X, X, floats("m")),
    Row(F.erfcx, floats("n", "m", low=-2, high=30)),
    Row(F.polygamma, ints("n", "m", high=4), P),
    Row(F.zeta, floats("n", "m", low=1.5, high=4), P).but(differentiable=False),
    Row(lambda q: F.zeta(2.5, q), P),
    Row(F.clip, X, -0.5, 0.25),
    Row(F.clip, X, None, number("k / 10")),
    Row(F.linear_interpolate, UNIT, X, X),
    *(Row(f, Y3, **options) for f in (F.sum, F.prod, F.max, F.min, F.mean) for options in AXES),
    Row(F.average, Y3, 1, positive("m"), keepdims=True),
    Row(F.average, X, weights=P),
    *(Row(f, Y3, axis).but(differentiable=False) for f in (F.argmax, F.argmin) for axis in (None, 1)),
    *(Row(f, Y3, axis) for f in (F.cumsum, F.cumprod, F.logsumexp) for axis in (None, 1)),
    Row(lambda x: F.sum_to(x, (1, x.shape[2])), Y3),
    Row(F.batch_l2_norm_squared, Y3),
    Row(F.matmul, Y3, floats("k", "d")),
    Row(F.matmul, floats("m"), floats("m")),
    Row(F.matmul, X, floats("k", "n"), transa=True, transb=True),
    Row(F.matmul, Y3, Y3, transb=True),
    Row(F.batch_matmul, X, Y3, transa=True).but(dtypes=SINGLE),
    Row(F.einsum, "ijk,ik->ji", Y3, floats("n", "k")),
    Row(F.einsum, "...ii", MATRIX),
    Row(F.einsum, X, [0, 1], floats("m"), [1], [0]),
    Row(F.tensordot, Y3, floats("m", "k", "d")),
    Row(F.tensordot, Y3, floats("k", "d", "n"), ([0, 2], [2, 0])),
    Row(F.tensordot, X, floats("k"), 0),
    *(Row(f, MATRIX).but(dtypes=WIDE) for f in (F.batch_det, F.batch_inv)),
    *(Row(f, MATRIX.then(lambda a: a[0])).but(dtypes=WIDE) for f in (F.det, F.inv)),
    Row(F.cholesky, MATRIX.then(lambda a: a[0] @ a[0].T)).but(dtypes=WIDE),
    Row(lambda a, b: F.fft((a, b)), X, X),
    Row(F.ifft, many(Y3, 2)),
]

KERNEL, LINE, VOLUME = floats("m", "c", 3, 2), floats("n", "c", "w"), floats("n", "c", "d", "h", "w")
CONNECTIONS = [
    Row(F.linear, Y3, floats("d", "m * k"), floats("d")),
    Row(F.linear, Y3, floats("d", "k"), n_batch_axes=2),
    Row(F.bilinear, X, floats("n", "k"), floats("m", "k", "d"), floats("m", "d"), floats("k", "d"), floats("d")).but(
        dtypes=SINGLE
    ),
    Row(F.bilinear, X, floats("n", "k"), floats("m", "k", "d")).but(dtypes=SINGLE),
    Row(F.convolution_2d, IMAGE, KERNEL, floats("m"), stride=2, pad=(1, 0), cover_all=True),
    Row(F.convolution_2d, floats("n", "2 * c", "h", "w"), floats(4, "c", 2, 2), dilate=(2, 1), groups=2),
    Row(F.convolution_1d, LINE, floats("m", "c", 3), floats("m"), 2, 1),
    Row(F.convolution_3d, VOLUME, floats("m", "c", 2, 3, 1), None, (1, 2, 3), 1, True),
    Row(F.convolution_nd, LINE, floats("m", "c", 2), dilate=2),
    Row(F.dilated_convolution_2d, IMAGE, KERNEL, None, 1, 2, 2),
    Row(F.depthwise_convolution_2d, floats("n", 3, "h", "w"), floats(2, 3, 3, 3), floats(6), 2, 1).but(pins=True),
    Row(F.deconvolution_2d, IMAGE, floats("c", "m", 3, 2), floats("m"), 2, (1, 0)),
    Row(F.deconvolution_2d, floats("n", 4, "h", "w"), floats(4, 3, 2, 2), dilate=2, groups=2),
    Row(F.deconvolution_2d, floats("n", 2, 3, 3), floats(2, 3, 3, 3), None, 2, 1, (6, 4)),
    Row(lambda x, W: F.deconvolution_2d(x, W, None, 2, 1, (2 * x.shape[2], None)), IMAGE, floats("c", 2, 3, 3)),
    Row(F.deconvolution_1d, LINE, floats("c", "m", 3), floats("m"), 3, 1),
    Row(F.deconvolution_3d, VOLUME, floats("c", 2, 2, 3, 1), stride=(1, 2, 1)),
    Row(F.deconvolution_nd, floats("n", "c", 4), floats("c", 2, 3), None, 2, 0, (10,)),
    Row(F.local_convolution_2d, IMAGE, floats("m", "h // 2", "w // 2", "c", 2, 2), floats("m", "h // 2", "w // 2"), 2),
    Row(F.deformable_convolution_2d_sampler, IMAGE, floats("n", 12, "h", "w + 1"), KERNEL, floats("m"), pad=1).but(
        dtypes=SINGLE
    ),
    Row(F.shift, floats("n", "9 * c + 2", "h", "w"), dilate=(1, -2)),
    Row(F.im2col, IMAGE, (2, 3), 2, 1, True, (2, 1)),
    Row(F.resize_images, IMAGE, (4, 14)).but(dtypes=SINGLE),
    Row(F.resize_images, IMAGE, (1, 13), align_corners=False).but(dtypes=SINGLE),
    Row(F.resize_images, floats("n", 1, 14, "w"), (2, 9), mode="nearest").but(dtypes=SINGLE),
    Row(lambda theta, rows: F.spatial_transformer_grid(theta, (rows, 4)), floats("n", 2, 3), number("t")),
    Row(F.spatial_transformer_sampler, IMAGE, floats("n", 2, "k", "m", low=-1.4, high=1.4)).but(dtypes=WIDE),
]


def boxes(sizes, dtype):
    corner = np.random.uniform(-2, 10, (sizes["k"], 2))
    return np.hstack([corner, corner + np.random.uniform(0, 12, corner.shape)]).astype(dtype)


REGIONS = (IMAGE, Input(boxes), ints("k", high="n"))
POOLINGS = [
    Row(F.average_pooling_2d, IMAGE, 3, 2, 1),
    Row(lambda x: F.average_pooling_2d(x, x.shape[2:]), IMAGE),
    Row(lambda x: F.average_pooling_2d(x, (x.shape[2], x.shape[3] // 2), pad=(0, 1)), IMAGE),
    Row(F.average_pooling_1d, LINE, 2),
    Row(F.average_pooling_3d, VOLUME, (2, 3, 3), 2, 1, None),
    Row(F.average_pooling_nd, LINE, number("k"), 1, 1, None),
    Row(F.max_pooling_2d, IMAGE, 3, 2),
    Row(F.max_pooling_2d, IMAGE, (1, 2), (3, 4), (0, 2)),
    Row(F.max_pooling_2d, IMAGE, 2, pad=1, cover_all=False),
    Row(F.max_pooling_2d, IMAGE, (2, 3), 2, (0, 1), return_indices=True),
    Row(lambda x: F.max_pooling_2d(x, x.shape[2:]), IMAGE),
    Row(F.max_pooling_1d, LINE, number("k")),
    Row(F.max_pooling_3d, VOLUME, 2),
    Row(lambda x: F.max_pooling_nd(x, x.shape[2], return_indices=True), LINE),
    Row(F.spatial_pyramid_pooling_2d, floats("n", "c", "h + 8", "w + 8"), 3, "max"),
    Row(F.unpooling_2d, IMAGE, 2),
    Row(F.unpooling_2d, IMAGE, (2, 3), cover_all=False),
    Row(F.unpooling_2d, IMAGE, 3, 2, 1),
    Row(lambda x: F.unpooling_2d(x, 2, outsize=(2 * x.shape[2] + 1, 2 * x.shape[3]), cover_all=False), IMAGE),
    Row(lambda x, rows: F.unpooling_2d(x, (rows, 2), cover_all=False), IMAGE, number("k")),
    Row(F.unpooling_1d, LINE, 2, 3),
    Row(F.unpooling_3d, VOLUME, 2, pad=1),
    Row(F.unpooling_nd, floats("n", "c", 4), 3, 2, 0, (8,)),
    Row(F.upsampling_2d, IMAGE, ints("n", "c", "h", "w", high=4), 2),
    Row(F.upsampling_2d, IMAGE, ints("n", "c", "h", "w", high=6), (3, 2), 2, 1, cover_all=False),
    Row(F.roi_max_pooling_2d, *REGIONS, (2, 3), 0.6).but(dtypes=WIDE),
    Row(F.roi_average_pooling_2d, *REGIONS, 3, 0.6).but(dtypes=WIDE),
    *(
        Row(f, *REGIONS, (2, 3), 0.6, ratio).but(dtypes=SINGLE)
        for f in (F.roi_max_align_2d, F.roi_average_align_2d)
        for ratio in (None, (1, 2))
    ),
    Row(F.roi_pooling_2d, IMAGE, Input(boxes).then(lambda a: np.pad(a, ((0, 0), (1, 0)))), 2, 3, 0.6).but(dtypes=WIDE),
]

CHANNELS, SPREAD = floats("c"), positive("c")


def with_running(function, x, *args, **kwargs):
    """The result, and the statistics that the function has updated in place."""
    mean, var = np.full(x.shape[1], 0.1, x.dtype), np.full(x.shape[1], 0.7, x.dtype)
    return function(x, *args, running_mean=mean, running_var=var, **kwargs), mean, var


def whitened(x):
    mean, projection = np.zeros((2, 2), x.dtype), np.ones((2, 2, 2), x.dtype)
    y = F.decorrelated_batch_normalization(x, groups=2, running_mean=mean, running_projection=projection, decay=0.5)
    return y, mean, projection


NORMALIZATIONS = [
    Row(lambda *args: with_running(F.batch_normalization, *args, eps=1e-3, decay=0.7), IMAGE, CHANNELS, CHANNELS),
    Row(F.batch_normalization, IMAGE, floats("w"), floats("w"), axis=(0, 1, 2)),
    Row(F.fixed_batch_normalization, IMAGE, CHANNELS, CHANNELS, CHANNELS, SPREAD),
    Row(F.fixed_batch_normalization, X, *[floats("m")] * 3, positive("m"), 0.1),
    Row(F.fixed_batch_normalization, Y3, *[floats("n", "k")] * 3, positive("n", "k"), axis=1),
    Row(F.fixed_batch_renormalization, IMAGE, CHANNELS, CHANNELS, CHANNELS, SPREAD),
    Row(
        lambda *args: with_running(F.batch_renormalization, *args, 1.2, 0.1, update_statistics=True),
        *(IMAGE, CHANNELS, CHANNELS),
    ).but(train=True),
    Row(whitened, floats("n", 4, "h", "w")).but(dtypes=WIDE),
    Row(F.fixed_decorrelated_batch_normalization, floats("n", 6, "h"), floats(2, 3), floats(2, 3, 3), 2),
    Row(F.layer_normalization, X, floats("m"), floats("m"), eps=1e-2),
    Row(F.group_normalization, floats("n", "2 * c", "h"), 2, floats("2 * c"), floats("2 * c")),
    Row(F.normalize, Y3),
    Row(F.normalize, Y3, 0.1, (0, 2)),
    Row(F.local_response_normalization, floats("n", "h", "m", "k"), alpha=0.3),
    Row(F.local_response_normalization, X, 2, 1, 0.5, 0.6),
]

NOISE = [  # where they draw nothing; test_chainer_training.py has the rest
    Row(F.dropout, X),
    Row(F.dropout, X, 0.0).but(train=True),
    Row(lambda x, mask: F.dropout(x, mask=mask.astype(x.dtype), return_mask=True), X, ints("n", "m")).but(train=True),
    Row(lambda h, x: F.identity(F.zoneout(h, x)), X, X),
    Row(lambda mean, ln_var, eps: F.gaussian(mean, ln_var, eps=eps.astype(mean.dtype)), X, X, ints("n", "m")),
    Row(F.gumbel_softmax, floats("n", 1)).but(differentiable=False),
    Row(F.simplified_dropconnect, X, floats("k", "m"), floats("k"), train=False),
    Row(F.simplified_dropconnect, X, floats("k", "m"), None, 0.3, True, bools("n", "k", "m")),
    Row(F.simplified_dropconnect, X, floats("k", "m"), mask=bools("k", "m"), use_batchwise_mask=False),
    Row(lambda x, y: F.forget(lambda a, b: F.tanh(a) * b, x, y), X, X),
]

PIXELS, PIXEL_LABELS = floats("n", "m", "h"), ints("n", "h", low=-1, high="m")
STEP_LABELS = many(ints("(t - i + 1) // 2 + k"), "t")
SIMPLEX = UNIT.then(lambda a: a / a.sum(1, keepdims=True))
FRAMES = many(floats("n", 4), "t + 6")
LOSSES = [
    *(Row(f, X, X) for f in (F.absolute_error, F.squared_error, F.squared_difference)),
    *(Row(f, X, X) for f in (F.mean_absolute_error, F.mean_squared_error)),
    Row(F.huber_loss, X, X, 0.5),
    Row(F.huber_loss, X, X, 0.5, "no"),
    Row(F.softmax_cross_entropy, X, SOME_LABELS),
    Row(F.softmax_cross_entropy, PIXELS, PIXEL_LABELS, normalize=False, cache_score=False),
    Row(F.softmax_cross_entropy, X, LABELS, ignore_label=1, reduce="no"),
    Row(F.softmax_cross_entropy, floats("n", 3), ints("n"), class_weight=np.array([1, 0.5, 2], np.float32)),
    Row(F.softmax_cross_entropy, PIXELS, PIXEL_LABELS, enable_double_backprop=True),
    Row(F.softmax_cross_entropy, X, SIMPLEX),
    Row(F.softmax_cross_entropy, X, SIMPLEX, reduce="no", soft_target_loss="kl-divergence"),
    *(
        Row(F.sigmoid_cross_entropy, BIG, ints("n", "m", low=-1, high=2), **options)
        for options in ({}, {"normalize": False}, {"reduce": "no"})
    ),
    Row(F.hinge, X, LABELS),
    Row(F.hinge, BIG, LABELS, "L2", "no"),
    Row(F.contrastive, X, X, ints("n", high=2), 2),
    Row(F.contrastive, X, X, ints("n", high=2), reduce="no"),
    Row(F.triplet, X, X, X),
    Row(F.triplet, X, X, X, 1.0, "no"),
    *(Row(F.cross_covariance, X, floats("n", "k"), reduce) for reduce in ("half_squared_sum", "no")),
    *(Row(F.decov, X, reduce) for reduce in ("half_squared_sum", "no")),
    *(Row(F.gaussian_kl_divergence, X, X, reduce) for reduce in ("sum", "no")),
    Row(F.gaussian_nll, X, X, X, "mean"),
    Row(F.bernoulli_nll, UNIT, X),
    Row(F.black_out, X, ints("n", high="h"), floats("h", "m"), ints("n", "k", high="h")),
    Row(
        lambda x, t, W, drawn: F.negative_sampling(x, t, W, lambda shape: drawn.copy(), 2, "no", return_samples=True),
        *(X, ints("n", low=-1, high="h"), floats("h", "m"), ints("n", 3, high="h")),
    ),
    Row(F.discriminative_margin_based_clustering_loss, floats(3, 3, "k", "m"), ints(3, "k", "m", high=4), 0.1, 1, 3),
    Row(F.crf1d, floats(3, 3), SHRINKING, STEP_LABELS),
    Row(F.crf1d, floats(3, 3), SHRINKING, STEP_LABELS, "no"),
    Row(F.argmax_crf1d, floats(3, 3), SHRINKING).but(dtypes=WIDE),
    Row(F.connectionist_temporal_classification, FRAMES, ints("n", 3, low=1, high=4), 0),
    Row(
        F.connectionist_temporal_classification,
        *(FRAMES, ints("n", 3), 3, ints("n", low=5, high=8), ints("n", high=4), "no"),
    ),
]

SCORES = [
    row.but(differentiable=False)
    for row in (
        Row(F.accuracy, X, LABELS),
        Row(F.accuracy, PIXELS, PIXEL_LABELS, -1),
        Row(F.binary_accuracy, X, ints("n", "m", low=-1, high=2)),
        Row(F.classification_summary, PIXELS, PIXEL_LABELS, beta=2.0),
        Row(F.precision, X, LABELS, 3),
        Row(F.recall, X, LABELS, ignore_label=0),
        Row(F.f1_score, PIXELS, PIXEL_LABELS),
        Row(F.r2_score, X, X),
        Row(F.r2_score, Y3, Y3, multioutput="raw_values"),
    )
]


def n_step(function, gates, directions, states=1, **kwargs):
    """Two layers of width 2, over inputs of width 3."""
    random = np.random.RandomState(0)
    widths = [3] * directions + [2 * directions] * directions
    ws = [[random.uniform(-1, 1, (2, w)).astype(np.float32) for w in [width] * gates + [2] * gates] for width in widths]
    bs = [[random.uniform(-1, 1, 2).astype(np.float32) for _ in range(2 * gates)] for _ in widths]
    state = floats(2 * directions, "(t + 1) // 2 + k", 2)
    return Row(function, 2, 0.5, *[state] * states, ws, bs, SHRINKING, **kwargs).but(dtypes=SINGLE)


CELLS = [
    Row(F.lstm, X, floats("n", "4 * m")),
    Row(F.lstm, floats("n + k", "m", 2), floats("n", "4 * m", 2)),
    Row(F.slstm, X, X, floats("n", "4 * m"), floats("n", "4 * m")),
    Row(F.tree_lstm, X, X, floats("n", "5 * m")),
    n_step(F.n_step_lstm, 4, 1, states=2),
    n_step(F.n_step_bilstm, 4, 2, states=2),
    n_step(F.n_step_gru, 3, 1),
    n_step(F.n_step_bigru, 3, 2),
    n_step(F.n_step_rnn, 1, 1),
    n_step(F.n_step_birnn, 1, 2, activation="relu"),
]

ROWS = [
    *(*OPERATORS, *ACTIVATIONS, *ARRAYS, *JOINS, *MATHEMATICS, *CONNECTIONS, *POOLINGS),
    *(*NORMALIZATIONS, *NOISE, *LOSSES, *SCORES, *CELLS),
]
