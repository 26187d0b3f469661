"""`torch.distributions`, compiled from their source."""

import pytest
import torch
from draws.frequencies import assert_same_distribution
from oracle import assert_agrees
from torch import distributions as D

import py2onnx

AFFINE = D.AffineTransform(1.0, 2.0)
FAMILIES = {
    "Normal": lambda x, s: D.Normal(x, s),
    "Categorical": lambda x, s: D.Categorical(logits=x),
    "Bernoulli": lambda x, s: D.Bernoulli(s / 2),
    "Uniform": lambda x, s: D.Uniform(x - 1 / s, x + 1 / s),
    "MultivariateNormal": lambda x, s: D.MultivariateNormal(x, torch.diag_embed(s) + 0.3),
    "Independent": lambda x, s: D.Independent(D.Laplace(x, s), 1),
    "Beta": lambda x, s: D.Beta(s, s + 1),
    "Gamma": lambda x, s: D.Gamma(s, s + 1),
    "Dirichlet": lambda x, s: D.Dirichlet(s),
    "Transformed": lambda x, s: D.TransformedDistribution(D.Normal(x, s / 2), [D.TanhTransform(), AFFINE]),
    "Mixture": lambda x, s: D.MixtureSameFamily(D.Categorical(s), D.Normal(x, s)),
}


def parameters(*shape):
    return torch.rand(shape) - 0.5, torch.rand(shape) + 0.5


@pytest.mark.parametrize("name", FAMILIES)
def test_densities(name):
    make = FAMILIES[name]

    def measure(x, s, value):
        p = make(x, s)
        if name in ("Transformed", "Mixture"):  # torch has no formula for the others
            return p.log_prob(value)
        return p.log_prob(value), p.entropy(), D.kl_divergence(p, make(x / 2, s / 2))

    inputs = [(*given, make(*given).sample()) for given in (parameters(2, 3), parameters(5, 4))]
    assert_agrees(measure, *inputs, rtol=1e-3, atol=1e-4, settings=(True,))


@pytest.mark.parametrize("name", FAMILIES)
def test_samples(name):
    make = FAMILIES[name]

    def draw(x, s, n):
        p = make(x, s)
        return p.rsample((n,)) if p.has_rsample else p.sample((n,))

    torch.manual_seed(0)
    assert_same_distribution(draw, (*parameters(2, 3), 5000), (*parameters(1, 2), 4000), pooled=True)


def test_arguments_are_validated():
    def measure(x, s, value):
        return D.Normal(x, s).log_prob(value) + D.Exponential(s).log_prob(value)

    x, s = parameters(3)
    program = assert_agrees(measure, (x, s, s), failing=[(x, s, -s), (x, s, s[:2])])
    with pytest.raises(py2onnx.RunError, match="test_torch_distributions.py.*Expected parameter scale"):
        program(x, -s, s)
