"""Every public link of Chainer's, but for the large vision models, which tests/zoo has."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from ops.chainer_table import Row, bools, floats, ints, many

X, STATE, STEPS = floats("n", 4), floats("n", 3), floats("t", "n", 4)
LINE, IMAGE, VOLUME = floats("n", 4, "w"), floats("n", 4, "h", "w"), floats("n", 4, "d", "h", "w")
SEQUENCES = many(floats("(i * 3 + n) % 4 + 1", 4))


class Using(chainer.Chain):
    """`program(link, *inputs)`, for a link that takes more than one call."""

    def __init__(self, link, program):
        super().__init__()
        self.program = program
        with self.init_scope():
            self.link = link

    def forward(self, *inputs):
        return self.program(self.link, *inputs)


def over_time(cell, xs):
    cell.reset_state()
    return F.stack([cell(x) for x in xs])


def from_a_state(cell, h, xs):
    cell.set_state(*[chainer.as_variable(h)] * (2 if hasattr(cell, "c") else 1))
    for x in xs:
        cell(x)
    return cell.h


def shrinking(cell, xs):
    cell.reset_state()
    return [cell(x) for x in xs], cell.c, cell.h


def twice(norm, x):
    """The second result, in test mode, shows what the first did to the running statistics."""
    first = norm(x)
    with chainer.using_config("train", False):
        return first, norm(x)


def finetuned(norm, x):
    norm.start_finetuning()
    norm(x, finetune=True)
    return norm(x * 2, finetune=True), norm.avg_mean, norm.avg_var, norm.N


def with_samples(link, x, t, samples):
    link.sample_data = samples
    return link(x, t)


def n_step(kind, directions):
    states = 2 if issubclass(kind, (L.NStepLSTM, L.NStepBiLSTM)) else 1
    return (
        Row(kind(2, 4, 3, 0.5), *[None] * states, SEQUENCES),
        Row(kind(1, 4, 3, 0.5), *[floats(directions, "k", 3)] * states, SEQUENCES),
    )


SENTENCES, TAGS = many(floats("i * 2 % 5 + 1", 3)), many(ints("i * 2 % 5 + 1"))
ROWS = [
    Row(L.Linear(4, 3), X),
    Row(L.Linear(4, 3, nobias=True), floats("n", "t", 4), n_batch_axes=2),
    Row(L.Bilinear(4, 3, 2), X, STATE),
    Row(L.EmbedID(5, 3, ignore_label=0), ints("n", "t", high=5)),
    Row(L.Maxout(4, 3, 2), X),
    Row(L.PReLU((4,)), IMAGE),
    Row(L.Swish((4,)), IMAGE),
    Row(L.SimplifiedDropconnect(4, 3), X, train=False),
    Row(L.SimplifiedDropconnect(4, 3), X, mask=bools("n", 3, 4)),
    Row(L.Bias(shape=(4,)), IMAGE),
    Row(L.Scale(W_shape=(4,), bias_term=True), IMAGE),
    Row(L.Scale(0), IMAGE, floats("n")),
    Row(Using(L.Parameter(np.ones(4, np.float32)), lambda link, x: link() * x), X),
    Row(L.Highway(4), X),
    Row(L.Convolution1D(4, 3, 3, pad=1), LINE),
    Row(L.Convolution2D(4, 6, 3, 2, 1, dilate=2, groups=2), IMAGE),
    Row(L.Convolution3D(4, 3, 2, nobias=True), VOLUME),
    Row(L.ConvolutionND(2, 4, 3, 3, 2, cover_all=True), IMAGE),
    Row(L.Deconvolution1D(4, 3, 3, 2), LINE),
    Row(L.Deconvolution2D(4, 3, 4, 2, 1), IMAGE),
    Row(L.Deconvolution3D(4, 3, 2), VOLUME),
    Row(L.DeconvolutionND(1, 4, 2, 3, 2, outsize=(8,), groups=2), floats("n", 4, 3)),
    Row(L.DeformableConvolution2D(4, 3, 3, pad=1), IMAGE),
    Row(L.DepthwiseConvolution2D(4, 2, 3), IMAGE),
    Row(L.DilatedConvolution2D(4, 3, 2, dilate=2), IMAGE),
    Row(L.LocalConvolution2D(4, 3, 5, 2), floats("n", 4, 5, 5)),
    Row(L.MLPConvolution2D(4, (3, 2), 3), IMAGE),
    Row(L.Inception(4, 2, 2, 2, 2, 2, 2), IMAGE),
    Row(L.InceptionBN(4, 2, 2, 2, 2, 2, "avg", 2), IMAGE),
    Row(L.InceptionBN(4, 0, 2, 2, 2, 2, "max", stride=2), IMAGE).but(train=True, tolerance=1e-3),
    Row(L.BatchNormalization(4, initial_avg_mean=0.2, initial_avg_var=2), IMAGE),
    Row(L.BatchNormalization(4, use_gamma=False, use_beta=False), X),
    Row(Using(L.BatchNormalization(4), twice), IMAGE).but(train=True),
    Row(Using(L.BatchNormalization(4), finetuned), LINE).but(train=True),
    Row(Using(L.BatchRenormalization(4, rmax=2, dmax=1), twice), IMAGE).but(train=True),
    Row(Using(L.DecorrelatedBatchNormalization(4, groups=2), twice), IMAGE).but(train=True),
    Row(L.GroupNormalization(2, 4), IMAGE),
    Row(L.LayerNormalization(4), X),
    Row(L.StatelessLSTM(4, 3), STATE, STATE, X),
    Row(L.StatelessLSTM(4, 3), None, None, X),
    Row(L.StatelessGRU(4, 3), STATE, X),
    Row(L.StatelessMGU(4, 3), STATE, X),
    *(
        Row(Using(kind(4, 3), over_time), STEPS)
        for kind in (L.LSTM, L.GRU, L.StatefulGRU, L.StatefulMGU, L.StatefulPeepholeLSTM, L.StatefulZoneoutLSTM)
    ),
    *(Row(Using(kind(4, 3), from_a_state), STATE, STEPS) for kind in (L.LSTM, L.GRU, L.StatefulMGU)),
    Row(Using(L.LSTM(4, 3), shrinking), many(floats("(t - i + 1) // 2 + k", 4), "t")),
    Row(L.ChildSumTreeLSTM(4, 3), STATE, None, STATE, STATE, X),
    Row(L.ChildSumTreeLSTM(4, 3), X),
    Row(L.NaryTreeLSTM(4, 3), STATE, STATE, None, STATE, None),
    *(row for kind in (L.NStepLSTM, L.NStepGRU, L.NStepRNNTanh, L.NStepRNNReLU) for row in n_step(kind, 1)),
    *(row for kind in (L.NStepBiLSTM, L.NStepBiGRU, L.NStepBiRNNTanh, L.NStepBiRNNReLU) for row in n_step(kind, 2)),
    Row(Using(L.NStepBiGRU(2, 4, 3, 0), lambda rnn, x: rnn(None, F.separate(x))), STEPS).but(train=True),
    Row(Using(L.NStepLSTM(1, 4, 3, 0), lambda rnn, a, b: rnn(None, None, [a, b])), X, floats("m", 4)),
    Row(L.CRF1d(3), SENTENCES, TAGS, transpose=True),
    Row(Using(L.CRF1d(3), lambda crf, xs: crf.argmax(xs, transpose=True)), SENTENCES),
    Row(L.BinaryHierarchicalSoftmax(4, ((0, 1), ((2, 3), 4))), X, ints("n", high=5)),
    Row(Using(L.BlackOut(4, [1, 2, 3], 2), with_samples), X, ints("n"), ints("n", 2)),
    Row(L.Classifier(L.Linear(4, 3)), X, ints("n")),
    Row(L.Classifier(L.Linear(4, 3), F.hinge, label_key="t"), X, t=ints("n")),
    Row(chainer.Sequential(L.Linear(4, 3), F.relu, L.Linear(3, 2)), X),
]
