"""`implements` and `inlines`, with what all of NumPy's callables have in common."""

from __future__ import annotations

import functools
import inspect
import operator
import types
import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Adapter, Wrap, implements
from py2onnx.libraries.numpy import memory
from py2onnx.ops import Tensor
from py2onnx.parser import calls, forms, orders
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.registry import Implementation, declare
from py2onnx.parser.values import Array, Order, Rows, is_number, make_tuple

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Run = Callable[[Interpreter, Sequence[Any], Mapping[str, Any]], Any]
_NO_VALUE = vars(np)["_NoValue"]  # what NumPy's own source passes on for an argument that was not given


def as_result(vm: Interpreter, data: Tensor) -> Any:
    """A new array, or a NumPy scalar if it has rank 0."""
    if data.ndim:
        return vm.new_array(data)
    return Tensor(data.value) if data.const is None else data.const[()]


def in_any_order(vm: Interpreter, data: Tensor) -> Any:
    """Likewise, for a result that NumPy may lay out in another order than C's."""
    if data.ndim > 1:
        memory.note_other_order(vm)
    return as_result(vm, data)


def with_gaps(vm: Interpreter, data: Tensor) -> Any:
    """Likewise, for a result that NumPy may give as one column of a larger array."""
    result = as_result(vm, data)
    if data.ndim:
        orders.declare(vm, result.storage, Order(tuple(range(data.ndim)), dense=False), data.ndim)
    return result


def as_array(vm: Interpreter, data: Tensor) -> Array:
    """A new array, even of rank 0."""
    return vm.new_array(Tensor(data.value))


def defines(
    *targets: Any, wrap: Wrap = as_result, pure: bool = True, eager: bool = False
) -> Callable[[_Function], _Function]:
    """Like `implements`, and in addition:

    - A framework's holder of an array is refused, since NumPy would see an opaque object.
    - A parameter `out: None = None` is handled here: the result is stored into it.
    - Where a `pure` definition refuses arguments that are all known, NumPy itself is called. An `eager` one, which
      would not fold them to a constant, is not even asked.
    """

    def decorate(function: _Function) -> _Function:
        for target in targets:
            run = _with_out(function, Adapter(function, target, wrap, None, False).run)
            declare(function, Implementation(target, functools.partial(_run, target, run, pure, eager)))
        return function

    return decorate


