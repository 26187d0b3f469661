"""Calling: a library's implementation where there is one, and otherwise the callee's own source, inlined."""

from __future__ import annotations

import ast
import inspect
import re
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from py2onnx.errors import Raised, Refusal
from py2onnx.parser import call_paths, substitutions
from py2onnx.parser.flow import branches, budget, recursion
from py2onnx.parser.registry import DECLINE
from py2onnx.parser.source import function_text, origins
from py2onnx.parser.source.scopes import COMPREHENSIONS, scope_of
from py2onnx.parser.state.frames import Exit, Frame, Outcome
from py2onnx.parser.state.heap import DEAD, UNBOUND, Cell
from py2onnx.parser.state.values import Array, BoundMethod, Choice, Closure, Conflict, PyValue
from py2onnx.parser.syntax import attributes, classes, generators, statements

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_DEEPEST = 1000
_NATIVE = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.MethodWrapperType,
    types.ClassMethodDescriptorType,
)


def call(vm: Interpreter, function: PyValue, args: tuple[PyValue, ...], kwargs: dict[str, PyValue]) -> PyValue:
    return branches.deciding(vm, lambda: _call(vm, vm.settle(function), args, kwargs))


def _call(vm: Interpreter, function: PyValue, args: tuple[PyValue, ...], kwargs: dict[str, PyValue]) -> PyValue:
    if function in vm.substitutions:
        with vm.substitutions.replacing(function) as replacement:
            return _call(vm, replacement, args, kwargs)
    if type(function) is BoundMethod:
        with call_paths.method_of(vm, function.receiver):
            return _call(vm, vm.settle(function.function), (function.receiver, *args), kwargs)
    if type(function) is Closure:
        return budget.remembering(vm, function, () if kwargs else args, lambda: _inline(vm, function, args, kwargs))
    implementation = vm.registry.find(function)
    if implementation and (result := implementation.run(vm, args, kwargs)) is not DECLINE:
        return result
    if type(function) is types.MethodType:
        with call_paths.method_of(vm, function.__self__):
            return _call(vm, function.__func__, (vm.lift(function.__self__), *args), kwargs)
    if (unbound := _unbound(function)) is not None and vm.registry.find(unbound):
        return _call(vm, unbound, (vm.lift(function.__self__), *args), kwargs)
    for hook in vm.registry.hooks["call"]:
        if (result := hook(vm, function, args, kwargs)) is not DECLINE:
            return result
    if type(function) is types.FunctionType:
        return _call_python(vm, function, args, kwargs)
    if isinstance(function, type):
        return classes.instantiate(vm, function, args, kwargs)
    kind = vm.type_of(function)
    method = attributes.lookup(vm, kind, "__call__")
    if method is None:
        raise Raised(TypeError(f"'{kind.__name__}' object is not callable"))
    if isinstance(function, _NATIVE) or (isinstance(method, _NATIVE) and not vm.registry.find(method)):
        raise unsupported(function)
    return _call(vm, attributes.bind(vm, method, function, kind), args, kwargs)


def _unbound(function: Any) -> Any:
    """The descriptor that a built-in bound method came from: `list.append` for `[].append`."""
    if not isinstance(function, (types.BuiltinMethodType, types.MethodWrapperType)):
        return None
    receiver = function.__self__
    return (
        None
        if isinstance(receiver, (type, types.ModuleType))
        else inspect.getattr_static(type(receiver), function.__name__, None)
    )


def name_of(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None) or type(function).__name__
    if str(name).startswith("pybind11_") or (isinstance(function, types.BuiltinFunctionType) and name[0] == "_"):
        name = str(name).rpartition(".")[2]  # without a class of the binding's own
    owner = getattr(function, "__objclass__", object)
    if "._" in owner.__module__ and len(heirs := type.__subclasses__(owner)) == 1:  # a private base of a public class
        name = f"{heirs[0].__name__}.{function.__name__}"
    module = getattr(function, "__module__", None) or "builtins"
    return str(name) if module in ("builtins", "__main__", "io", "_io") else origins.public_name(module, name)


def unsupported(function: Any) -> Refusal:
    cause = (
        f"`{name_of(function)}` is not supported: it has no Python source, and no meaning in a graph is known for it"
    )
    return Refusal(cause, f"{substitutions.HINT}, or call it outside and pass its result in as an argument")


def _call_python(
    vm: Interpreter, function: types.FunctionType, args: tuple[PyValue, ...], kwargs: dict[str, PyValue]
) -> PyValue:
    code = function.__code__
    entering_library = bool(vm.frames) and vm.distance(code.co_filename) > vm.distance(vm.frame.filename)
    try:
        cells = dict(zip(code.co_freevars, map(vm.heap.contents_cell, function.__closure__ or ()), strict=True))
        for name, cell in cells.items():
            cell.name = name
        defaults, keywords = function.__defaults__ or (), function.__kwdefaults__ or {}
        closure = Closure(
            function_text.find(function),
            code.co_filename,
            function.__globals__,
            cells,
            defaults,
            keywords,
            code.co_qualname,
            vm.apply,
        )
        return budget.remembering(vm, function, () if kwargs else args, lambda: _inline(vm, closure, args, kwargs))
    except Refusal as refusal:
        # The user sees only their own line, so say which of its calls went wrong, unless the library already has.
        if entering_library and refusal.stack[:1] in ((), vm.stack()[:1]) and vm.frame.location == vm.location():
            called = _as_called(vm, function, args)
            is_ours = (called.__module__ or "").partition(".")[0] == "py2onnx"
            if not is_ours and not re.search(rf"`[\w.]*\b{re.escape(called.__name__)}\b", refusal.cause):
                refusal.cause = f"`{name_of(called)}` cannot be compiled: {refusal.cause}"
        raise


