"""PyTorch's draws against its own."""

import pytest
import torch
import torch.nn.functional as F
from draws.frequencies import assert_same_distribution
from oracle import assert_agrees, assert_refused

N = 20_000
DRAWS = {
    "new": lambda x: (torch.rand(len(x), 2), torch.randn(x.shape, dtype=torch.float64), torch.randperm(len(x))),
    "like": lambda x: (torch.rand_like(x), torch.randn_like(x), torch.randint_like(x, 2, 5)),
    "randint": lambda x: (torch.randint(3, x.shape), torch.randint(-2, 2, (len(x),)), torch.randint(4, size=x.shape)),
    "normal": lambda x: (torch.normal(x, x), torch.normal(1.0, x), torch.normal(x), torch.normal(2, 3, x.shape)),
    "counts": lambda x: (torch.bernoulli(x), x.bernoulli(0.1), torch.poisson(x * 9), torch.binomial(x * 0 + 5, x)),
    "multinomial": lambda x: (torch.multinomial(x, 1), x.multinomial(2), torch.multinomial(x, 4, replacement=True)),
    "gamma": lambda x: (torch._standard_gamma(x), torch._sample_dirichlet(x)),
    "in place": lambda x: (x.clone().uniform_(-1, 2), x.clone().normal_(std=2), x.clone().exponential_(2)),
    "tails in place": lambda x: (x.clone().cauchy_(), x.clone().log_normal_(), x.clone().geometric_(0.3)),
    "counts in place": lambda x: (x.clone().bernoulli_(), x.clone().bernoulli_(x), x.clone().random_(2, 9)),
    "gumbel_softmax": lambda x: (F.gumbel_softmax(x, 0.5), F.gumbel_softmax(x, hard=True).round()),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draw(name):
    rows = [torch.tensor(row).repeat(N, 1) for row in ([0.1, 0.9, 0.4], [0.5, 0.2])]
    assert_same_distribution(DRAWS[name], *((x,) for x in rows), pooled=True)


def test_multinomial_checks_its_weights():
    failing = [(torch.tensor(row), 1) for row in ([0.0, 0.0], [-1.0, 2.0], [torch.nan, 1.0])] + [(torch.ones(2), 3)]
    draw = lambda weights, k: torch.multinomial(weights, k)  # noqa: E731
    assert_same_distribution(draw, (torch.tensor([1.0, 0.0, 3.0]), 2), failing=failing)


def test_seeded_draws_are_computed():
    def noisy(x):
        torch.manual_seed(1)
        own = torch.Generator().manual_seed(2)
        drawn = torch.randn(3), torch.rand(3, generator=own), torch.zeros(3).uniform_(1, 2), torch.randperm(3)
        picked = torch.multinomial(torch.tensor([1.0, 2.0, 3.0]), 2, generator=torch.Generator())
        return [x + each for each in drawn], torch.randn_like(drawn[0]), picked

    assert_agrees(noisy, (torch.rand(2, 3),), (torch.rand(4, 3),))


def sized(x):
    torch.manual_seed(0)
    return torch.randn_like(x)  # here


def dropped(x):
    torch.manual_seed(0)
    return F.dropout(x)  # here


@pytest.mark.parametrize("program", [sized, dropped])
def test_other_seeded_draws_are_refused(program):
    assert_refused(program, (torch.rand(3),), "seeded")
