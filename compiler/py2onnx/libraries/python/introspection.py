"""`inspect` and `id`, on objects that are known. What they return is immutable, and is used for real."""

from __future__ import annotations

import ast
import collections.abc
import functools
import inspect
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from py2onnx.errors import Refusal
from py2onnx.libraries.python.common import really
from py2onnx.libraries.python.functions import Partial
from py2onnx.libraries.python.library import library
from py2onnx.parser.interface import (
    UNBOUND,
    Array,
    BoundMethod,
    Cell,
    Closure,
    Composite,
    Interpreter,
    PyValue,
    Rows,
    Text,
    is_number,
)

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_TESTS: dict[Any, tuple[type, ...]] = {
    inspect.isfunction: (types.FunctionType,),
    inspect.ismethod: (types.MethodType,),
    inspect.isclass: (type,),
    inspect.ismodule: (types.ModuleType,),
    inspect.isbuiltin: (types.BuiltinFunctionType,),
    inspect.isgenerator: (types.GeneratorType,),
    inspect.isroutine: (types.FunctionType, types.MethodType, types.BuiltinFunctionType, types.MethodDescriptorType),
    inspect.iscoroutine: (types.CoroutineType,),
    inspect.isawaitable: (collections.abc.Awaitable,),
}


def _real(vm: Interpreter, function: PyValue) -> Any:
    """A real callable with the signature of `function`."""
    function = vm.settle(function)
    if isinstance(function, BoundMethod):
        return types.MethodType(_real(vm, function.function), object())
    if isinstance(function, Partial):
        return functools.partial(_real(vm, function.func), *function.args, **vm.entries(function.keywords))
    if not isinstance(function, Closure):
        return function
    if (wrapped := vm.read(vm.heap.attributes_cell(function)).get("__wrapped__", UNBOUND)) is not UNBOUND:
        return _real(vm, wrapped)

    def plain() -> None: ...

    def generator() -> Iterator[None]:
        yield

    async def coroutine() -> None: ...

    is_async = isinstance(function.node, ast.AsyncFunctionDef)
    stand_in = coroutine if is_async else generator if _yields(function.node) else plain
    stand_in.__doc__ = None if isinstance(function.node, ast.Lambda) else ast.get_docstring(function.node, clean=False)
    vars(stand_in)["__signature__"] = inspect.Signature(_parameters(function))
    return stand_in


def _yields(node: ast.AST) -> bool:
    own = (child for child in ast.iter_child_nodes(node) if not isinstance(child, _FUNCTIONS))
    return isinstance(node, (ast.Yield, ast.YieldFrom)) or any(map(_yields, own))


def _parameters(function: Closure) -> list[inspect.Parameter]:
    spec: ast.arguments = function.node.args
    kinds = inspect.Parameter
    positional = [*spec.posonlyargs, *spec.args]
    defaults = dict(zip((arg.arg for arg in reversed(positional)), reversed(function.defaults)))
    defaults |= function.keyword_defaults
    groups = [
        (kinds.POSITIONAL_ONLY, spec.posonlyargs),
        (kinds.POSITIONAL_OR_KEYWORD, spec.args),
        (kinds.VAR_POSITIONAL, [spec.vararg] if spec.vararg else []),
        (kinds.KEYWORD_ONLY, spec.kwonlyargs),
        (kinds.VAR_KEYWORD, [spec.kwarg] if spec.kwarg else []),
    ]
    return [kinds(arg.arg, kind, default=defaults.get(arg.arg, kinds.empty)) for kind, args in groups for arg in args]


def _define_reader(reader: Any) -> None:
    @library.define(reader)
    def read(vm: Interpreter, function: PyValue, /, **options: bool) -> PyValue:
        return vm.lift(really(reader, _real(vm, function), **options))


def _define_test(test: Any) -> None:
    @library.define(test)
    def is_of_kind(vm: Interpreter, value: PyValue, /) -> bool:
        return issubclass(vm.type_of(value), _TESTS[test])


@library.inline(inspect.unwrap)
def _unwrap(func: Any) -> Any:
    while hasattr(func, "__wrapped__"):
        func = func.__wrapped__
    return func


for _reader in (
    *(inspect.signature, inspect.getfullargspec, inspect.getdoc, inspect.isabstract),
    *(inspect.isgeneratorfunction, inspect.iscoroutinefunction),
):
    _define_reader(_reader)
for _test in _TESTS:
    _define_test(_test)


@dataclass(frozen=True)
class Address:
    """What `id` gives. Its number differs from run to run, so it can only be compared and used as a key."""

    number: int

    def _as_number(self, *other: object) -> None: ...

    __index__ = __int__ = __float__ = _as_number
    __lt__ = __le__ = __gt__ = __ge__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _as_number
    __floordiv__ = __truediv__ = __mod__ = __and__ = __xor__ = __rshift__ = _as_number


def _no_address() -> Refusal:
    return Refusal("`id` cannot be compiled: an object's address differs from run to run", "compare objects with `is`")


@library.define(id)
def address(vm: Interpreter, value: PyValue, /) -> PyValue:
    """Only of what was there before the program ran: an object that it makes is another after paths have joined."""
    owner = value.origin if isinstance(value, Array) else value
    if (
        owner is None
        or vm.heap.birth(owner)
        or is_number(owner)
        or isinstance(owner, (Composite, Cell, Rows, Text, tuple, str))
    ):
        raise _no_address()
    return Address(id(owner))


@library.define(Address._as_number)
def _address_as_number(*args: object) -> None:
    raise _no_address()
