"""How a Chainer function is declared: as in `libraries.convention`, but its results are Variables."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from chainer import Variable

from py2onnx import ops as op
from py2onnx.ir import SequenceType, Value
from py2onnx.libraries import convention
from py2onnx.libraries.chainer import memory, retaining
from py2onnx.libraries.chainer.configuration import setting
from py2onnx.ops import Tensor
from py2onnx.parser import forms, lists, pools
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.registry import Implementation, declare
from py2onnx.parser.values import Array, Rows

_Function = TypeVar("_Function", bound=Callable[..., Any])


def new_variable(vm: Interpreter, data: Tensor) -> Array:
    return vm.new_array(Tensor(data.value), Variable)


def implements(*targets: Any, view: bool = False) -> Callable[[_Function], _Function]:
    """Declare a differentiable function. With `view`, its results share the memory of its first argument."""

    def decorate(function: _Function) -> _Function:
        for target in targets:
            run = convention.Adapter(function, target, new_variable, Variable, view).run
            declare(function, Implementation(target, functools.partial(_run_recorded, target, run)))
        return function

    return decorate


def _run_recorded(
    target: Any, run: Callable[..., Any], vm: Interpreter, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    result = run(vm, args, kwargs)
    if any(result is arg for arg in args):
        return result
    if vm.gradient and not setting(vm, "enable_backprop"):
        return _each_variable(vm, result, memory.without_history, _stop_column)
    if vm.gradient:
        retaining.retain(vm, target, (*args, *kwargs.values()), result)
    if memory.REBINDING in vm.remedies:
        return _each_variable(vm, result, memory.held_by, op.Identity)
    return result


def _each_variable(vm: Interpreter, value: Any, hold: Callable[..., Array], on_column: Callable[[Value], Value]) -> Any:
    """A function's result, with each array in it held anew."""
    if isinstance(value, Array):
        return hold(vm, value, value.wrapper)
    if isinstance(value, tuple):
        return tuple(_each_variable(vm, item, hold, on_column) for item in value)
    if isinstance(value, list):
        return vm.new_list(_each_variable(vm, lists.content(vm, value), hold, on_column))
    if isinstance(value, Rows):
        return replace(value, columns=tuple(map(on_column, value.columns)))
    return value


def _stop_column(column: Value) -> Value:
    if not isinstance(column.type, SequenceType):
        return op.StopGradient(column).value

    def step(index: Tensor, built: Value) -> Any:
        return None, [op.SequenceInsert(built, op.StopGradient(op.SequenceAt(column, index)))], []

    empty = op.SequenceEmpty(column.type.dtype, column.type.shape)
    stopped: Value = op.loop(op.SequenceLength(column), None, [empty], step)[0][0]
    return stopped


def held_constant(vm: Interpreter, x: Tensor) -> Tensor:
    """`x`, where Chainer's backward pass treats it as a constant."""
    return op.StopGradient(x) if vm.gradient else x


def variable_tuple(vm: Interpreter, items: Sequence[Tensor] | Value, length: int | Tensor | None = None) -> Any:
    """A tuple of new Variables. Where their number is not known, `items` is a sequence, or a vector of scalars."""
    if not isinstance(items, Value):
        return tuple(new_variable(vm, item) for item in items)
    if isinstance(items.type, SequenceType):
        return lists.of_arrays(vm, items, Variable, length)
    return Rows(forms.Data(items.type.dtype, 0, Variable), (items,), Tensor(items).size_of(0), pools.new(vm))
