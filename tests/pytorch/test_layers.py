"""`torch.nn.functional` and the layers above it, at other sizes than the example's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytorch.table import SIZES, Row, bools, floats, ids, many, number, positive
from torch import nn
from torch.nn.utils import parametrizations, rnn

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


def lengths_of(x):
    """Some for a batch-first `x`, in no order."""
    return torch.arange(len(x)) * 2 % x.size(1) + 1


def packed(layer):
    def run(x, *state):
        y, last = layer(rnn.pack_padded_sequence(x, lengths_of(x), True, enforce_sorted=False), state or None)
        return rnn.pad_packed_sequence(y, True, -1.0, x.size(1)), last

    return run


def self_attention(layer, **options):
    return lambda x, mask: layer(x, x, x, key_padding_mask=mask, **options)


def encoder(**options):
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, **options), 2, nn.LayerNorm(4)).eval()


def padded_at_the_end(layer):
    return lambda x: layer(x, src_key_padding_mask=torch.arange(x.size(1)) >= lengths_of(x)[:, None] - 1)


def ctc(scores, labels, **options):
    frames = torch.full((len(labels),), len(scores))
    return F.ctc_loss(scores.log_softmax(2), labels, frames, lengths_of(labels), **options)


def bag(mode, **options):
    layer = nn.EmbeddingBag(3, 2, mode=mode, **options)
    return lambda indices: layer(indices, torch.tensor([0, 1, 1, 4]))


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
TOKENS, SCORES = floats("n", "w", 4), floats("n", "m")
SEQUENCES = [
    Row(nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True), TOKENS).but(sizes=WITH_EMPTY),
    Row(nn.GRU(4, 3, bias=False), floats("t", 4), floats(1, 3)),
    Row(nn.RNN(4, 3, 2, nonlinearity="relu"), TOKENS),
    Row(packed(nn.GRU(4, 3, bidirectional=True)), TOKENS),
    Row(packed(nn.LSTM(4, 3, bidirectional=True, proj_size=2)), TOKENS, floats(2, "n", 2), floats(2, "n", 3)),
    Row(nn.LSTMCell(4, 3), floats("n", 4)),
    Row(nn.GRUCell(4, 3), floats("n", 4), floats("n", 3)),
    Row(nn.RNNCell(4, 3), floats(4)),
    Row(rnn.pad_sequence, many(floats("i + 1", "m")), padding_value=2, padding_side="left"),
    Row(lambda xs: rnn.pack_sequence(xs, enforce_sorted=False).data, many(floats("i + 1", "m"))),
]
ATTENTION = [
    Row(
        F.scaled_dot_product_attention,
        IMAGE,
        floats("n", 2, "m", "w"),
        floats("n", 2, "m", 3),
        bools("h", "m"),
        enable_gqa=True,
    ),
    Row(
        self_attention(nn.MultiheadAttention(4, 2, batch_first=True).eval(), need_weights=False),
        TOKENS,
        bools("n", "w"),
    ),
    Row(self_attention(nn.MultiheadAttention(4, 2, add_bias_kv=True).eval()), TOKENS, bools("w", "n")),
    Row(padded_at_the_end(encoder(batch_first=True)), TOKENS).but(sizes=SIZES[::2]),
    Row(encoder(batch_first=True), TOKENS, src_key_padding_mask=bools("n", "w")),
    Row(encoder(batch_first=True), TOKENS, bools("w", "w"), bools("n", "w")),
    Row(
        encoder(batch_first=True, norm_first=True, activation="gelu"),
        TOKENS,
        floats("w", "w").then(lambda m: m.clip(0)),
    ),
    Row(encoder(), TOKENS, floats("n", "n")),
]
LOOKUPS = [
    Row(nn.Embedding(3, 2, padding_idx=1), ids("n", "m")).but(sizes=WITH_EMPTY),
    Row(lambda indices, weight: F.embedding(indices, weight * 2, max_norm=1.5), ids("n"), floats(3, "m")),
    *(Row(bag(mode, padding_idx=1), ids("h")) for mode in ("sum", "mean", "max")),
    Row(nn.EmbeddingBag(3, 2, mode="sum"), ids("n", "m"), per_sample_weights=SCORES),
    Row(F.one_hot, ids("n", "m")),
]
LOSSES = [
    *(
        Row(loss, SCORES, floats("n", "m", low=0))
        for loss in (
            F.mse_loss,
            F.l1_loss,
            F.smooth_l1_loss,
            F.soft_margin_loss,
            F.cross_entropy,
            nn.KLDivLoss(reduction="batchmean"),
        )
    ),
    Row(F.huber_loss, SCORES, SCORES, "none", number("k / 10")).but(sizes=WITH_EMPTY),
    Row(F.binary_cross_entropy, floats("n", "m", low=0), floats("n", "m", low=0), positive("m")),
    Row(F.binary_cross_entropy_with_logits, SCORES, floats("n", "m", low=0), pos_weight=positive("m")),
    Row(F.cross_entropy, LINE, ids("n", "w"), positive(4), ignore_index=1, label_smoothing=0.2).but(sizes=WITH_EMPTY),
    Row(F.nll_loss, SCORES, ids("n", high="m"), reduction="none"),
    Row(F.poisson_nll_loss, SCORES, positive("n", "m"), full=True),
    Row(F.gaussian_nll_loss, SCORES, SCORES, positive("n")),
    Row(F.multi_margin_loss, SCORES, ids("n", high="m"), 2, weight=positive("m")),
    Row(F.multilabel_margin_loss, SCORES, ids("n", "m", low=-1, high="m")),
    Row(F.cosine_embedding_loss, SCORES, SCORES, ids("n", low=-1, high=2)),
    Row(F.triplet_margin_loss, SCORES, SCORES, SCORES, swap=True),
    Row(ctc, floats("d", "n", 3), ids("n", "k", low=1), reduction="none"),
    Row(ctc, floats("d", "n", 3), ids("n", "k", low=1), zero_infinity=True),
    Row(F.cosine_similarity, floats("n", 1, "m"), floats("k", "m"), -1),
    Row(torch.cdist, floats("7 * n", "m"), floats("k", "m")),
    Row(F.pdist, SCORES, 1),
    Row(nn.Bilinear(4, 3, 2), TOKENS, floats("n", "w", 3)),
]
ROWS = CONVOLUTIONS + POOLINGS + NORMALISATIONS + RESAMPLINGS + ACTIVATIONS + SEQUENCES + ATTENTION + LOOKUPS + LOSSES


@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_row(row):
    row.check()
