"""The gradient of a user's own `FunctionNode` or `Function`, from its `backward` and never from its `forward`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import chainer
from chainer import Function, FunctionNode, Variable

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries import custom_gradients
from py2onnx.libraries.chainer.configuration import write_setting
from py2onnx.libraries.chainer.library import library, new_variable
from py2onnx.libraries.chainer.memory import without_history
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, PyValue

_RECORD = "_py2onnx_applied_to"  # an attribute of the function while its `backward` runs: its inputs and outputs


@dataclass(frozen=True)
class _Application:
    node: Any
    inputs: Sequence[Array]
    outputs: Sequence[Array]
    targets: tuple[int, ...]  # the positions of the inputs that get a gradient
    kept: parser.Retention


def attach(vm: Interpreter, node: Any, inputs: Sequence[Array], outputs: Sequence[Array]) -> tuple[Array, ...]:
    """`outputs`, which `node` made of `inputs`, as Variables whose gradient goes through its `backward`."""
    targets = tuple(index for index, x in enumerate(inputs) if x.wrapper and vm.data(x).dtype.kind == "f")
    floats = [index for index, y in enumerate(outputs) if vm.data(y).dtype.kind == "f"]
    if not targets or not floats:
        return tuple(outputs)
    applied = _Application(node, inputs, outputs, targets, parser.here(vm))

    def run(passes_none: bool, seeds: Sequence[Tensor], flags: Sequence[Tensor]) -> list[PyValue]:
        given = [_incoming(vm, node, *pair, passes_none) for pair in zip(seeds, flags)]
        return _run_backward(vm, applied, dict(zip(floats, given)))

    results, sources = [vm.data(outputs[i]) for i in floats], [vm.data(inputs[i]) for i in targets]
    application = custom_gradients.Application(type(node).__name__, results, sources, applied.kept)
    # If `backward` does not compile, it may be the None that it cannot take.
    ways = [partial(run, passes_none) for passes_none in ((True, False) if len(floats) > 1 else (False,))]
    attached = dict(zip(floats, custom_gradients.attach(vm, application, *ways)))
    return tuple(new_variable(vm, attached[i]) if i in attached else y for i, y in enumerate(outputs))


def _incoming(vm: Interpreter, node: Any, seed: Tensor, is_used: Tensor, passes_none: bool) -> PyValue:
    """The gradient of one output, which is None where the loss does not use that output."""
    gradient = vm.new_array(seed, None if isinstance(node, Function) else Variable)
    if passes_none:
        return vm.branch(is_used, lambda: gradient, lambda: None)
    op.check(is_used, TypeError, f"`{type(node).__name__}.backward` cannot take None, for an output that is not used")
    return gradient


def _run_backward(vm: Interpreter, applied: _Application, incoming: dict[int, Any]) -> list[Any]:
    """What `backward` returns for each of the targets."""
    node, inputs, outputs, targets = applied.node, applied.inputs, applied.outputs, applied.targets
    is_old_style = isinstance(node, Function)
    write_setting(vm, chainer.config, "enable_backprop", False)
    record = tuple(tuple(without_history(vm, x, Variable) for x in arrays) for arrays in (inputs, outputs))
    vm.setattr(node, _RECORD, record)
    given = tuple(map(incoming.get, range(len(outputs))))
    if is_old_style:
        kept = _retained_indexes(vm, node, "input", default=range(len(inputs)))
        first: Any = _arrays_or_none(vm, record[0], kept)
    else:
        first = targets
        vm.setattr(node, "inputs", record[0])
    with applied.kept.keeping_what_is_read(vm):
        returned = vm.call_method(node, "backward", first, given)
    found = vm.known_items(returned, "the gradients that `backward` returns")
    if len(found) == len(inputs):
        return [found[index] for index in targets]
    if len(found) != len(targets) or is_old_style:
        raise Raised(ValueError(f"number of gradients returned is incorrect: {len(found)}, for {len(inputs)} inputs"))
    return list(found)


def _retained_indexes(vm: Interpreter, node: Any, kind: str, default: Sequence[int] = ()) -> Sequence[int]:
    indexes = vm.constant(vm.call(getattr, node, f"_{kind}_indexes_to_retain", None), f"the retained {kind}s")
    return default if indexes is None else list(indexes)


def _arrays_or_none(vm: Interpreter, variables: Sequence[Array], kept: Sequence[int]) -> tuple[Array | None, ...]:
    return tuple(without_history(vm, x, None) if index in kept else None for index, x in enumerate(variables))


def _applied_to(vm: Interpreter, node: Any) -> PyValue:
    if (record := vm.call(getattr, node, _RECORD, None)) is None:
        raise Refusal("what a function has retained can be read only in its `backward`")
    return record


@library.define(FunctionNode.get_retained_inputs, plain=True)
def retained_inputs(vm: Interpreter, node: PyValue) -> PyValue:
    return tuple(_applied_to(vm, node)[0][index] for index in _retained_indexes(vm, node, "input"))


@library.define(FunctionNode.get_retained_outputs, plain=True)
def retained_outputs(vm: Interpreter, node: PyValue) -> PyValue:
    return tuple(_applied_to(vm, node)[1][index] for index in _retained_indexes(vm, node, "output"))


@library.define(Function.inputs, plain=True)
def input_nodes(vm: Interpreter, function: PyValue) -> PyValue:
    """Variables stand in for their nodes: both have `shape`, `dtype` and `data`."""
    return _applied_to(vm, function)[0]


@library.define(Function.output_data, FunctionNode.output_data, plain=True)
def output_data(vm: Interpreter, node: PyValue) -> PyValue:
    return _arrays_or_none(vm, _applied_to(vm, node)[1], _retained_indexes(vm, node, "output"))
