"""How a library defines a callable: an ordinary function, whose annotations say how each argument is handed over.

    Interpreter   the parser; only as the first parameter, and not an argument of the callable
    Tensor        anything array-like. A Python number arrives weak
    Number        a scalar: a Python or NumPy number if it is known, and otherwise a Tensor of rank 0
    Index         an integer: an `int` if it is known, and otherwise a weak Tensor
    Sizes         a shape, from one integer or several: a tuple of `Index`
    Tensors       several arrays: a list of Tensors, or a sequence `Value` if their number is known only at run time
    Any           the parser's own value (see `parser.values`), but never a `Choice`
    object        likewise, but possibly a `Choice`
    anything else the real Python object. A run-time scalar is pinned, and other run-time data refused

With `| None`, None passes as it is. Defaults are not converted. The result goes through the library's `wrap`, unless it
is annotated `Any`, which means that it is a parser's value already.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import SequenceType, Value
from py2onnx.libraries import conversions
from py2onnx.ops import Tensor
from py2onnx.parser import arrays, calls, lists, orders
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.registry import Implementation, declare
from py2onnx.parser.values import Array, make_tuple

Number: TypeAlias = Any
Index: TypeAlias = int | Tensor
Sizes: TypeAlias = tuple[int | Tensor, ...]
Tensors: TypeAlias = list[Tensor] | Value
Wrap: TypeAlias = Callable[[Interpreter, Tensor], Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Converter: TypeAlias = Callable[[Interpreter, Any], Any]

_CONVERTERS: Mapping[str, _Converter] = {
    "Tensor": conversions.to_tensor,
    "Number": conversions.to_number,
    "Index": conversions.to_index,
    "Sizes": conversions.to_sizes,
    "Tensors": conversions.to_tensors,
    "Any": lambda vm, value: vm.settle(value),
    "object": lambda vm, value: value,
}


def as_numpy(vm: Interpreter, data: Tensor) -> Any:
    """A Tensor as a ufunc would return it: a new array, or a scalar if it has rank 0. Weak ones are Python numbers."""
    return vm.new_array(Tensor(data.value)) if data.ndim else op.known(data)


def implements(
    *targets: Any, wrap: Wrap = as_numpy, wrapper: type | None = None, view: bool = False
) -> Callable[[_Function], _Function]:
    """Declare the meaning of `targets`. The function itself is returned unchanged, for other definitions to call.

    With `view`, each result shares the memory of the first argument, and is held by `wrapper`.
    """

    def decorate(function: _Function) -> _Function:
        for target in targets:
            declare(function, Implementation(target, Adapter(function, target, wrap, wrapper, view).run))
        return function

    return decorate


def refuses(*targets: Any, because: str, hint: str | None = None) -> Callable[..., Any]:
    """Declare that `targets` have no graph. Assign the result to a name in the module, or put it in `GENERATED`."""

    def marker() -> None: ...

    def refuse(target: Any, *_: Any) -> Any:
        raise Refusal(f"`{calls.name_of(target)}` cannot be compiled: {because}", hint)

    for target in targets:
        declare(marker, Implementation(target, functools.partial(refuse, target), refusal=because))
    return marker


def inlines(*targets: Any) -> Callable[[_Function], _Function]:
    """Declare the meaning of `targets` in plain Python and NumPy, which the parser compiles like the user's code."""

    def decorate(function: _Function) -> _Function:
        for target in targets:
            declare(function, Implementation(target, lambda vm, args, kwargs: vm.apply(function, args, kwargs)))
        return function

    return decorate


def wrap_result(vm: Interpreter, result: Any, wrap: Wrap, wrapper: type | None = None) -> Any:
    """Tensors, sequences, and tuples and lists of them, as the program's values."""
    if isinstance(result, Tensor):
        return wrap(vm, result)
    if isinstance(result, Value) and isinstance(result.type, SequenceType):
        return vm.new_list(lists.of_arrays(vm, result, wrapper))
    if isinstance(result, (tuple, list)):
        items = [wrap_result(vm, item, wrap, wrapper) for item in result]
        return vm.new_list(items) if isinstance(result, list) else make_tuple(type(result), items)
    return wrap(vm, op.tensor(result)) if isinstance(result, np.ndarray) else result


