"""`torch.nn.functional` and the layers above it, at other sizes than the example's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytorch.table import SIZES, Row, floats, number, positive
from torch import nn
from torch.nn.utils import parametrizations

torch.manual_seed(0)
LINE, IMAGE, VOLUME = floats("n", 4, "w"), floats("n", 4, "h", "w"), floats("n", 4, "d", "h", "w")
WITH_EMPTY = (*SIZES, SIZES[0] | {"n": 0})
WIDE = (np.float32, np.float64)


def trained(module):
    """With other weights and statistics than the neutral ones that it starts with."""
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return module.eval()


def pool_and_unpool(x):
    pooled, indices = F.max_pool2d(x, 2, return_indices=True)
    return F.max_unpool2d(pooled, indices, 2, output_size=x.shape[2:])


def fold_again(x):
    return F.fold(F.unfold(x, (2, 3), 1, 1, 2), x.shape[2:], (2, 3), 1, 1, 2)


def resized_like(x, other, **options):
    return F.interpolate(x, other.shape, **options)


CONVOLUTIONS = [
    Row(nn.Conv1d(4, 2, 4, padding="same", dilation=3), LINE),
    Row(nn.Conv2d(4, 6, 3, 2, (1, 2), groups=2, padding_mode="reflect"), IMAGE).but(sizes=WITH_EMPTY),
    Row(nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular", bias=False), floats(4, "h", "w")),
    Row(nn.Conv3d(4, 2, 2, 2, padding="valid"), VOLUME),
    Row(nn.ConvTranspose1d(4, 2, 3, 1, 1, 1, dilation=2), LINE),
    Row(nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), IMAGE).but(sizes=WITH_EMPTY),
    Row(lambda x, up=nn.ConvTranspose1d(4, 2, 3, 2): up(x, output_size=[2 * x.size(2) + x.size(0) % 2 + 1]), LINE),  # noqa: B008
    Row(F.conv1d, LINE, floats("m", 4, "k"), floats("m"), padding=1).but(dtypes=WIDE),
    Row(F.conv_tbc, floats("w", "n", 3), floats(2, 3, 4), floats(4), 1),
    Row(fold_again, IMAGE),
    Row(F.pixel_shuffle, IMAGE, 2).but(sizes=WITH_EMPTY),
    Row(F.pixel_unshuffle, floats("c", "2 * h", "2 * w"), 2),
    Row(nn.ChannelShuffle(2), IMAGE),
]
POOLINGS = [
    Row(F.max_pool2d, IMAGE, 3, 2, 1, ceil_mode=True).but(sizes=WITH_EMPTY),
    Row(F.max_pool1d, LINE, 2, 3, 1, 2, ceil_mode=True, return_indices=True),
    Row(F.max_pool2d, IMAGE, number("k"), 2, 1, return_indices=True),
    Row(lambda x: F.max_pool1d(x, x.size(2)), LINE),
    Row(F.avg_pool2d, IMAGE, 3, 2, 1, ceil_mode=True).but(dtypes=WIDE),
    Row(F.avg_pool2d, IMAGE, number("k"), 3, 1, ceil_mode=True, count_include_pad=False),
    Row(F.avg_pool3d, VOLUME, 2, ceil_mode=True, divisor_override=3),
    Row(lambda x: F.avg_pool2d(x, x.size()[2:]), IMAGE),
    Row(nn.LPPool2d(2, 2), IMAGE),
    Row(nn.AdaptiveAvgPool2d((4, None)), IMAGE).but(sizes=WITH_EMPTY),
    Row(nn.AdaptiveAvgPool2d(1), IMAGE).but(sizes=WITH_EMPTY),
    Row(F.adaptive_avg_pool1d, LINE, number("m")),
    Row(nn.AdaptiveMaxPool2d((7, 3), return_indices=True), IMAGE),
    Row(nn.AdaptiveMaxPool1d(1), LINE),
    Row(F.fractional_max_pool2d, IMAGE, 2, output_size=3, _random_samples=floats("n", 4, 2, low=0)),
    Row(pool_and_unpool, IMAGE),
]
NORMALISATIONS = [
    Row(trained(nn.BatchNorm2d(4)), IMAGE).but(sizes=WITH_EMPTY),
    Row(nn.BatchNorm1d(4, affine=False, track_running_stats=False), LINE),
    Row(trained(nn.InstanceNorm2d(4, affine=True)), IMAGE),
    Row(trained(nn.InstanceNorm1d(4, track_running_stats=True)), floats(4, "w")),
    Row(trained(nn.GroupNorm(2, 4)), IMAGE).but(sizes=WITH_EMPTY),
    Row(F.group_norm, LINE, 2).but(dtypes=(*WIDE, np.float16)),
    Row(trained(nn.RMSNorm(5)), floats("n", "t", 5)),
    Row(lambda x: F.layer_norm(x, x.shape[1:]), LINE),
    Row(nn.LocalResponseNorm(2), IMAGE),
    Row(trained(parametrizations.weight_norm(nn.Conv1d(4, 2, 3), dim=2)), LINE),
    Row(trained(parametrizations.weight_norm(nn.Linear(4, 2), dim=None)), floats("n", 4)),
]
RESAMPLINGS = [
    Row(nn.Upsample(scale_factor=2), IMAGE).but(sizes=WITH_EMPTY),
    *(
        Row(F.interpolate, IMAGE, scale_factor=(1.1, 0.6), mode=mode)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")
    ),
    *(Row(resized_like, IMAGE, floats("m", "t"), mode=mode) for mode in ("nearest", "bilinear", "bicubic")),
    Row(resized_like, IMAGE, floats("m", "t"), mode="bicubic", align_corners=True).but(dtypes=WIDE),
    Row(resized_like, IMAGE, floats("m", "h"), mode="bilinear", antialias=True),
    Row(F.interpolate, IMAGE, scale_factor=(0.4, 1.1), mode="bicubic", antialias=True),
    Row(F.interpolate, LINE, scale_factor=1.7, mode="linear", recompute_scale_factor=True),
    Row(F.interpolate, VOLUME, scale_factor=2, mode="trilinear", align_corners=True),
    Row(F.grid_sample, IMAGE, floats("n", "m", "k", 2), padding_mode="reflection", align_corners=False),
    Row(
        lambda x, theta: F.grid_sample(x, F.affine_grid(theta, x.size(), True), align_corners=True),
        IMAGE,
        floats("n", 2, 3),
    ),
    *(Row(F.pad, IMAGE, (2, -1, -1, 3), mode) for mode in ("constant", "reflect", "replicate", "circular")),
    Row(lambda x: F.pad(x, (0, 8 - x.size(2)), value=2), LINE),
]
ACTIVATIONS = [
    *(
        Row(lambda x, layer=layer: layer(x * 4), LINE)
        for layer in (
            *(nn.ReLU6(inplace=True), nn.ELU(0.5), nn.CELU(2), nn.SELU(), nn.GELU("tanh"), nn.GLU(1), nn.Mish()),
            *(nn.Hardswish(), nn.Hardshrink(), nn.Softshrink(), nn.Softplus(2, 1), nn.LogSigmoid(), nn.Softsign()),
            *(nn.Threshold(0.5, -3), nn.RReLU().eval(), trained(nn.PReLU(4)), nn.Softmin(1), nn.Tanhshrink()),
        )
    ),
    Row(F.leaky_relu, LINE, number("k / 10")),
    Row(F.hardtanh, positive("n"), 0.7, number("k / 2")),
]
ROWS = CONVOLUTIONS + POOLINGS + NORMALISATIONS + RESAMPLINGS + ACTIVATIONS


@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_row(row):
    row.check()
