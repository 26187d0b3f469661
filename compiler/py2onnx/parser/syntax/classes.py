"""Making classes and their instances. A class made by the program is a real class, whose methods are `Closure`s."""

from __future__ import annotations

import ast
import types
from typing import TYPE_CHECKING, Any

from py2onnx.errors import Raised, Refusal
from py2onnx.parser.source.scopes import scope_of
from py2onnx.parser.state import value_kinds
from py2onnx.parser.state.frames import Exit, Frame
from py2onnx.parser.state.heap import UNBOUND, Cell
from py2onnx.parser.state.values import Closure, PyValue, Text
from py2onnx.parser.syntax import attributes, calls, expressions

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_IMPLICIT = {"__new__": staticmethod, "__init_subclass__": classmethod, "__class_getitem__": classmethod}
_PYTHON_FUNCTIONS = (types.FunctionType, Closure)


def define(vm: Interpreter, node: ast.ClassDef) -> type:
    outer, scope = vm.frame, scope_of(node)
    bases, keywords = expressions.arguments(vm, node.bases, node.keywords)
    cells = {name: outer.cells[name] for name in outer.cells} | {"__class__": vm.heap.new(UNBOUND)}
    initial = {"__module__": outer.globals.get("__name__"), "__qualname__": node.name}
    frame = Frame(node.name, outer.filename, scope, outer.globals, cells, Cell(vm.heap), node)
    namespace = frame.namespace = vm.heap.new(initial, "attributes")
    if calls.run_in(vm, frame, lambda: vm.execute(scope.body)) is not Exit.NORMAL:
        raise Refusal("the body of this class depends on run-time data")

    def fill(members: dict[str, Any]) -> None:
        for name, member in vm.read(namespace).items():
            members[name] = _IMPLICIT[name](member) if name in _IMPLICIT and isinstance(member, Closure) else member

    metaclass: Any = types.prepare_class(node.name, types.resolve_bases(bases), dict(keywords))[0]
    for hook in (metaclass.__new__, metaclass.__init__, *(getattr(base, "__init_subclass__", None) for base in bases)):
        code = getattr(hook, "__code__", None)
        if code and not vm.is_library(code.co_filename):  # it would run for real, with effects outside the heap
            raise Refusal(
                f"making a class here would run `{code.co_qualname}`", "define the class at the top of a module"
            )
    try:
        made = types.new_class(node.name, bases, keywords, fill)
    except (TypeError, ValueError) as error:
        raise Raised(error) from None
    vm.heap.set(cells["__class__"], made)
    vm.heap.journal.classes.append(made)
    return made


def instantiate(vm: Interpreter, kind: type, args: tuple[PyValue, ...], kwargs: dict[str, PyValue]) -> PyValue:
    custom = attributes.lookup(vm, type(kind), "__call__")
    if custom is not vars(type)["__call__"]:
        return vm.call(custom, kind, *args, **kwargs)
    return construct(vm, kind, args, kwargs)


def construct(vm: Interpreter, kind: type, args: tuple[PyValue, ...], kwargs: dict[str, PyValue]) -> PyValue:
    """`type.__call__`."""
    new, init = attributes.lookup(vm, kind, "__new__"), attributes.lookup(vm, kind, "__init__")
    if isinstance(new, types.BuiltinFunctionType) and issubclass(kind, BaseException):
        made = _exception(vm, kind, args)
        if not isinstance(init, _PYTHON_FUNCTIONS):
            return made
    elif new is object.__new__:
        made = allocate(vm, kind)
        if init is object.__init__ and (args or kwargs):
            raise Raised(TypeError(f"{kind.__name__}() takes no arguments"))
    elif isinstance(new, types.BuiltinFunctionType) and not vm.registry.find(new):
        raise calls.unsupported(kind)
    else:
        made = vm.apply(getattr(new, "__func__", new), (kind, *args), kwargs)
    if init is not object.__init__ and issubclass(vm.type_of(made), kind):
        vm.apply(init, (made, *args), kwargs)
    return made


def allocate(vm: Interpreter, kind: type, like: Any = None) -> PyValue:
    """A new, empty instance of `kind`, with its state in the heap. `like` gives a deque's or defaultdict's settings."""
    if hasattr(kind, "__del__") and not vm.is_library(
        getattr(getattr(kind.__del__, "__code__", None), "co_filename", "")
    ):
        raise Refusal(f"`{kind.__name__}` has a `__del__` method, whose effects a graph cannot have")
    try:
        made = value_kinds.blank(kind, like)
    except TypeError as error:
        raise Raised(error) from None
    vm.heap.adopt(made)
    return made


def _exception(vm: Interpreter, kind: type, args: tuple[PyValue, ...]) -> BaseException:
    made: BaseException = allocate(vm, kind)
    set_exception_arguments(vm, made, args)
    return made


def set_exception_arguments(vm: Interpreter, error: BaseException, args: tuple[PyValue, ...]) -> None:
    error.args = tuple(
        vm.constant(a, "an exception") if vm.is_known(a) else a if isinstance(a, Text) else Text() for a in args
    )
