"""What the optimiser, state and gradients make of whole torch modules."""

import pytest
import torch
from oracle import assert_agrees, assert_same, operators
from pytorch.table import rand
from torch import nn
from torch.nn.utils import parametrizations, prune

import py2onnx

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


class HandWritten(nn.Module):
    def __init__(self, gates):
        super().__init__()
        self.of_input, self.of_state = nn.Linear(4, 3 * gates), nn.Linear(3, 3 * gates)


class HandWrittenLSTM(HandWritten):
    def forward(self, x, state):
        h, c = state
        i, f, g, o = (self.of_input(x) + self.of_state(h)).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c


class HandWrittenGRU(HandWritten):
    def forward(self, x, state):
        h, c = state
        (xr, xz, xn), (hr, hz, hn) = self.of_input(x).chunk(3, 1), self.of_state(h).chunk(3, 1)
        n = torch.tanh(xn + torch.sigmoid(xr + hr) * hn)
        return n + torch.sigmoid(xz + hz) * (h - n), c


@pytest.mark.parametrize(
    ("cell", "fused"), [(nn.LSTMCell(4, 3), "LSTM"), (HandWrittenLSTM(4), "LSTM"), (HandWrittenGRU(3), "GRU")]
)
def test_a_cell_in_a_loop_is_fused(cell, fused):
    def run(x):
        state, outputs = (x.new_zeros(len(x), 3), x.new_zeros(len(x), 3)), []
        for t in range(x.size(1)):
            state = cell(x[:, t], state)
            outputs.append(state[0])
        return torch.stack(outputs, 1)

    assert operators(assert_agrees(run, (rand(2, 5, 4),), (rand(3, 1, 4),), settings=(True,)))[fused] == 1


IMAGES = [rand(2, 2, 5, 6), rand(3, 2, 7, 4)]


@pytest.mark.parametrize("convolution", [nn.Conv2d(2, 4, 3, bias=False), nn.ConvTranspose2d(2, 4, 3)])
def test_batch_normalisation_folds_into_a_convolution(convolution):
    model = nn.Sequential(convolution, nn.BatchNorm2d(4, momentum=1))
    model(IMAGES[0])
    found = operators(assert_agrees(model.eval(), *[(x,) for x in IMAGES], settings=(True,)))
    assert not found.keys() & {"BatchNormalization", "Mul", "Div", "Sqrt"}


def run_once(layer):
    layer(IMAGES[0])
    return layer


WRAPPED = {
    "running statistics": lambda conv: nn.Sequential(conv, nn.BatchNorm2d(2), nn.Tanh()),
    "spectral norm": nn.utils.spectral_norm,
    "weight norm": nn.utils.weight_norm,
    "parametrized": lambda conv: parametrizations.spectral_norm(parametrizations.weight_norm(conv)),
    "pruned": lambda conv: prune.l1_unstructured(conv, "weight", 0.5),
    "lazy": lambda conv: run_once(nn.LazyConv2d(2, 3)),
    "parallel": nn.DataParallel,
}


@pytest.mark.parametrize("kind", WRAPPED)
def test_a_wrapped_layer_in_training_mode(kind):
    def build():
        torch.manual_seed(0)
        return WRAPPED[kind](nn.Conv2d(2, 2, 3, bias=False))

    stream, twin = py2onnx.compile_model(build(), IMAGES[:1], stateful=True).stream(), build()
    for x in IMAGES * 2:
        assert_same(stream(x), twin(x))
    (_, gradients), twin = py2onnx.compile_gradient(build(), IMAGES[:1])(IMAGES[1]), build()
    twin(IMAGES[1]).sum().backward()
    for name, parameter in twin.named_parameters():
        assert_same(torch.as_tensor(gradients[name]), parameter.grad, name, atol=1e-4)
