"""Generators that are left paused inside a `try` or a `with`.

CPython runs their clean-up when the last reference goes, and the parser does not count references. So where the
clean-up could change something, every such generator must have ended or been closed when the program returns.
"""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from py2onnx import ops as op
from py2onnx.errors import Location, Refusal
from py2onnx.ir import Failure, Node
from py2onnx.parser.state.frames import Frame
from py2onnx.parser.state.heap import Cell

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_CAUSE = "this generator is abandoned before its clean-up has run, and Python does not define when that happens"


class _Tallies(dict[ast.AST, tuple[Cell, tuple[Location, ...]]]):
    """For each generator function: how many of its generators are paused, and where."""


def _tallies(vm: Interpreter) -> dict[ast.AST, tuple[Cell, tuple[Location, ...]]]:
    """For each generator function, how many of its generators are paused, and where one was first resumed."""
    return vm.scratch(_Tallies)


def count(vm: Interpreter, frame: Frame, place: Any, change: int) -> None:
    """A generator pauses (+1) or goes on (-1) at `place`."""
    around = frame.scope.around_yield.get(place, ())
    if any(map(_has_clean_up, around)):
        fresh = Cell(vm.heap, name="the paused generators", initial=0, old=True), vm.stack()[1:] or vm.stack()
        cell, _ = _tallies(vm).setdefault(frame.scope.node, fresh)
        vm.heap.set(cell, op.known(vm.heap.get(cell) + change))


def _has_clean_up(node: ast.AST) -> bool:
    if not isinstance(node, ast.Try):
        return isinstance(node, ast.With)
    on_close = [h for h in node.handlers if not h.type or any(n in ast.unparse(h.type) for n in ("Exit", "BaseExc"))]
    statements = [*node.finalbody, *(statement for handler in on_close for statement in handler.body)]
    return not all(map(_does_nothing, statements))


def _does_nothing(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return ast.unparse(statement.value.func) == "print"
    return isinstance(statement, (ast.Pass, ast.Raise, ast.Return))


def require_none_paused(vm: Interpreter) -> None:
    for cell, stack in _tallies(vm).values():
        closed = op.equal(vm.read(cell), 0)
        if closed.const is None:
            failure = Failure(RuntimeError, _CAUSE)
            vm.builder.add(Node("Check", [closed.value], [], {}, [], stack[0], failure))
        elif not closed.const:
            raise Refusal(_CAUSE, "call its `close()`", stack)
