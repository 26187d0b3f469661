"""How a definition receives its arguments: it is an ordinary function, whose annotations say how each is handed over.

    Interpreter   the parser; only as the first parameter, and not an argument of the callable
    Tensor        anything array-like. A Python number arrives weak
    Number        a scalar: a Python or NumPy number if it is known, and otherwise a Tensor of rank 0
    Index         an integer: an `int` if it is known, and otherwise a weak Tensor
    Sizes         a shape, from one integer or several: a tuple of `Index`
    Tensors       several arrays: a list of Tensors, or a sequence `Value` if their number is known only at run time
    PyValue       the program's own value, but never a `Choice`
    object        likewise, but possibly a `Choice`
    anything else the real Python object. A run-time scalar is pinned, and other run-time data refused

A library adds its own kinds as `Annotated[type, Converted(function)]`. With `| None`, None passes as it is. Defaults
are not converted. The library wraps the result, unless it is annotated `PyValue`.
"""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Value
from py2onnx.libraries import conversions
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Interpreter, PyValue

_Converter: TypeAlias = Callable[[Interpreter, PyValue], Any]


@dataclass(frozen=True)
class Converted:
    """In an annotation: the function that turns the program's value into the argument."""

    convert: _Converter


Number: TypeAlias = Annotated[Any, Converted(conversions.to_number)]
Index: TypeAlias = Annotated[int | Tensor, Converted(conversions.to_index)]
Sizes: TypeAlias = Annotated[tuple[int | Tensor, ...], Converted(conversions.to_sizes)]
Tensors: TypeAlias = Annotated[list[Tensor] | Value, Converted(conversions.to_tensors)]


@dataclass(frozen=True)
class Call:
    """A definition with its converted arguments."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    first: PyValue  # the first argument, as the program gave it

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def run_on(self, data: Tensor) -> Any:
        """The same call, with another first argument."""
        return self.function(data, *self.args[1:], **self.kwargs)


class Definition:
    """`function`, as the meaning of `target`. Its annotations are read on first use, which most never get."""

    def __init__(self, function: Callable[..., Any], target: Any) -> None:
        self.function, self.target = function, target

    @functools.cached_property
    def _whole(self) -> inspect.Signature:
        return inspect.signature(self.function, eval_str=True)

    @functools.cached_property
    def takes_vm(self) -> bool:
        return any(parameter.annotation is Interpreter for parameter in self._whole.parameters.values())

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        """As the program sees it, so without `vm`."""
        return self._whole.replace(parameters=list(self._whole.parameters.values())[self.takes_vm :])

    @functools.cached_property
    def returns_value(self) -> bool:
        return bool(self._whole.return_annotation == PyValue)

    @functools.cached_property
    def converters(self) -> Mapping[str, _Converter]:
        callee = getattr(self.target, "__name__", self.function.__name__)
        parameters = self.signature.parameters.items()
        return {name: _converter(parameter.annotation, f"`{name}` of `{callee}`") for name, parameter in parameters}

    def bind(self, vm: Interpreter, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]) -> Call:
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise self.mismatch(error, args, kwargs) from None
        first = next(iter(bound.arguments.values()), None)
        for name, value in bound.arguments.items():
            kind, convert = self.signature.parameters[name].kind, self.converters[name]
            if kind is inspect.Parameter.VAR_POSITIONAL:
                bound.arguments[name] = tuple(convert(vm, item) for item in value)
            elif kind is inspect.Parameter.VAR_KEYWORD:
                bound.arguments[name] = {key: convert(vm, item) for key, item in value.items()}
            else:
                bound.arguments[name] = convert(vm, value)
        function = functools.partial(self.function, vm) if self.takes_vm else self.function
        return Call(function, bound.args, bound.kwargs, first)

    def mismatch(self, error: TypeError, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]) -> Exception:
        """Python's own error if the real callable rejects these arguments too, and otherwise a refusal."""
        name = parser.name_of(self.target)
        try:
            inspect.signature(self.target).bind(*args, **kwargs)
        except TypeError as real:
            return Raised(TypeError(f"{name}(): {real}"))
        except ValueError:
            pass  # it has no signature to ask
        return Refusal(f"`{name}` is not supported with these arguments: {error}")


def _converter(annotation: Any, why: str) -> _Converter:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    options = typing.get_args(annotation) if is_union else (annotation,)
    others = [option for option in options if option is not types.NoneType]
    convert = _own_converter(others[0]) if len(others) == 1 else None
    if convert is None:
        if _mentions_run_time_values(annotation):
            raise TypeError(f"{why} is annotated {annotation}, which says neither a constant nor a conversion")
        return lambda vm, value: vm.constant(value, why)
    if len(options) > 1:
        return lambda vm, value: None if vm.settle(value) is None else convert(vm, value)
    return convert


def _own_converter(annotation: Any) -> _Converter | None:
    if annotation is Tensor:
        return conversions.to_tensor
    if annotation is object:
        return lambda vm, value: value
    if annotation == PyValue:
        return Interpreter.settle
    marks = getattr(annotation, "__metadata__", ())
    return next((mark.convert for mark in marks if isinstance(mark, Converted)), None)


def _mentions_run_time_values(annotation: Any) -> bool:
    """Such an annotation was not meant for a constant."""
    return annotation in (Tensor, Value, PyValue) or any(map(_mentions_run_time_values, typing.get_args(annotation)))
