"""The gradient of a user's own `FunctionNode` or `Function`, from its `backward` and never from its `forward`.

`backward` is compiled where the function is applied, into a region of its own that the differentiation later copies.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import chainer
import numpy as np
from chainer import Function, FunctionNode, Variable

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Region, TensorType, Value
from py2onnx.libraries.chainer.configuration import write_setting
from py2onnx.libraries.chainer.definitions import new_variable
from py2onnx.libraries.chainer.memory import without_history
from py2onnx.libraries.convention import implements
from py2onnx.ops import Tensor
from py2onnx.ops.custom import Backward, CustomGradient
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.values import Array

_RECORD = "_py2onnx_applied_to"  # an attribute of the function while its `backward` runs: its inputs and outputs


def attach(vm: Interpreter, node: Any, inputs: Sequence[Array], outputs: Sequence[Array]) -> tuple[Array, ...]:
    """`outputs`, which `node` made of `inputs`, as Variables whose gradient goes through its `backward`."""
    targets = tuple(index for index, x in enumerate(inputs) if x.wrapper and vm.data(x).dtype.kind == "f")
    floats = [index for index, y in enumerate(outputs) if vm.data(y).dtype.kind == "f"]
    if not targets or not floats:
        return tuple(outputs)
    values = [vm.data(outputs[index]).value for index in floats]
    sources = [vm.data(inputs[index]).value for index in targets]
    builder, region = vm.builder, Region(vm.builder.region)
    mark, checkpoint, frames = vm.heap.mark(), builder.checkpoint(), len(vm.frames)
    try:
        with builder.inside(region):
            seeds = {index: region.add_parameter(Value(value.type)) for index, value in zip(floats, values)}
            flags = {index: Tensor(region.add_parameter(Value(TensorType(np.dtype(bool), ())))) for index in floats}
            gradients = _run_backward(vm, node, inputs, outputs, targets, seeds, flags)
            given = [vm.split(gradient, lambda option: option is not None) for gradient in gradients]
            results = [_checked(vm, *pair) for pair in zip(gradients, sources)]
            region.results = [op.tensor(x).value for x in (*results, *given)]
        captured, backward = _close(region), Backward(len(values), len(sources), region)
    except (Raised, Refusal) as error:
        if isinstance(error, Refusal) and error.remedies:
            raise
        builder.rewind(checkpoint)
        captured, backward = [], Backward(len(values), len(sources), _explained(vm, node, error))
        del vm.frames[frames:]
    finally:
        vm.heap.rollback(mark)
    attached = dict(zip(floats, CustomGradient(*values, *sources, *captured, backward=backward)))
    return tuple(new_variable(vm, Tensor(attached[i])) if i in attached else y for i, y in enumerate(outputs))


def _explained(vm: Interpreter, node: Any, error: Raised | Refusal) -> Refusal:
    cause, hint = (error.cause, error.hint) if isinstance(error, Refusal) else (repr(error.exception), None)
    return Refusal(f"the gradient needs `{type(node).__name__}.backward`: {cause}", hint, error.stack or vm.stack())


def _run_backward(
    vm: Interpreter,
    node: Any,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    targets: tuple[int, ...],
    seeds: dict[int, Value],
    flags: dict[int, Tensor],
) -> list[Any]:
    """What `backward` returns for each of `targets`. It gets None for an output whose flag is false."""
    is_old_style = isinstance(node, Function)
    wrapper = None if is_old_style else Variable
    write_setting(vm, chainer.config, "enable_backprop", False)
    record = tuple(tuple(without_history(vm, x, Variable) for x in arrays) for arrays in (inputs, outputs))
    vm.setattr(node, _RECORD, record)

    def gradient_of(index: int) -> Any:
        seed = vm.new_array(Tensor(seeds[index]), wrapper)
        return seed if len(seeds) == 1 else vm.branch(flags[index], lambda: seed, lambda: None)

    given = tuple(gradient_of(index) if index in seeds else None for index in range(len(outputs)))
    if is_old_style:
        kept = _retained_indexes(vm, node, "input", default=range(len(inputs)))
        first: Any = _arrays_or_none(vm, record[0], kept)
    else:
        first = targets
        vm.setattr(node, "inputs", record[0])
    found = vm.known_items(vm.call_method(node, "backward", first, given), "the gradients that `backward` returns")
    if len(found) == len(inputs):
        return [found[index] for index in targets]
    if len(found) != len(targets) or is_old_style:
        raise Raised(ValueError(f"number of gradients returned is incorrect: {len(found)}, for {len(inputs)} inputs"))
    return list(found)


def _checked(vm: Interpreter, gradient: Any, source: Value) -> Tensor:
    x = Tensor(source)

    def as_array(option: Any) -> Array:
        if option is None:
            return vm.new_array(op.zeros_like(x))
        data = vm.data(option) if isinstance(option, Array) else op.tensor(option)
        if data.ndim != x.ndim:
            raise Raised(ValueError(f"a gradient has rank {data.ndim}, and its input rank {x.ndim}"))
        for ours, theirs in zip(data.shape, x.shape):
            op.check(
                op.equal(ours, theirs), ValueError, "`backward` returns a gradient in another shape than its input"
            )
        return vm.new_array(op.Cast(data, x.dtype))

    return vm.data(vm.split(gradient, as_array))


def _close(region: Region) -> list[Value]:
    """Make parameters of what `region` reads from outside, and return those values."""
    assert region.parent is not None
    outside = region.parent
    parameters: dict[Value, Value] = {}

    def local(value: Any) -> Any:
        if value is None or value.region is None or not outside.sees(value):
            return value
        if value not in parameters:
            parameters[value] = region.add_parameter(Value(value.type))
        return parameters[value]

    for inner in (region, *(inner for node in region.walk() for inner in node.regions)):
        inner.results = list(map(local, inner.results))
        for node in inner.nodes:
            node.inputs = list(map(local, node.inputs))
    return list(parameters)


def _retained_indexes(vm: Interpreter, node: Any, kind: str, default: Sequence[int] = ()) -> Sequence[int]:
    indexes = vm.constant(vm.call(getattr, node, f"_{kind}_indexes_to_retain", None), f"the retained {kind}s")
    return default if indexes is None else list(indexes)


def _arrays_or_none(vm: Interpreter, variables: Sequence[Array], kept: Sequence[int]) -> tuple[Array | None, ...]:
    return tuple(without_history(vm, x, None) if index in kept else None for index, x in enumerate(variables))


def _applied_to(vm: Interpreter, node: Any) -> Any:
    if (record := vm.call(getattr, node, _RECORD, None)) is None:
        raise Refusal("what a function has retained can be read only in its `backward`")
    return record


@implements(FunctionNode.get_retained_inputs)
def retained_inputs(vm: Interpreter, node: Any) -> Any:
    return tuple(_applied_to(vm, node)[0][index] for index in _retained_indexes(vm, node, "input"))


@implements(FunctionNode.get_retained_outputs)
def retained_outputs(vm: Interpreter, node: Any) -> Any:
    return tuple(_applied_to(vm, node)[1][index] for index in _retained_indexes(vm, node, "output"))


@implements(Function.inputs)
def input_nodes(vm: Interpreter, function: Any) -> Any:
    """Variables stand in for their nodes: both have `shape`, `dtype` and `data`."""
    return _applied_to(vm, function)[0]


@implements(Function.output_data, FunctionNode.output_data)
def output_data(vm: Interpreter, node: Any) -> Any:
    return _arrays_or_none(vm, _applied_to(vm, node)[1], _retained_indexes(vm, node, "output"))
