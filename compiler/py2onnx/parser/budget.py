"""Limits on the work done at compile time, and the memory of calls that spares most of it in a recursion."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from py2onnx.errors import Refusal

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

# What builds the graph is not limited, so a model can be of any size. What only computes constants is.
_FREE_STATEMENTS = 200_000
_STATEMENTS_PER_NODE = 200
_REMEMBERED = (int, bool, str, type(None))  # which are interchangeable if equal; floats have two zeros


def spend(vm: Interpreter) -> None:
    """Count one statement."""
    vm.statements_run += 1
    if vm.statements_run > _FREE_STATEMENTS + _STATEMENTS_PER_NODE * vm.builder.nodes_built:
        raise Refusal(
            f"too much of this program runs at compile time: over {_FREE_STATEMENTS:,} statements that only compute "
            "constants",
            "compute the constant part beforehand",
        )


@dataclass
class Recursion:
    """The outermost running call of a function. Until it has an effect, calls inside it depend only on arguments."""

    started: int  # by the heap's clock
    state: tuple[int, int]
    mark: int  # the writes before this one have been looked at
    is_pure: bool = True
    results: dict[Hashable, Any] = field(default_factory=dict)

    def has_had_no_effect(self, vm: Interpreter) -> bool:
        self.is_pure = self.is_pure and self.state == _state(vm) and not vm.heap.wrote_older(self.mark, self.started)
        self.mark = vm.heap.mark()
        return self.is_pure


def _state(vm: Interpreter) -> tuple[int, int]:
    return vm.builder.nodes_built, vm.heap.rollbacks


def remembering(vm: Interpreter, function: Any, args: Sequence[Any], run: Callable[[], Any]) -> Any:
    """`run()`, which calls `function`; or what an equal call gave earlier in the same recursion."""
    if not args or not all(type(arg) in _REMEMBERED for arg in args):
        return run()
    recursion = vm.recursions.get(id(function))
    if recursion is None:
        vm.recursions[id(function)] = Recursion(vm.heap.tick(), _state(vm), vm.heap.mark())
        try:
            return run()
        finally:
            del vm.recursions[id(function)]
    key: Any = tuple((type(arg), arg) for arg in args)
    if key in recursion.results and recursion.has_had_no_effect(vm):
        return recursion.results[key]
    result = run()
    if type(result) in (*_REMEMBERED, float):
        recursion.results[key] = result
    return result