class Adapter:
    def __init__(self, function: Callable[..., Any], target: Any, wrap: Wrap, wrapper: type | None, view: bool) -> None:
        self.function, self.target, self.wrap, self.wrapper, self.view = function, target, wrap, wrapper, view

    @functools.cached_property
    def _plan(self) -> tuple[bool, inspect.Signature, dict[str, _Converter]]:
        signature = inspect.signature(self.function)
        parameters = list(signature.parameters.values())
        takes_vm = bool(parameters) and parameters[0].annotation == "Interpreter"
        signature = signature.replace(parameters=parameters[takes_vm:])
        return takes_vm, signature, {p.name: self._converter(p) for p in signature.parameters.values()}

    def _converter(self, parameter: inspect.Parameter) -> _Converter:
        text = str(parameter.annotation)
        convert = _CONVERTERS.get(text.removesuffix(" | None"))
        if convert is None:
            why = f"`{parameter.name}` of `{getattr(self.target, '__name__', self.function.__name__)}`"
            return lambda vm, value: vm.constant(value, why)
        if text.endswith(" | None"):
            return lambda vm, value: None if vm.settle(value) is None else convert(vm, value)
        return convert

    def run(self, vm: Interpreter, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        takes_vm, signature, converters = self._plan
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise self._mismatch(error, args, kwargs) from None
        region, start, statements = vm.builder.region, len(vm.builder.region.nodes), vm.budget.statements
        first = next(iter(bound.arguments.values()), None)
        for name, value in bound.arguments.items():
            kind, convert = signature.parameters[name].kind, converters[name]
            if kind is inspect.Parameter.VAR_POSITIONAL:
                bound.arguments[name] = tuple(convert(vm, item) for item in value)
            elif kind is inspect.Parameter.VAR_KEYWORD:
                bound.arguments[name] = {key: convert(vm, item) for key, item in value.items()}
            else:
                bound.arguments[name] = convert(vm, value)
        leading = (vm,) if takes_vm else ()
        result = self.function(*leading, *bound.args, **bound.kwargs)
        if vm.budget.statements == statements and len(region.nodes) > start:  # a callback's operations are its own
            vm.builder.operations.append(region.nodes[start:])
        if signature.return_annotation == "Any":
            return result
        if self.view and isinstance(base := vm.narrow(first), Array):
            return self._views(
                vm, base, result, lambda data: self.function(*leading, data, *bound.args[1:], **bound.kwargs)
            )
        return wrap_result(vm, result, self.wrap, self.wrapper)

    def _views(self, vm: Interpreter, base: Array, result: Any, read: Callable[[Tensor], Any]) -> Any:
        if isinstance(result, Tensor):
            return arrays.view(vm, base, read, wrapper=self.wrapper, first=result)
        if isinstance(result, Value):
            rows = lists.of_arrays(vm, result, self.wrapper)
            assert rows.pool is not None
            arrays.may_be(vm, rows.pool, base.storage)
            orders.note(vm, base.storage, None, result.type.rank)
            return vm.new_list(rows)
        views = [self._views(vm, base, part, lambda data, i=i: read(data)[i]) for i, part in enumerate(result)]  # type: ignore[misc]
        return vm.new_list(views) if isinstance(result, list) else tuple(views)

    def _mismatch(self, error: TypeError, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Exception:
        name = calls.name_of(self.target)
        try:
            inspect.signature(self.target).bind(*args, **kwargs)
        except TypeError as real:
            return Raised(TypeError(f"{name}(): {real}"))
        except ValueError:
            pass  # it has no signature to ask
        return Refusal(f"`{name}` is not supported with these arguments: {error}")
