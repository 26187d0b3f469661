"""What all of Chainer's differentiable functions have in common: their results are Variables."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from chainer import Variable

from py2onnx import ops as op
from py2onnx.ir import SequenceType, Value
from py2onnx.libraries import randomness
from py2onnx.libraries.chainer import memory, retaining
from py2onnx.libraries.chainer.settings import setting
from py2onnx.libraries.library import Args, Keywords, Library, Run
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, Rows, lists


class ChainerLibrary(Library):
    wrapper = Variable
    guards_complex = True

    def wrap(self, vm: Interpreter, data: Tensor) -> PyValue:
        return new_variable(vm, data)

    def around(self, target: Any, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
        with randomness.only_if_unseeded(vm, randomness.NUMPY):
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


library = ChainerLibrary()


def new_variable(vm: Interpreter, data: Tensor) -> Array:
    return vm.new_array(Tensor(data.value), Variable)


def _each_variable(
    vm: Interpreter, value: PyValue, hold: Callable[..., Array], on_column: Callable[[Value], Value]
) -> PyValue:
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