def _as_called(vm: Interpreter, function: types.FunctionType, args: Sequence[PyValue]) -> Any:
    """What the user would say that they called: the class, where `function` makes an object or calls one."""
    is_method = "." in function.__qualname__.rpartition("<locals>.")[2]
    if not (args and is_method and function.__name__.startswith("_")) or isinstance(args[0], (Choice, Conflict, Array)):
        return function
    return args[0] if isinstance(args[0], type) else vm.type_of(args[0])


def define(vm: Interpreter, node: Any) -> Closure:
    """The function that a `def`, a `lambda` or a comprehension makes."""
    frame, scope = vm.frame, scope_of(node)
    cells = {name: frame.cells[name] for name in scope.free if name in frame.cells}
    if isinstance(node, COMPREHENSIONS):
        return Closure(node, frame.filename, frame.globals, cells, (), {}, frame.name, vm.apply)
    defaults = tuple(vm.evaluate(default) for default in node.args.defaults)
    pairs = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    keywords = {parameter.arg: vm.evaluate(default) for parameter, default in pairs if default}
    name = f"{frame.name}{'.' if frame.namespace else '.<locals>.'}{getattr(node, 'name', '<lambda>')}"
    return Closure(node, frame.filename, frame.globals, cells, defaults, keywords, name, vm.apply)


def _inline(vm: Interpreter, function: Closure, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]) -> PyValue:
    node, heap = function.node, vm.heap
    if isinstance(node, ast.AsyncFunctionDef):
        raise Refusal(f"`{function.__name__}` is an `async` function, which a graph cannot run")
    scope = scope_of(node)
    bound = {scope.parameters[0]: args[0]} if isinstance(node, COMPREHENSIONS) else _bind(vm, function, args, kwargs)
    cells, live = dict(function.cells), scope.liveness.at_entry
    for name in scope.locals:
        cell = cells[name] = Cell(heap, name=name)
        if name in bound or name in live or (name in scope.shared and name[0] != "."):
            heap.set(cell, bound.get(name, UNBOUND))
    name = function.qualified_name.rpartition("<locals>.")[2]
    frame = Frame(name, function.filename, scope, function.globals, cells, Cell(heap, name="the result"), node)
    frame.call = call_paths.of_function(vm, "" if isinstance(node, COMPREHENSIONS) else name, function.filename)
    if scope.around_yield:
        return generators.Generator.start(vm, frame)

    def fall_off() -> Outcome:
        heap.set(frame.result, None)
        statements.retain(vm, frozenset())
        return Exit.RETURN

    def body() -> PyValue:
        vm.execute(scope.body, fall_off)
        result = vm.read(frame.result)
        heap.set(frame.result, DEAD)
        if not vm.is_library(frame.filename):
            vm.last_returned = frame
        return result

    return run_in(vm, frame, body)


def run_in(vm: Interpreter, frame: Frame, action: Callable[[], Any]) -> PyValue:
    """`action()`, with `frame` as the running function."""
    if len(vm.frames) >= min(_DEEPEST, sys.getrecursionlimit()):
        raise Refusal("this recursion does not end on the values that are known at compile time", "write it as a loop")
    vm.frames.append(frame)
    try:
        return recursion.with_room(action)
    except (Raised, Refusal) as error:
        error.stack = error.stack or vm.stack()
        raise
    except Exception as error:
        vars(error).setdefault("user_stack", vm.stack())  # a fault of ours is reported at the user's line too
        raise
    finally:
        vm.frames.pop()


def _bind(vm: Interpreter, function: Closure, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]) -> dict[str, Any]:
    spec = function.node.args
    positional = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    by_keyword = {parameter.arg for parameter in (*spec.args, *spec.kwonlyargs)}

    def wrong(problem: str) -> Raised:
        return Raised(TypeError(f"{function.qualified_name.rpartition('<locals>.')[2]}() {problem}"))

    bound = dict(zip(positional, args, strict=False))
    extra: dict[str, Any] = {}
    if spec.vararg:
        bound[spec.vararg.arg] = tuple(args[len(positional) :])
    elif len(args) > len(positional):
        raise wrong(f"takes {len(positional)} positional arguments but {len(args)} were given")
    for name, value in kwargs.items():
        if name in by_keyword and name in bound:
            raise wrong(f"got multiple values for argument '{name}'")
        if name not in by_keyword and not spec.kwarg:
            raise wrong(f"got an unexpected keyword argument '{name}'")
        (bound if name in by_keyword else extra)[name] = value
    if spec.kwarg:
        bound[spec.kwarg.arg] = vm.new_dict(extra)
    defaults = dict(zip(reversed(positional), reversed(function.defaults), strict=False)) | function.keyword_defaults
    for name in (*positional, *(parameter.arg for parameter in spec.kwonlyargs)):
        if name not in bound:
            if name not in defaults:
                raise wrong(f"missing required argument '{name}'")
            bound[name] = vm.lift(defaults[name], name)
    return bound
