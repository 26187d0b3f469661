"""Hooks that a call registers and removes again. torch's own handle counts in a global, and holds weak references."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torch.utils.hooks import RemovableHandle

from py2onnx.errors import Refusal
from py2onnx.libraries.torch.library import library
from py2onnx.parser.interface import Interpreter, PyValue


@dataclass
class _Handles:
    count: int = 0


@library.define(plain=True)
def _new_id(vm: Interpreter, hooks: PyValue) -> int:
    """Below zero, apart from the ids of the hooks that were registered before the call."""
    handles, cell, stack = vm.scratch(_Handles), vm.heap.contents_cell(hooks), vm.stack()
    handles.count += 1
    number = -handles.count

    def require_removed(vm: Interpreter, body: object) -> None:
        left = vm.heap.peek(cell)
        if not isinstance(left, dict) or number in left:
            cause = "this hook stays registered, so each call would run one more hook than the last"
            raise Refusal(cause, "register it before compiling, or `.remove()` it in the same call", stack)

    if not cell.birth:
        vm.finishers.append(require_removed)
    return number


@library.inline(RemovableHandle.__init__, plain=True)
def _make_handle(self: Any, hooks_dict: Any, *, extra_dict: Any = None) -> None:
    extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or []
    self.id, self.hooks_dict_ref = _new_id(hooks_dict), lambda: hooks_dict
    self.extra_dict_ref = tuple(lambda extra=extra: extra for extra in extras)
