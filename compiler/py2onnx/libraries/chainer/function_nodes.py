"""A user's own `FunctionNode` or `Function`: its NumPy `forward` is compiled, after its type checks."""

from __future__ import annotations

from typing import Any

import chainer
import chainer.functions as F
import numpy as np
from chainer import Function, FunctionNode, Variable
from chainer.utils import type_check

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.chainer import custom_backward, expect, variable
from py2onnx.libraries.chainer.configuration import setting
from py2onnx.libraries.chainer.memory import held_by
from py2onnx.libraries.convention import Sizes, implements, inlines
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.values import make_tuple


@implements(FunctionNode.apply)
def apply(vm: Interpreter, node: Any, inputs: Any) -> Any:
    given = [vm.settle(vm.lift(x)) for x in vm.known_items(inputs, "the inputs of a function node")]
    variables = [vm.call(chainer.as_variable, x) for x in given]
    data = tuple(variable.array_of(vm, x) for x in variables)
    if setting(vm, "type_check"):
        vm.call_method(node, "check_type_forward", make_tuple(type_check.LightTypeInfoTuple, data))
    results = vm.settle(vm.call_method(node, "forward", data))
    if not issubclass(vm.type_of(results), tuple):
        raise Raised(TypeError(f"forward output must be a tuple ({type(node).__name__})"))
    outputs = []
    for result in vm.known_items(results, "the outputs of a function node"):
        if (kind := vm.type_of(result)) is not np.ndarray:
            raise Raised(TypeError(f"forward output must be a tuple of ndarrays, but one is a {kind.__name__}"))
        outputs.append(held_by(vm, vm.settle(result), Variable))
    if vm.gradient and setting(vm, "enable_backprop"):
        return custom_backward.attach(vm, node, given, outputs)
    return tuple(outputs)


@implements(Function.__call__)
def call_function(vm: Interpreter, function: Any, *inputs: object) -> Any:
    outputs = apply(vm, function, inputs)
    return outputs[0] if len(outputs) == 1 else outputs


# An old-style `Function` keeps these on an adapter node, under the same names.


@implements(Function.retain_inputs)
def retain_inputs(vm: Interpreter, function: Any, indexes: object) -> None:
    vm.setattr(function, "_input_indexes_to_retain", indexes)


@implements(Function.retain_outputs)
def retain_outputs(vm: Interpreter, function: Any, indexes: object, retain_after_backward: object = False) -> None:
    vm.setattr(function, "_output_indexes_to_retain", indexes)


@inlines(F.forget)
def forget(func: Any, *xs: Any) -> Any:
    """It only trades time for memory, which is the runtime's business."""
    outputs = func(*[chainer.as_variable(x) for x in xs])
    return outputs[0] if isinstance(outputs, tuple) and len(outputs) == 1 else outputs


# Type checks run in Chainer's "light" mode, where the types are the arrays themselves.


@implements(type_check.expect)
def expect_all(vm: Interpreter, *conditions: object) -> None:
    for condition in conditions:
        expect.that(vm.truth(condition), "the inputs that `check_type_forward` asks for")


@implements(type_check.eval, type_check.make_variable)
def plain_value(value: object, name: object = None) -> Any:
    return value


@inlines(type_check.prod)
def product(sizes: Any) -> Any:
    return chainer.utils.size_of_shape(sizes)


@implements(type_check._argname)
def name_arguments(in_types: Any, names: tuple[str, ...]) -> None:
    expect.that(len(in_types) == len(names), f"{len(names)} argument(s)", len(in_types))


@implements(type_check.same_types)
def same_types(*arrays: object) -> bool:
    return True


@implements(type_check.expect_broadcast_shapes)
def expect_broadcast_shapes(*shapes: Sizes) -> None:
    for axis in range(-max(map(len, shapes), default=0), 0):
        common: Any = 1
        for size in (shape[axis] for shape in shapes if len(shape) >= -axis):
            expect.that(op.equal(size, common) | op.equal(size, 1) | op.equal(common, 1), "shapes that broadcast")
            common = op.where(op.equal(size, 1), common, size)
