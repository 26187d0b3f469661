"""Random numbers, drawn afresh on each run and each trip. Floats are float64, and counts int64, unless it says so.

A kernel with parameters draws once for each of their elements, so they must all have the result's shape.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from py2onnx import ops as op
from py2onnx.kernels import axes, ordering
from py2onnx.kernels.elementary import log1p
from py2onnx.ops import Tensor

Shape: TypeAlias = Sequence[int | Tensor]
_NARROW = 2**32  # one float64 picks among this many integers, with a bias below one part in a million
_TRIALS_PER_CATEGORY = 200  # above this, one binomial for each category is faster than one draw for each trial


def uniform(shape: Shape, dtype: DTypeLike = np.float64) -> Tensor:
    """In [0, 1)."""
    return op.RandomUniformLike(op.full(shape, 0, np.float32), dtype=dtype)


def open_uniform(shape: Shape) -> Tensor:
    """In (0, 1), to take logarithms of."""
    return op.Max(uniform(shape), 2.0**-54)


def normal(shape: Shape, dtype: DTypeLike = np.float64) -> Tensor:
    return op.RandomNormalLike(op.full(shape, 0, np.float32), dtype=dtype)


def exponential(shape: Shape) -> Tensor:
    return -op.Log(open_uniform(shape))


def gumbel(shape: Shape) -> Tensor:
    return -op.Log(exponential(shape))


def cauchy(shape: Shape) -> Tensor:
    return op.Tan((open_uniform(shape) - 0.5) * math.pi)


def integers(shape: Shape, low: op.Operand, last: op.Operand) -> Tensor:
    """From `low` to `last`, which is included. These two are int64, and may broadcast to `shape`."""
    low, last = op.Cast(low, np.int64), op.Cast(last, np.int64)
    count = op.Cast(last, np.float64) - op.Cast(low, np.float64) + 1.0

    def narrow() -> Tensor:
        return low + positions(shape, last - low + 1)

    def propose(start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
        """The upper and lower halves of the word, apart. Those beyond either end are drawn again."""
        first, final = op.floor_divide(start, _NARROW), op.floor_divide(end, _NARROW)
        upper = first + positions(start.shape, final - first + 1)
        word = upper * _NARROW + positions(start.shape, _NARROW)
        is_short = final - first <= 1
        near = start + positions(start.shape, end - start + 1)
        return op.Where(is_short, near, word), ~is_short & ((word < start) | (word > end))

    def wide() -> Tensor:
        return _by_rejection(propose, op.Expand(low, shape), op.Expand(last, shape))

    return op.tensor(op.cond(axes.every(count <= _NARROW), narrow, wide))


def positions(shape: Shape, length: op.Operand) -> Tensor:
    """Positions in something of `length`, which fits in memory."""
    return op.Cast(uniform(shape) * op.Cast(length, np.float64), np.int64)


def permutation(shape: Shape, axis: int = -1) -> Tensor:
    """The positions along `axis`, in another order for each row."""
    return ordering.ordered(uniform(shape), axis)[1]


def distinct_positions(length: int | Tensor, count: int | Tensor) -> Tensor:
    """The first `count` positions of a permutation."""
    wanted = op.Cast(count, np.float64)

    def again(_: Tensor, rejected: Tensor) -> Any:
        drawn = positions([count], length)
        in_order = ordering.ordered(drawn)[0]
        return ~axes.every(op.not_equal(in_order[1:], in_order[:-1])), [drawn], []

    def sparse() -> Tensor:
        """So few among so many seldom repeat, and the many need not be listed."""
        return op.tensor(op.loop(None, True, [op.full([count], 0, np.int64)], again)[0][0])

    def dense() -> Tensor:
        return op.TopK(uniform([length]), count)[1]

    return op.Reshape(op.cond(wanted * wanted < op.Cast(length, np.float64), sparse, dense), [count])


def categorical(weights: Tensor, count: int | Tensor) -> Tensor:
    """`count` positions along the last axis of `weights`, with replacement. None has a weight of 0."""
    sums = op.CumSum(op.Cast(weights, np.float64), -1)
    bounds = sums / sums[..., -1:]  # the last is exactly 1, which no draw reaches
    drawn = uniform([*weights.shape[:-1], count])
    if isinstance(count, int) and count == 1:
        return op.ReduceSum(op.Cast(bounds <= drawn, np.int64), [-1], 1)

    def halve(_: Tensor, width: Tensor, start: Tensor) -> Any:
        half = op.Div(width, 2)
        is_beyond = op.GatherElements(bounds, start + (half - 1), -1) <= drawn
        return width - half > 1, [width - half, axes.fit_like(op.Where(is_beyond, start + half, start), start)], []

    width = op.tensor(weights.size_of(-1))
    return op.tensor(op.loop(None, width > 1, [width, op.zeros_like(drawn, np.int64)], halve)[0][1])


def distinct_categorical(weights: Tensor, count: int | Tensor) -> Tensor:
    """Likewise without replacement, in the order of drawing: the winners of a race of exponential clocks."""
    return op.TopK(op.Log(op.Cast(weights, np.float64)) + gumbel(weights.shape), count, -1)[1]


def _by_rejection(propose: Callable[..., tuple[Tensor, Tensor]], *parameters: Tensor) -> Tensor:
    """`propose(*vectors)` gives candidates, and which of them to draw again. It must accept a parameter of NaN."""
    vectors = [axes.flat(x) for x in parameters]

    def again(_: Tensor, values: Tensor, pending: Tensor) -> Any:
        candidates, rejected = propose(*(op.Gather(x, pending) for x in vectors))
        left = op.Compress(pending, rejected, 0)
        return left.size > 0, [op.ScatterElements(values, pending, candidates), left], []

    everything = op.arange(vectors[0].size_of(0))
    [values, _], _ = op.loop(None, op.tensor(everything.size > 0), [op.zeros_like(vectors[0]), everything], again)
    return op.Reshape(values, parameters[0].shape)


def _large_gamma(alpha: Tensor) -> Tensor:
    """Marsaglia and Tsang's method, for `alpha` from 1 up."""

    def propose(d: Tensor) -> tuple[Tensor, Tensor]:
        x = normal(d.shape)
        root = 1.0 + x / op.Sqrt(9.0 * d)
        cube = root * root * root
        is_unlikely = op.Log(open_uniform(d.shape)) >= 0.5 * x * x + d * (1.0 - cube + op.Log(cube))
        return d * cube, (root <= 0) | is_unlikely

    return _by_rejection(propose, alpha - 1 / 3)


