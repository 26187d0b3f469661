"""`contextlib`. `suppress`, `nullcontext` and `closing` compile from their own source."""

from __future__ import annotations

import contextlib
from typing import Any

from py2onnx.errors import Raised
from py2onnx.libraries.python import iterators
from py2onnx.libraries.python.library import library
from py2onnx.parser.interface import DONE, Interpreter, PyValue

_MANAGER = vars(contextlib)["_GeneratorContextManager"]


@library.inline(_MANAGER.__init__)
def _start(self: Any, func: Any, args: Any, kwds: Any) -> None:
    self.gen, self.func, self.args, self.kwds = func(*args, **kwds), func, args, kwds


@library.define(_MANAGER.__enter__)
def enter(vm: Interpreter, self: PyValue, /) -> PyValue:
    def given(item: PyValue) -> Any:
        if item is DONE:
            raise Raised(RuntimeError("generator didn't yield"))
        return item

    return vm.split(iterators.resume(vm, vm.settle(vm.getattr(self, "gen"))), given)


@library.define(_MANAGER.__exit__)
def leave(vm: Interpreter, self: PyValue, kind: PyValue, error: PyValue, traceback: PyValue, /) -> PyValue:
    def ended(item: PyValue) -> bool:
        if item is not DONE:
            raise Raised(RuntimeError("generator didn't stop"))
        return error is not None

    try:
        return vm.split(iterators.resume(vm, vm.settle(vm.getattr(self, "gen")), thrown=error), ended)
    except Raised as raised:
        if raised.exception is not error:
            raise
        return False


@library.inline(contextlib.ExitStack.__init__)
def _new_stack(self: Any) -> None:
    self._exit_callbacks = []


@library.inline(contextlib.ExitStack.enter_context)
def _enter_context(self: Any, cm: Any) -> Any:
    entered = type(cm).__enter__(cm)
    self._exit_callbacks.append(cm.__exit__)
    return entered


@library.inline(contextlib.ExitStack.push)
def _push(self: Any, exit: Any) -> Any:
    self._exit_callbacks.append(getattr(exit, "__exit__", exit))
    return exit


@library.inline(contextlib.ExitStack.callback)
def _callback(self: Any, callback: Any, /, *args: Any, **kwds: Any) -> Any:
    def leave(*details: Any) -> None:
        callback(*args, **kwds)

    self._exit_callbacks.append(leave)
    return callback


@library.inline(contextlib.ExitStack.__exit__)
def _unwind(self: Any, kind: Any, error: Any, traceback: Any) -> bool:
    pending = error
    while self._exit_callbacks:
        try:
            if self._exit_callbacks.pop()(None if pending is None else type(pending), pending, None):
                pending = None
        except BaseException as raised:
            pending = raised
    if pending is not None and pending is not error:
        raise pending
    return error is not None and pending is None
