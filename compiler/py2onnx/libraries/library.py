"""The one way to say what a callable means: a `Library` defines it, inlines Python in its place, or refuses it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, overload

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import SequenceType, Value
from py2onnx.libraries import complex_guard
from py2onnx.libraries.convention import Definition
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import (
    Array,
    Hook,
    Implementation,
    Interpreter,
    PyValue,
    Registry,
    arrays,
    lists,
    make_tuple,
    orders,
)

Args: TypeAlias = Sequence[PyValue]
Keywords: TypeAlias = Mapping[str, PyValue]
Run: TypeAlias = Callable[[Interpreter, Args, Keywords], PyValue]
Wrap: TypeAlias = Callable[[Interpreter, Tensor], PyValue]
# What a call does if all its arguments are known:
#   compile    the same as any other call. This is for callables with effects, and for those whose builders fold
#   fall back  likewise, but the real callable is asked where the definition refuses
#   call       the real callable is asked at once
OnKnown: TypeAlias = Literal["compile", "fall back", "call"]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def as_numpy(vm: Interpreter, data: Tensor) -> PyValue:
    """A Tensor as a ufunc would return it: a new array, or a scalar if it has rank 0. Weak ones are Python numbers."""
    return vm.new_array(Tensor(data.value)) if data.ndim else op.known(data)


class Library:
    """The definitions of one package's callables. A subclass adds what all of that package's functions share.

    Each decorator returns its function unchanged, for other definitions to call. `plain=True` leaves out what the
    subclass adds: it is for the package's plumbing, such as its properties and its configuration.
    """

    wrapper: type | None = None  # the class that holds this library's arrays, unless they are bare
    defined_on_known: OnKnown = "compile"
    inlined_on_known: OnKnown = "compile"
    guards_complex = False  # whether a complex operand is refused, except by the callables in `allow_complex`

    def __init__(self) -> None:
        self.registry = Registry()
        self._take_complex: dict[int, Any] = {}

    # What a subclass may change

    def wrap(self, vm: Interpreter, data: Tensor) -> PyValue:
        """A definition's result as the program's value."""
        return as_numpy(vm, data)

    def around(self, target: Any, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
        """Every call of `target` goes through here."""
        return run(vm, args, kwargs)

    def extend(self, definition: Definition, run: Run) -> Run:
        """`run`, with the parameters that the library handles for `definition`, such as `out`."""
        return run

    def run_inlined(
        self, function: Callable[..., Any], target: Any, vm: Interpreter, args: Args, kwargs: Keywords
    ) -> PyValue:
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise Definition(function, target).mismatch(error, args, kwargs) from None
        return vm.apply(function, args, kwargs)

    def can_call_now(self, vm: Interpreter, target: Any, args: Args, kwargs: Keywords) -> bool:
        return vm.is_known(*args, *kwargs.values())

    def call_now(self, vm: Interpreter, target: Any, args: Args, kwargs: Keywords) -> PyValue:
        return vm.call_now(target, args, kwargs)

    # Declarations

    @overload
    def define(self, *, plain: bool = ...) -> Callable[[Callable[..., Any]], Callable[..., Any]]: ...

    @overload
    def define(
        self,
        *targets: Any,
        wrap: Wrap | None = ...,
        view: bool = ...,
        on_known: OnKnown | None = ...,
        plain: bool = ...,
    ) -> Callable[[_Function], _Function]: ...

    def define(
        self,
        *targets: Any,
        wrap: Wrap | None = None,
        view: bool = False,
        on_known: OnKnown | None = None,
        plain: bool = False,
    ) -> Callable[[Any], Any]:
        """Give the meaning of `targets` on Tensors; `convention` says how the arguments arrive.

        With `view`, each result shares the memory of the first argument. With no targets, the function is its own:
        inlined Python can then call it by name, without `vm`.
        """
        style = Library() if plain else self

        def decorate(function: _Function) -> _Function:
            for target in targets or (function,):
                definition = Definition(function, target)
                run = functools.partial(style._run_definition, definition, wrap or style.wrap, view)
                self._add(style, target, style.extend(definition, run), on_known or style.defined_on_known)
            return function

        return decorate

    def inline(
        self, *targets: Any, on_known: OnKnown | None = None, plain: bool = False
    ) -> Callable[[_Function], _Function]:
        """Give the meaning of `targets` in ordinary Python, which the parser compiles like the user's code."""
        style = Library() if plain else self

        def decorate(function: _Function) -> _Function:
            for target in targets:
                run = functools.partial(style.run_inlined, function, target)
                self._add(style, target, run, on_known or style.inlined_on_known)
            return function

        return decorate

    def refuse(self, *targets: Any, because: str, hint: str | None = None) -> None:
        """Declare that `targets` have no graph."""

        def run(target: Any, *_: object) -> PyValue:
            raise Refusal(f"`{parser.name_of(target)}` cannot be compiled: {because}", hint)

        for target in targets:
            self.registry.add(Implementation(target, functools.partial(run, target), refusal=because))

    def allow_complex(self, *targets: Any) -> None:
        """Declare that the definitions of `targets` are right for complex operands too."""
        self._take_complex.update((id(target), target) for target in targets)

    def hook(self, kind: Hook) -> Callable[[_Function], _Function]:
        """Have the parser consult a function; `parser.registry` lists the occasions."""

        def decorate(function: _Function) -> _Function:
            self.registry.hooks[kind].append(function)
            return function

        return decorate

    # Calls

    def wrap_result(self, vm: Interpreter, result: Any, wrap: Wrap | None = None) -> PyValue:
        """Tensors, sequences, and tuples and lists of them, as the program's values."""
        if isinstance(result, (Tensor, np.ndarray)):
            return (wrap or self.wrap)(vm, op.tensor(result))
        if isinstance(result, Value) and isinstance(result.type, SequenceType):
            return vm.new_list(lists.of_arrays(vm, result, self.wrapper))
        if isinstance(result, (tuple, list)):
            items = [self.wrap_result(vm, item, wrap) for item in result]
            return vm.new_list(items) if isinstance(result, list) else make_tuple(type(result), items)
        return result

    def _add(self, style: Library, target: Any, run: Run, on_known: OnKnown) -> None:
        if style.guards_complex:
            run = functools.partial(self._run_guarded, target, run)
        if on_known != "compile":
            run = functools.partial(style._run_or_call, target, run, on_known)
        self.registry.add(Implementation(target, functools.partial(style.around, target, run)))

    def _run_guarded(self, target: Any, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
        if id(target) not in self._take_complex and complex_guard.any_complex(vm, (*args, *kwargs.values())):
            raise complex_guard.refusal(target)
        return run(vm, args, kwargs)

    def _run_or_call(
        self, target: Any, run: Run, on_known: OnKnown, vm: Interpreter, args: Args, kwargs: Keywords
    ) -> PyValue:
        try:
            if on_known != "call" or not self.can_call_now(vm, target, args, kwargs):
                return run(vm, args, kwargs)
        except Refusal:
            if not self.can_call_now(vm, target, args, kwargs):
                raise
        return self.call_now(vm, target, args, kwargs)

    def _run_definition(
        self, definition: Definition, wrap: Wrap, view: bool, vm: Interpreter, args: Args, kwargs: Keywords
    ) -> PyValue:
        region, start, statements = vm.builder.region, len(vm.builder.region.nodes), vm.budget.statements
        call = definition.bind(vm, args, kwargs)
        result = call.run()
        if vm.budget.statements == statements and len(region.nodes) > start:  # a callback's operations are its own
            vm.builder.operations.append(region.nodes[start:])
        if definition.returns_value:
            return result
        if view and isinstance(base := vm.narrow(call.first), Array):
            return self._views(vm, base, result, call.run_on)
        return self.wrap_result(vm, result, wrap)

    def _views(self, vm: Interpreter, base: Array, result: Any, read: Callable[[Tensor], Any]) -> PyValue:
        if isinstance(result, Tensor):
            return arrays.view(vm, base, read, wrapper=self.wrapper, first=result)
        if isinstance(result, Value):
            rows = lists.of_arrays(vm, result, self.wrapper)
            assert rows.pool is not None
            arrays.may_be(vm, rows.pool, base.storage)
            orders.note(vm, base.storage, None, result.type.rank)
            return vm.new_list(rows)
        views = [self._views(vm, base, part, functools.partial(_part, read, at)) for at, part in enumerate(result)]
        return vm.new_list(views) if isinstance(result, list) else tuple(views)


def _part(read: Callable[[Tensor], Any], index: int, data: Tensor) -> Any:
    return read(data)[index]
