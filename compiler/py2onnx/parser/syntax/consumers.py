"""What the program is about to do with the result of the call that is running."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter


def _consumer(vm: Interpreter, method: str) -> ast.AST | None:
    """The assignment or subscript whose value is the running call, if that is one of `method`."""
    call, statement = vm.frame.node, vm.frame.statement
    if statement is None or not isinstance(call, ast.Call) or getattr(call.func, "attr", None) != method:
        return None
    return next((node for node in ast.walk(statement) if getattr(node, "value", None) is call), None)


def unpacked_count(vm: Interpreter, method: str) -> int | None:
    """2 within `a, b = x.method(...)`: with any other number of results Python fails, so it needs no graph."""
    match _consumer(vm, method):
        case ast.Assign(targets=[ast.Tuple(elts=targets) | ast.List(elts=targets)]):
            return None if any(isinstance(target, ast.Starred) for target in targets) else len(targets)
    return None


def picked_index(vm: Interpreter, method: str) -> int | None:
    """1 within `x.method(...)[1]`: the results after that one are never seen."""
    match _consumer(vm, method):
        case ast.Subscript(slice=ast.Constant(value=int(index))):
            return index
    return None