def composes(*targets: Any, pure: bool = True) -> Callable[[_Function], _Function]:
    """Like `inlines`. A `pure` target is really called if its arguments are known."""

    def decorate(function: _Function) -> _Function:
        def run(target: Any, vm: Interpreter, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
            try:
                inspect.signature(function).bind(*args, **kwargs)
            except TypeError as error:
                raise Refusal(f"`{calls.name_of(target)}` is not supported with these arguments: {error}") from None
            start = vm.heap.tick()
            result = vm.apply(function, args, kwargs)
            if orders.is_mixed(vm, start) or (orders.is_mixed(vm) and not memory.keep_rows(vm, tuple(args))):
                return _in_no_certain_order(vm, result, start)
            return result

        for target in targets:
            declare(
                function,
                Implementation(target, functools.partial(_run, target, functools.partial(run, target), False, pure)),
            )
        return function

    return decorate


def _in_no_certain_order(vm: Interpreter, result: Any, since: int) -> Any:
    """NumPy gets to the same values by other steps than a composed definition, so the order of these says nothing."""
    if isinstance(result, tuple):
        return make_tuple(type(result), [_in_no_certain_order(vm, item, since) for item in result])
    if not isinstance(result, Array) or result.storage.birth < since or vm.data(result).ndim < 2:
        return result
    return memory.view(vm, result, op.Identity, lambda _, new: new)


def _has_out(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        return inspect.signature(function).bind(*args, **kwargs).arguments.get("out") is not None
    except (TypeError, ValueError):
        return "out" in kwargs


def _says_nothing(name: str, value: Any) -> bool:
    """Whether a keyword only repeats what a graph does anyway."""
    is_default = value is None or (isinstance(value, str) and value == "cpu")
    return value is _NO_VALUE or (name in ("device", "like") and is_default)


def _run(
    target: Any, run: _Run, pure: bool, eager: bool, vm: Interpreter, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    kwargs = {name: value for name, value in kwargs.items() if not _says_nothing(name, value)}
    require_bare(vm, f"`{calls.name_of(target)}`", *args, *kwargs.values())

    def is_callable_now() -> bool:
        data = [arg for arg in (*args, *kwargs.values()) if not isinstance(arg, np.ufunc)]
        return vm.is_known(*data) and not _has_out(target, args, kwargs)

    try:
        if not (eager and is_callable_now()):
            start = vm.heap.tick()
            result = run(vm, args, kwargs)
            if not orders.is_mixed(vm, start) and any(memory.new_arrays(vm, result, start)):
                memory.following(vm, result, *args, *kwargs.values())
            return result
    except Refusal:
        if not (pure and is_callable_now()):
            raise
    return call_now(vm, target, args, kwargs)


def _with_out(function: Callable[..., Any], run: _Run) -> _Run:
    parameters = [p for p in inspect.signature(function).parameters.values() if p.annotation != "Interpreter"]
    place = next((i for i, p in enumerate(parameters) if p.name == "out" and p.annotation == "None"), None)
    if place is None:
        return run
    positional = parameters[place].kind is not inspect.Parameter.KEYWORD_ONLY

    def run_and_store(vm: Interpreter, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        args, kwargs = list(args), dict(kwargs)
        out = kwargs.pop("out", None)
        if positional and len(args) > place:
            out, args[place] = args[place], None
        out, result = vm.settle(out), run(vm, args, kwargs)
        if out is None:
            return result
        out = memory.destination(vm, out[0] if isinstance(out, tuple) else out)
        memory.store(vm, out, conversions.to_tensor(vm, result))
        return out

    return run_and_store


def call_now(vm: Interpreter, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Really call one of NumPy's functions or methods. The receiver of an array's method may be a scalar."""
    is_method = isinstance(target, (types.MethodDescriptorType, types.WrapperDescriptorType))

    def call(*real: Any, **options: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            if is_method:
                return operator.methodcaller(target.__name__, *real[1:], **options)(real[0])
            return target(*real, **options)

    call.__name__ = calls.name_of(target)
    return vm.call_now(call, args, kwargs)


def require_bare(vm: Interpreter, user: str, *values: Any) -> None:
    """Refuse a `Variable` or the like among `values`, or in their lists and tuples."""
    if vm.wrapper is not None and any(_is_wrapped(vm, value) for value in values):
        name = vm.wrapper.__name__
        raise Refusal(f"{user} is given a `{name}`, which NumPy does not take for an array", "pass its `.array`")


def _is_wrapped(vm: Interpreter, value: Any) -> bool:
    if is_number(value):
        return False
    value = vm.settle(vm.lift(value))
    if isinstance(value, Array):
        return not issubclass(vm.type_of(value), np.ndarray)
    if not isinstance(value, (tuple, list, deque, Rows)):
        return False
    items = conversions.sequence_items(vm, value)
    if isinstance(items, Rows):
        return any(isinstance(form, forms.Data) and form.wrapper for form in forms.variants(items.form))
    return any(_is_wrapped(vm, item) for item in items or ())


def refuse(cause: str, hint: str | None = None) -> None:
    """For a definition in plain NumPy, where `raise` would mean that the program raises."""
    raise Refusal(cause, hint)


@implements(refuse)
def _refuse(cause: str, hint: str | None = None) -> Any:
    refuse(cause, hint)


def known(value: Any, why: str) -> Any:
    """For a definition in plain NumPy: `value` as a constant, pinned for the sake of `why` if need be."""
    return value


@implements(known)
def _known(vm: Interpreter, value: Any, why: str) -> Any:
    return vm.constant(value, why)


def only(value: Any, name: str, *supported: Any) -> None:
    """Refuse the values of the argument `name` that a definition does not handle."""
    if not any(value is option or (type(value) is type(option) and value == option) for option in supported):
        raise Refusal(f"`{name}={value!r}` is not supported here", f"use {' or '.join(map(repr, supported))}")


def flat(x: Tensor) -> Tensor:
    return op.Reshape(x, [-1])


def along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """`x` and an axis counted from the front. None stands for the only axis of the flattened array."""
    x = flat(x) if axis is None or not x.ndim else x
    return x, op.normalize_axis(axis or 0, x.ndim)


def moved(x: Tensor, source: int, destination: int) -> Tensor:
    """`np.moveaxis`, for one axis."""
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return op.Transpose(x, order)


def at(x: Tensor, axis: int, index: Any) -> Tensor:
    """`x` with an integer or a slice applied to one axis."""
    return x[(*[slice(None)] * (axis % x.ndim), index)]


def every(condition: Tensor) -> Tensor:
    """Whether all elements are true, as a scalar."""
    return op.ReduceMin(op.Cast(condition, bool), keepdims=0)
