"""The `random` module. Most of its functions compile from their own source, on top of the few that are defined here."""

from __future__ import annotations

import operator
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.kernels import draws
from py2onnx.libraries import conversions, randomness
from py2onnx.libraries.convention import Index
from py2onnx.libraries.python.common import weak
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue, lists

_Random: Any = random.Random
library.refuse(
    *(_Random.getstate, _Random.setstate, _Random.randbytes),
    because="a graph's generator has no state or bytes to give",
    hint="do it outside the compiled function",
)


@library.define(_Random)
def _new(vm: Interpreter, x: PyValue = None) -> PyValue:
    generator = randomness.new(vm, _Random)
    randomness.seed(vm, generator, _Random, x)
    return generator


@library.define(_Random.seed)
def _seed(vm: Interpreter, self: PyValue, a: PyValue = None) -> None:
    randomness.seed(vm, self, _Random, a)


def _draw(vm: Interpreter, self: PyValue, name: str, fresh: Callable[[], Tensor], *args: PyValue) -> PyValue:
    if issubclass(vm.type_of(self), random.SystemRandom):
        raise Refusal("`random.SystemRandom` cannot be compiled: a graph's random numbers are not fit for secrets")
    if randomness.state(vm, self):
        return randomness.replay(vm, self, lambda real, *known: getattr(real, name)(*known), *args)
    return weak(fresh())


@library.define(_Random.random)
def _random(vm: Interpreter, self: PyValue) -> PyValue:
    return _draw(vm, self, "random", lambda: draws.uniform([]))


@library.define(_Random._randbelow)
def _below(vm: Interpreter, self: PyValue, n: Index) -> PyValue:
    return _draw(vm, self, "_randbelow", lambda: draws.integers([], 0, n - 1), n)


@library.define(_Random.getrandbits)
def _bits(vm: Interpreter, self: PyValue, k: int, /) -> PyValue:
    def fresh() -> Tensor:
        op.check(k >= 0, ValueError, "number of bits must be non-negative")
        if k > 63:
            raise Refusal(f"`getrandbits({k})` does not fit in the 64 bits of a graph's signed integers")
        return draws.integers([], 0, 2**k - 1)

    return _draw(vm, self, "getrandbits", fresh, k)


def _define_normal(name: str) -> None:
    @library.define(getattr(_Random, name))
    def normal(vm: Interpreter, self: PyValue, mu: object = 0.0, sigma: object = 1.0) -> PyValue:
        return vm.binary("add", mu, vm.binary("mul", _draw(vm, self, name, lambda: draws.normal([])), sigma))


_define_normal("gauss")
_define_normal("normalvariate")


@library.define(_Random.gammavariate)
def _gamma(vm: Interpreter, self: PyValue, alpha: PyValue, beta: PyValue) -> PyValue:
    def fresh() -> Tensor:
        shape, scale = (op.Cast(conversions.to_number(vm, x), np.float64) for x in (alpha, beta))
        op.check(~((shape <= 0) | (scale <= 0)), ValueError, "gammavariate: alpha and beta must be > 0.0")
        return draws.gamma(shape) * scale

    return _draw(vm, self, "gammavariate", fresh, alpha, beta)


@library.define()
def _distinct_positions(vm: Interpreter, generator: PyValue, length: Index, k: Index) -> PyValue:
    """What `generator.sample(range(length), k)` gives."""
    vm.check((op.tensor(k) >= 0) & (op.tensor(k) <= length), ValueError, "Sample larger than population or is negative")
    if randomness.state(vm, generator):
        return randomness.replay(vm, generator, lambda real, n, count: real.sample(range(n), count), length, k)
    return vm.new_list(lists.of_numbers(draws.distinct_positions(length, k), weak=True))


@library.inline(_Random.sample)
def _sample(self: Any, population: Any, k: int, *, counts: Any = None) -> list[Any]:
    if not isinstance(population, Sequence):
        raise TypeError("Population must be a sequence.  For dicts or sets, use sorted(d).")
    if counts is not None:
        population = [item for item, count in zip(population, counts, strict=True) for _ in range(count)]
    return [population[place] for place in _distinct_positions(self, len(population), k)]


@library.inline(_Random.randrange)
def _randrange(self: Any, start: int, stop: int | None = None, step: int = 1) -> int:
    """Its own source catches the failures of a conversion."""
    if stop is None and step != 1:
        raise TypeError("Missing a non-None stop argument")
    numbers = range(start) if stop is None else range(start, stop, step)
    if len(numbers) == 0:
        raise ValueError("empty range for randrange()")
    return numbers.start + operator.index(step) * self._randbelow(len(numbers))  # type: ignore[no-any-return]
