"""Limits on the work done at compile time, and the memory of calls that spares most of it in a recursion."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from py2onnx.errors import Refusal
from py2onnx.parser.state.values import PyValue

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_IDLE_STATEMENTS = 50_000  # in a row that add nothing to the graph. A model of any size adds a node every few dozen
_MOST_STATEMENTS = 2_000_000
_REMEMBERED = (int, bool, float, str, type(None))


@dataclass
class Budget:
    statements: int = 0
    _nodes: int = 0  # that had been built at the last look
    _idle_since: int = 0

    def spend(self, nodes_built: int) -> None:
        """Count one statement."""
        self.statements += 1
        if nodes_built != self._nodes:
            self._nodes, self._idle_since = nodes_built, self.statements
        if self.statements - self._idle_since > _IDLE_STATEMENTS:
            raise Refusal(
                f"too much of this program runs at compile time: over {_IDLE_STATEMENTS:,} statements on constants",
                "compute the constant part beforehand",
            )
        if self.statements > _MOST_STATEMENTS:
            raise Refusal(
                f"this program unrolls to over {_MOST_STATEMENTS:,} statements", "write its recursion as a loop"
            )

    @property
    def runs_low(self) -> bool:
        """Whether a loop over constants had better be left to the graph."""
        return self.statements - self._idle_since > _IDLE_STATEMENTS * 0.9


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


def remembering(vm: Interpreter, function: PyValue, args: Sequence[PyValue], run: Callable[[], Any]) -> PyValue:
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
    key: Any = tuple((type(arg), arg.hex() if type(arg) is float else arg) for arg in args)  # 0.0 is not -0.0
    if key in recursion.results and recursion.has_had_no_effect(vm):
        return recursion.results[key]
    result = run()
    if type(result) in _REMEMBERED:
        recursion.results[key] = result
    return result
