"""What the program is about to do with the result of the call that is running."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter


def unpacked_count(vm: Interpreter, method: str) -> int | None:
    """2 within `a, b = x.method(...)`: with any other number of results Python fails, so it needs no graph."""
    call, statement = vm.frame.node, vm.frame.statement
    if statement is None or not isinstance(call, ast.Call) or getattr(call.func, "attr", None) != method:
        return None
    for node in ast.walk(statement):
        if isinstance(node, ast.Assign) and node.value is call and isinstance(node.targets[0], (ast.Tuple, ast.List)):
            targets = node.targets[0].elts
            return None if any(isinstance(target, ast.Starred) for target in targets) else len(targets)
    return None