def log_gamma(alpha: Tensor) -> Tensor:
    """The logarithm of a gamma draw, which for a small `alpha` would itself underflow."""
    return op.Log(_large_gamma(alpha + 1.0)) - exponential(alpha.shape) / abs(alpha)


def gamma(alpha: Tensor) -> Tensor:
    return op.Exp(log_gamma(alpha))


def dirichlet(alpha: Tensor) -> Tensor:
    """Along the last axis."""
    return op.Softmax(log_gamma(alpha), -1)


def beta(a: Tensor, b: Tensor) -> Tensor:
    return dirichlet(op.Concat([a[..., None], b[..., None]], -1))[..., 0]


def von_mises(kappa: Tensor) -> Tensor:
    """Angles about 0, by Best and Fisher's method. For a narrow peak it loses its digits, and a normal serves."""

    def propose(k: Tensor) -> tuple[Tensor, Tensor]:
        r = (1.0 + op.Sqrt(1.0 + 4.0 * k * k)) / (2.0 * k)
        z = op.Cos(math.pi * uniform(k.shape))
        cosine = (1.0 + r * z) / (r + z)
        c = k * (r - cosine)
        return op.Acos(op.Clip(cosine, -1.0, 1.0)), op.Log(c / open_uniform(k.shape)) + 1.0 < c

    angle = _by_rejection(propose, op.Clip(kappa, 1e-12, 1e6))
    signed = op.Where(uniform(kappa.shape) < 0.5, -angle, angle)
    return op.Where(kappa > 1e6, normal(kappa.shape) / op.Sqrt(kappa), signed)


def geometric(p: Tensor) -> Tensor:
    """The number of trials up to the first success, as a float."""
    return op.Max(op.Ceil(exponential(p.shape) / -log1p(-p)), 1.0)


def binomial(n: Tensor, p: Tensor) -> Tensor:
    """How many of `n` uniform numbers lie below `p`. Each step draws their median, and so settles half of them."""

    def halve(_: Tensor, count: Tensor, left: Tensor, chance: Tensor) -> Any:
        rank = op.Div(left + 1, 2)  # 0 where none is left, which changes nothing
        sides = op.Concat([rank[..., None], (left + 1 - rank)[..., None]], -1)
        gaps = _large_gamma(op.Cast(op.Max(sides, 1), np.float64))
        median = gaps[..., 0] / (gaps[..., 0] + gaps[..., 1])
        is_below = median <= chance
        left = op.Where(is_below, left - rank, op.Max(rank - 1, 0))
        chance = op.Where(is_below, (chance - median) / (1.0 - median), chance / median)
        state = [count + op.Where(is_below, rank, 0), left, chance]
        return ~axes.every(left <= 0), [axes.fit_like(x, n) for x in state], []

    return op.tensor(op.loop(None, ~axes.every(n <= 0), [op.zeros_like(n), n, axes.fit_like(p, n)], halve)[0][0])


def poisson(rate: Tensor) -> Tensor:
    """The arrivals before time `rate`. Those before a far later one are spread evenly, so their number is binomial."""
    late = op.Ceil(rate + 10.0 * op.Sqrt(rate) + 31.0)  # it comes too soon less than once in 1e20
    return binomial(op.Cast(late, np.int64) - 1, op.Min(rate / _large_gamma(late), 1.0))


def multinomial(n: Tensor, weights: Tensor) -> Tensor:
    """How often each position along the last axis comes up in `n` trials. `n` has the shape of the other axes."""
    most = op.Max(op.ReduceMax(n, keepdims=0), 0)

    def by_trials() -> Tensor:
        is_made = op.Cast(op.arange(most) < n[..., None], np.int64)
        drawn = categorical(weights, op.known(Tensor(most.value, weak=True)))
        return op.ScatterElements(op.zeros_like(weights, np.int64), drawn, is_made, -1, "add")

    def by_categories() -> Tensor:
        remaining = op.CumSum(weights, -1, reverse=1)
        chances = op.Where(remaining > 0, weights / remaining, 0.0)

        def step(index: Tensor, left: Tensor) -> Any:
            count = binomial(left, op.Gather(chances, index, -1))
            return None, [axes.fit_like(left - count, n)], [count]

        return axes.fit_like(axes.moved(op.loop(weights.size_of(-1), None, [n], step)[1][0], 0, -1), weights)

    return op.tensor(op.cond(most <= _TRIALS_PER_CATEGORY * weights.size_of(-1), by_trials, by_categories))
