"""Random generators, for every library that has them.

A generator that the program has not seeded stands for a distribution, and its draws are the graph's. One that it has
seeded promises particular numbers: a copy of the real generator computes them now, or the draw is refused.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from py2onnx.errors import Location, Refusal
from py2onnx.parser.interface import Cell, Composite, Interpreter, PyValue, State

NUMPY = vars(np.random.mtrand)["_rand"]  # `np.random.normal` and the rest are its bound methods
_HINT = "seed the generator outside the compiled function, or draw the numbers there and pass them in"


@dataclass(frozen=True, eq=False)
class Seeded:
    """The state of a seeded generator. That of any other is None."""

    real: Any  # never advanced; None if its numbers cannot be known now
    place: Location | None
    loops: int  # the run-time loops around that place

    def refusal(self, problem: str) -> Refusal:
        return Refusal(f"the generator is seeded at {self.place}, so it must give particular numbers; {problem}", _HINT)


@dataclass(frozen=True, eq=False)
class Generator(Composite):
    """A generator that the program makes."""

    cell: Cell
    python_type: Any

    def parts(self) -> Sequence[Any]:
        return (self.cell,)

    def rebuild(self, parts: Sequence[Any]) -> Generator:
        return Generator(parts[0], self.python_type)

    @property
    def kind(self) -> object:
        return self.python_type


def new(vm: Interpreter, kind: type) -> Generator:
    return Generator(vm.heap.new(None, name="the generator"), kind)


def _cell(vm: Interpreter, generator: PyValue) -> Cell:
    generator = vm.settle(generator)
    return generator.cell if isinstance(generator, Generator) else vm.state(State(f"generator {id(generator)}"))


def state(vm: Interpreter, generator: PyValue) -> Seeded | None:
    found: Seeded | None = vm.settle(vm.read(_cell(vm, generator)))
    return found


def set_state(vm: Interpreter, generator: PyValue, to: Seeded | None) -> None:
    vm.write(_cell(vm, generator), to)


def seed(vm: Interpreter, generator: PyValue, make: Callable[[Any], Any], value: PyValue) -> None:
    """`make(value)` gives a real generator. A value of None asks for the system's entropy."""
    if (value := vm.settle(value)) is None:
        return set_state(vm, generator, None)
    real = vm.call_now(make, [value]) if vm.is_known(value) else None
    set_state(vm, generator, Seeded(real, vm.location(), vm.nesting.loops))


def replay(vm: Interpreter, generator: PyValue, draw: Callable[..., Any], /, *args: Any, **kwargs: Any) -> PyValue:
    """`draw(real generator, *args, **kwargs)`, for a generator that is seeded."""
    seeded = state(vm, generator)
    assert seeded is not None
    if seeded.real is None:
        raise seeded.refusal("but the seed is known only at run time")
    if vm.nesting.loops > seeded.loops:
        raise seeded.refusal("but the number of draws is known only at run time")
    if not vm.is_known(*args, *kwargs.values()):
        raise seeded.refusal("but this draw's sizes or parameters are known only at run time")
    real = copy.deepcopy(seeded.real)
    set_state(vm, generator, replace(seeded, real=real))
    return vm.call_now(lambda *values, **named: draw(real, *values, **named), args, kwargs)


@contextlib.contextmanager
def only_if_unseeded(vm: Interpreter, generator: PyValue) -> Iterator[None]:
    """Refuse any draw in the block, if the program has seeded the generator that Python would use for it."""
    region, start = vm.builder.region, len(vm.builder.region.nodes)
    yield
    if vm.heap.peek(_cell(vm, generator)) is None:
        return
    made = region.nodes[start:]
    made += [inner for node in made for body in node.regions for inner in body.walk()]
    if any(node.op.startswith("Random") for node in made) and (seeded := state(vm, generator)):
        raise seeded.refusal("but a graph cannot compute those of this function")
