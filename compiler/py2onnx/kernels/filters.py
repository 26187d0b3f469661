"""Filters over arrays of any rank, with windows whose size may be known only at run time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels.axes import moved
from py2onnx.kernels.ordering import ordered
from py2onnx.ops import Tensor
from py2onnx.ops.sliding import is_finite, products_by_blocks, suit_blocks

_LONG_SIGNAL = 512  # beyond this, a loop over the taps is faster than a matrix of all the windows

Index: TypeAlias = int | Tensor
# What lies beyond `a b c`:  symmetric `c b a`, reflect `b a`, edge `c c c`, wrap `a b c`. The names are NumPy's.
Edge: TypeAlias = Literal["symmetric", "reflect", "edge", "wrap", "constant"]


def extended(x: Tensor, axis: int, before: Index, after: Index, edge: Edge, fill: op.Operand = 0) -> Tensor:
    """`x` continued along `axis`, also by more than its own length."""
    pads: list[Index] = [0] * (2 * x.ndim)
    if edge == "constant":
        pads[axis], pads[x.ndim + axis] = before, after
        return op.Pad(x, pads, op.Cast(fill, x.dtype))
    length = x.size_of(axis)
    places, last = op.arange(length + before + after) - before, op.maximum(length - 1, 0)
    if edge == "edge":
        places = op.Min(op.Max(places, 0), last)
    elif edge == "wrap":
        places = places % (last + 1)
    else:
        turn = 2 * last + 1 if edge == "symmetric" else 2 * last
        places = places % op.maximum(turn + int(edge == "symmetric"), 1)
        places = op.Min(places, turn - places)
    pads[x.ndim + axis] = op.known(op.maximum(1 - length, 0))  # an empty axis has nothing to repeat
    return op.Gather(op.Pad(x, pads, 0), places, axis)


def _window_counts(x: Tensor, window: Sequence[Index]) -> list[Index]:
    return [op.known(op.maximum(size - width + 1, 0)) for size, width in zip(x.shape, window, strict=True)]


def _shifted(x: Tensor, window: Sequence[Index], place: Tensor) -> Tensor:
    """Each window's element at `place`, counted through the window in C's order."""
    counts = _window_counts(x, window)
    strides = op.shape_tensor([math.prod(window[axis + 1 :]) for axis in range(x.ndim)])
    starts = place // strides % op.shape_tensor(window)
    return op.Reshape(op.Slice(x, starts, starts + op.shape_tensor(counts), range(x.ndim)), counts)


def fold(x: Tensor, weights: Tensor, start: op.Operand, combine: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Tensor:
    """`combine(so far, element, weight)` through each window that lies wholly in `x`. `weights` has the rank of `x`."""
    counts, taps = _window_counts(x, weights.shape), op.Reshape(weights, [-1])

    def step(place: Tensor, so_far: Tensor) -> Any:
        return None, [op.Reshape(combine(so_far, _shifted(x, weights.shape, place), taps[place]), counts)], []

    return op.tensor(op.loop(weights.size, None, [op.full(counts, start, x.dtype)], step)[0][0])


def correlation(x: Tensor, weights: Tensor) -> Tensor:
    return fold(x, weights, 0, lambda total, element, weight: total + element * weight)


def line_correlation(x: Tensor, taps: Tensor, before: Index, count: Index) -> Tensor:
    """For `count` windows along the last axis, of which the first starts `before` it. Taps outside `x` add nothing."""
    length, none, shape = taps.size_of(0), [0] * (x.ndim - 1), [*x.shape[:-1], count]
    margins = [*none, before, *none, count + length - 1 - before - x.size_of(-1)]
    padded = op.Pad(x, margins, 0)

    def tap_by_tap(term: Callable[[Tensor], Tensor]) -> Any:
        def add(at: Tensor, so_far: Tensor) -> Any:
            return None, [op.Reshape(so_far + term(at), shape)], []

        return op.loop(length, None, [op.full(shape, 0, x.dtype)], add)[0][0]

    def all_at_once() -> Tensor:
        return op.Gather(padded, op.Unsqueeze(op.arange(count), [1]) + op.arange(length), -1) @ taps

    def with_padding() -> Any:
        if x.dtype == np.float32 and x.ndim == 1:
            return op.Reshape(op.Conv(padded[None, None], taps[None, None]), shape)
        is_long = op.tensor(math.prod(shape)) > _LONG_SIGNAL
        return op.cond(is_long, lambda: tap_by_tap(lambda at: padded[..., at : at + count] * taps[at]), all_at_once)

    def by_windows() -> Any:
        def padded_last(at: Tensor) -> Tensor:  # an infinite tap would turn the padding into NaN
            return op.Pad(x * taps[at], margins, 0)[..., at : at + count]

        return op.cond(is_finite(taps), with_padding, lambda: tap_by_tap(padded_last))

    is_plain = x.dtype.kind == "f" and x.ndim == 1
    by_blocks = is_plain and suit_blocks(x, taps, count, even_few_taps=x.dtype != np.float32)
    return op.Reshape(op.cond(by_blocks, lambda: products_by_blocks(padded, taps, op.tensor(count)), by_windows), shape)


def ranked(x: Tensor, footprint: Tensor, rank: Index) -> Tensor:
    """The element of each window that has `rank` smaller ones, among those that `footprint` marks."""
    places = op.NonZero(op.Reshape(footprint, [-1]))[0]
    _, [elements] = op.loop(places.size, None, [], lambda i: (None, [], [_shifted(x, footprint.shape, places[i])]))
    elements = op.Reshape(elements, [places.size, *_window_counts(x, footprint.shape)])
    return op.Gather(ordered(moved(elements, 0, -1))[0], rank, -1)


def recursive(b: Tensor, a: Tensor, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """The filter `b / a` along the last axis, in transposed direct form II, and its last state.

    `b` and `a` are one longer than the last axis of `state`, and `a[0]` is 1.
    """
    samples, later_b, later_a = moved(x, -1, 0)[..., None], b[1:], a[1:]
    one_more = [*[0] * (2 * state.ndim - 1), 1]

    def step(time: Tensor, delayed: Tensor) -> Any:
        sample, delayed = samples[time], op.Pad(delayed, one_more, np.zeros((), x.dtype))
        y = delayed[..., :1] + b[0] * sample
        return None, [op.Reshape(delayed[..., 1:] + sample * later_b - y * later_a, state.shape)], [y]

    [last], [ys] = op.loop(x.size_of(-1), None, [state], step)
    return moved(op.Reshape(ys, samples.shape[:-1]), 0, -1), last
