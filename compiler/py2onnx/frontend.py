"""From a Python callable and its example arguments to the IR, and from the parser's exceptions to `CompileError`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from py2onnx import libraries
from py2onnx.arguments import describe
from py2onnx.boundary.inputs import Inputs
from py2onnx.boundary.outputs import Outputs
from py2onnx.errors import CompileError, CompileWarning, Location, Raised, Refusal
from py2onnx.ir import Graph, Value
from py2onnx.layout import Layout
from py2onnx.parser import abandoning, branches
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.loops import UnrollingFailed
from py2onnx.passes.dropped import keep_errors

_MOST_ATTEMPTS = 32


@dataclass
class Parsed:
    graph: Graph
    arguments: tuple[Layout, ...]
    result: Layout
    parameters: dict[str, Value]  # by path; a shared parameter has several
    new_state: dict[str, Value]  # of a gradient graph: the last value of each persistent array that was written to


def parse(
    model: Callable[..., Any],
    inputs: Sequence[Any],
    *,
    static_shapes: bool = False,
    train: bool = False,
    gradient: bool = False,
    variables: Collection[str] = (),
) -> Parsed:
    """Run `model` on symbolic arguments. The inputs named in `variables` are wrapped, so that they have gradients.

    A refusal may name a remedy, such as unrolling some loop. Then the program is parsed again with it.
    """
    if not callable(model):
        raise UsageError(f"the model must be callable, not {type(model).__name__}")
    if isinstance(model, type) and any("__call__" in vars(base) for base in model.__mro__):
        raise UsageError(f"`{model.__name__}` is a class; pass an instance of it")
    if not isinstance(inputs, (list, tuple)):
        raise UsageError(f"`inputs` must be a list or tuple of arguments, not {type(inputs).__name__}; write `[x]`")
    layouts = describe(argument_names(model, len(inputs)), inputs, static=static_shapes)
    remedies: frozenset[Hashable] = frozenset()
    earlier: Refusal | None = None
    while True:
        graph = Graph(name=getattr(model, "__name__", type(model).__name__).strip("<>"))
        vm = Interpreter(libraries.registry(), graph.body, remedies, train, gradient)
        try:
            with vm.builder.active():
                parsed = _run(vm, graph, model, Inputs(vm, layouts, inputs, variables))
        except UnrollingFailed as failure:
            raise earlier or failure from None
        except Refusal as refusal:
            untried = [remedy for remedy in (*refusal.remedies, *vm.last_resorts) if remedy not in remedies]
            if not untried or len(remedies) >= _MOST_ATTEMPTS:
                raise
            remedies, earlier = remedies | {untried[0]}, refusal
        else:
            for message, place in dict.fromkeys(vm.builder.warnings):
                place = place or next(iter(definition(model)), Location("<model>", 0))
                warnings.warn_explicit(message, CompileWarning, place.filename, place.lineno)
            return parsed


def _run(vm: Interpreter, graph: Graph, model: Callable[..., Any], inputs: Inputs) -> Parsed:
    for start in vm.registry.hooks["start"]:
        start(vm, model)
    weights, graph.body.parameters = graph.body.parameters, []
    arguments = inputs.declare()
    graph.body.parameters += weights
    value = vm.apply(model, arguments, {})
    abandoning.require_none_paused(vm)
    inputs.refuse_shared_writes()
    vm.frames += [vm.last_returned] if vm.last_returned else []  # what follows is reported at the `return`
    try:
        result = Outputs(vm, graph).declare(value)
        new_state = {}
        for path, array in vm.persistents.items() if vm.gradient else ():
            data = branches.deciding(vm, lambda: vm.data(vm.lift(array)))  # noqa: B023
            if data.value is not vm.stored[id(array)]:
                new_state[path] = data.value
    except (Raised, Refusal) as error:
        error.stack = error.stack or vm.stack()
        raise
    keep_errors(graph, vm.builder.operations)
    inputs.apply_pins()
    return Parsed(graph, inputs.layouts, result, vm.parameters, new_state)


def _entry_points(model: Any) -> list[Any]:
    return [model] if inspect.isroutine(model) else [getattr(model, "forward", None), model]


def argument_names(model: Callable[..., Any], count: int) -> list[str]:
    """The names of the first `count` positional parameters of `model`."""
    names: list[str] = []
    rest = "args"
    for function in reversed(_entry_points(model)):  # `__call__` decides, unless it only passes `*args` on
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            continue
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), rest)
        if names:
            break
    return [*names[:count], *(f"{rest}.{index}" for index in range(count - len(names)))]


def definition(model: Any) -> tuple[Location, ...]:
    """Where `model` is defined, for errors that belong to none of its lines."""
    for function in (*_entry_points(model), getattr(model, "func", None), type(model).__call__):
        if code := getattr(function, "__code__", None):
            return (Location(code.co_filename, code.co_firstlineno, function=code.co_qualname),)
    return ()


@contextmanager
def reporting(model: Callable[..., Any]) -> Iterator[None]:
    """Turn whatever stops a compilation into a `CompileError`."""
    try:
        yield
    except Refusal as refusal:
        raise CompileError(refusal.cause, refusal.stack or definition(model), refusal.hint) from None
    except Raised as raised:
        error = raised.exception
        cause = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
        raise CompileError(
            cause, raised.stack or definition(model), "Python raises this too, whatever the data"
        ) from None
    except (CompileError, MemoryError, Warning, UsageError):
        raise
    except Exception as error:
        stack = getattr(error, "user_stack", None) or definition(model)
        if isinstance(error, RecursionError):
            raise CompileError("this is nested too deeply to compile", stack) from error
        cause = f"the compiler failed here ({type(error).__name__}: {error})"
        raise CompileError(cause, stack, "this is a fault in py2onnx; please report it") from error


class UsageError(TypeError):
    """The compiler was called wrongly, whatever the program."""
