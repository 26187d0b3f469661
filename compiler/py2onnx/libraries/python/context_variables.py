"""`contextvars`. A variable's value lives in the heap, and starts as it is when the program is compiled."""

from __future__ import annotations

from contextvars import ContextVar, Token
from typing import Any

from py2onnx.errors import Raised
from py2onnx.libraries.python.common import MISSING, holder
from py2onnx.libraries.python.library import library
from py2onnx.parser.interface import Cell, Composite, Interpreter, PyValue, State


class _Token(Composite):
    python_type = Token

    def __init__(self, var: PyValue, old_value: PyValue) -> None:
        self.var, self.old_value = var, old_value

    def parts(self) -> tuple[PyValue, PyValue]:
        return self.var, self.old_value

    def rebuild(self, parts: Any) -> _Token:
        return _Token(*parts)


def _cell(vm: Interpreter, variable: ContextVar[Any]) -> Cell:
    return vm.state(State(f"{variable.name} {id(variable)}", variable.get(Token.MISSING)))


holder(ContextVar)


@library.define(ContextVar.get)
def get(vm: Interpreter, self: PyValue, default: object = MISSING, /) -> PyValue:
    value = vm.settle(vm.read(_cell(vm, self)))
    if value is not Token.MISSING:
        return vm.lift(value)
    if default is not MISSING:
        return default
    try:
        return vm.lift(self.get())
    except LookupError as error:
        raise Raised(error) from None


@library.define(ContextVar.set)
def set_value(vm: Interpreter, self: PyValue, value: object, /) -> PyValue:
    token = _Token(self, vm.read(_cell(vm, self)))
    vm.write(_cell(vm, self), value)
    return token


@library.define(ContextVar.reset)
def reset(vm: Interpreter, self: PyValue, token: PyValue, /) -> None:
    if not isinstance(token, _Token) or token.var is not self:
        raise Raised(ValueError("the token was not created by this ContextVar"))
    vm.write(_cell(vm, self), token.old_value)
