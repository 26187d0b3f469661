"""The model's parameters and persistent arrays, as the graph's named weights."""

from __future__ import annotations

import functools
import itertools
from types import ModuleType
from typing import Any

import chainer
import numpy as np
from chainer import Variable

from py2onnx.libraries.chainer.memory import existing_variable, without_history
from py2onnx.parser.heap import Cell
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.registry import DECLINE, hook
from py2onnx.parser.values import Array, Conflict


@hook("packages")
def packages() -> list[ModuleType]:
    return [chainer]


@hook("start")
def start(vm: Interpreter, model: Any) -> None:
    vm.wrapper = Variable
    if (link := _link_of(model)) is not None:
        _add_link(vm, link, "")


def _link_of(model: Any) -> Any:
    if isinstance(model, functools.partial):
        return next((link for link in map(_link_of, (model.func, *model.args[:1])) if link is not None), None)
    model = model if isinstance(model, chainer.Link) else getattr(model, "__self__", None)
    return model if isinstance(model, chainer.Link) else None


def _paths(vm: Interpreter) -> dict[int, str]:
    """The path of each link and parameter met so far, by identity."""
    paths: dict[int, str] = vm.state("chainer.paths", {}).initial
    return paths


def _add_link(vm: Interpreter, root: Any, prefix: str) -> None:
    if "_params" not in vars(root):  # `Link.__init__` has not run: the program is making it, or its author forgot
        return
    for path, parameter in root.namedparams():
        _add_parameter(vm, parameter, prefix + path)
    for path, link in root.namedlinks():
        _paths(vm).setdefault(id(link), prefix + path)
        for name in sorted(link._persistent):
            if isinstance(array := vars(link).get(name), np.ndarray) and array.dtype.kind in "biuf":
                vm.add_weight(f"{prefix}{path.rstrip('/')}/{name}", array, trainable=False)


def _add_parameter(vm: Interpreter, parameter: Any, path: str) -> None:
    _paths(vm).setdefault(id(parameter), path)
    if isinstance(parameter.raw_array, np.ndarray):
        vm.add_weight(path, _array_of(vm, parameter))


def _array_of(vm: Interpreter, variable: Any) -> Any:
    """Parameters that share an array, as after `link.copy()`, each have their own gradient, and so their own weight."""
    array = variable.raw_array
    if not vm.gradient:
        return array
    owners: dict[int, Any] = vm.state("chainer.arrays", {}).initial.setdefault(id(array), {})
    return owners.setdefault(id(variable), array.view() if owners else array)


def _unused_name(vm: Interpreter, name: str) -> str:
    """For what is no part of the model. If that is a plain function, these are the parameters that it trains."""
    paths = _paths(vm).values()
    root = "/" if vm.gradient and "/" not in paths else ""
    taken = {path.removeprefix(root).partition("/")[0] for path in paths}
    names = itertools.chain([name], (f"{name}_{i}" for i in itertools.count(2)))
    return root + next(n for n in names if n not in taken)


@hook("lift")
def lift(vm: Interpreter, value: Any) -> Any:
    if isinstance(value, chainer.Link) and id(value) not in _paths(vm):
        _add_link(vm, value, _unused_name(vm, getattr(value, "name", None) or type(value).__name__))
    if not isinstance(value, Variable):
        return DECLINE
    if isinstance(value, chainer.Parameter) and id(value) not in _paths(vm):
        _add_parameter(vm, value, _unused_name(vm, value.name or "parameter"))
    if problem := _problem(vm, value):
        return Array(Cell(vm.heap, "array", initial=problem, old=True), wrapper=Variable, origin=value)
    array = vm.lift(_array_of(vm, value))
    if vm.gradient and value.creator_node is not None:
        vm.builder.warn("this Variable was computed before the call, and the gradient stops at it")
    is_constant = vm.gradient and not value.requires_grad
    variable = without_history(vm, array, Variable) if is_constant else existing_variable(vm, array)
    variable.origin = value
    return variable


def _problem(vm: Interpreter, variable: Any) -> Conflict | None:
    path = _paths(vm).get(id(variable))
    name = f"the parameter `{path}`" if path else "this Variable"
    if variable.raw_array is None:
        hint = "run the model once before compiling it, or give the link its input size"
        return Conflict(f"{name} is not initialised yet", hint)
    if not isinstance(variable.raw_array, np.ndarray) or variable.layout is not None:
        return Conflict(f"{name} is not a NumPy array in the standard layout", "call `model.to_cpu()` first")
    return None
