"""Making and seeding generators, and what all of their draws have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.kernels import axes
from py2onnx.libraries import randomness
from py2onnx.libraries.convention import Sizes
from py2onnx.libraries.library import Args, Keywords, Library, Run
from py2onnx.libraries.numpy.library import library, require_bare
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Interpreter, PyValue

_KINDS = (np.random.RandomState, np.random.Generator)
_BIT_GENERATORS = (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64)


def methods(*names: str) -> list[Any]:
    """Those of either kind of generator that have one of `names`."""
    return [vars(kind)[name] for kind in _KINDS for name in names if name in vars(kind)]


class _Draws(Library):
    """A definition gives the draws of a generator that is not seeded. For any other, the real method is called."""

    def around(self, target: Any, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
        require_bare(vm, f"`{parser.name_of(target)}`", *args, *kwargs.values())
        if not args or not randomness.state(vm, args[0]):
            return run(vm, args, kwargs)
        if vm.settle(kwargs.get("out")) is not None:
            raise Refusal("`out` is not supported for the draws of a seeded generator", "assign the result")
        return replay(vm, args[0], target, *args[1:], **kwargs)


drawing = _Draws()
drawing.registry = library.registry


def replay(vm: Interpreter, generator: PyValue, method: Any, /, *args: PyValue, **kwargs: PyValue) -> PyValue:
    """A generator that was made from a bit generator shares the state of that."""
    kind = vm.type_of(generator)

    def draw(real: Any, *values: Any, **named: Any) -> Any:
        return method(kind(real) if isinstance(real, np.random.BitGenerator) else real, *values, **named)

    return randomness.replay(vm, generator, draw, *args, **kwargs)


def require(ok: op.Operand, message: str) -> None:
    op.check(axes.every(op.tensor(ok)), ValueError, message)


def broadcast(size: Sizes | None, *parameters: Tensor) -> tuple[Sequence[int | Tensor], list[Tensor]]:
    """The shape of a draw, and its parameters in that shape."""
    if size is None:
        size = sum((op.zeros_like(x, np.int64) for x in parameters), op.tensor(0)).shape
    for length in size:
        op.check(op.tensor(length) >= 0, ValueError, "negative dimensions are not allowed")
    require(all(x.ndim <= len(size) for x in parameters), "the parameters do not broadcast to `size`")
    return size, [axes.fit(x, size) if x.ndim else op.full(size, x) for x in parameters]


def result(vm: Interpreter, data: Tensor, size: Sizes | None) -> PyValue:
    """Without a size, one draw is a Python number."""
    return Tensor(data.value, weak=True) if size is None and not data.ndim else vm.new_array(Tensor(data.value))


def _define_maker(target: Any, kind: type) -> None:
    @library.define(target, plain=True)
    def make(vm: Interpreter, seed: PyValue = None) -> PyValue:
        if vm.type_of(seed) is kind:
            return seed
        if not issubclass(vm.type_of(seed), np.random.BitGenerator):
            generator = randomness.new(vm, kind)
            randomness.seed(vm, generator, target, seed)
            return generator
        if not isinstance(seed, randomness.Generator):
            return randomness.new(vm, kind)
        return randomness.Generator(seed.cell, kind)


for _kind in (*_KINDS, *_BIT_GENERATORS):
    _define_maker(_kind, _kind)
_define_maker(np.random.default_rng, np.random.Generator)


@library.define(*methods("seed"), plain=True)
def _seed(vm: Interpreter, self: PyValue, seed: PyValue = None) -> None:
    randomness.seed(vm, self, np.random.RandomState, seed)


@library.define(np.random.seed, plain=True)
def _seed_globally(vm: Interpreter, seed: PyValue = None) -> None:
    _seed(vm, randomness.NUMPY, seed)


@library.inline(np.random.sample, np.random.ranf, plain=True)
def _random_sample(size: Any = None) -> Any:
    return np.random.random_sample(size)


library.refuse(
    *methods("get_state", "set_state", "spawn", "bytes"),
    because="a graph's generator has no state or bytes to give",
    hint="do it outside the compiled function",
)
