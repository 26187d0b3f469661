"""Any framework's modules and tensors, where the program meets them: their arrays become the graph's named weights."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from py2onnx import frameworks
from py2onnx.errors import Refusal
from py2onnx.frameworks import Framework
from py2onnx.frameworks.protocol import first_name
from py2onnx.libraries.library import Library
from py2onnx.parser.interface import DECLINE, Array, Cell, Conflict, Interpreter, Layers, PyValue, arrays

library = Library()


@dataclass
class _Met:
    """What is known of the modules and tensors met so far, by their identities."""

    paths: dict[int, str] = field(default_factory=dict)
    arrays: dict[int, Any] = field(default_factory=dict)
    holders: dict[int, int] = field(default_factory=dict)  # of an array: the first tensor that held it
    names: set[str] = field(default_factory=set)  # the first parts of the paths
    has_root: bool = False


@library.hook("start")
def start(vm: Interpreter, model: Any) -> None:
    if (module := frameworks.root_module(model)) is not None:
        vm.scratch(_Met).has_root = True
        _add_module(vm, module, None)


@library.hook("lift")
def lift(vm: Interpreter, value: Any) -> PyValue:
    """A framework's own library is asked first, and may do more."""
    framework = frameworks.of(value)
    if framework is None:
        return DECLINE
    if not frameworks.is_tensor(value):
        if id(value) not in vm.scratch(_Met).paths:
            name = getattr(value, "name", None)
            _add_module(vm, value, _unused_name(vm, name if name and isinstance(name, str) else type(value).__name__))
        return DECLINE
    array = bare_array(vm, value)
    tensor = arrays.rewrap(array, framework.tensor_type)
    tensor.origin = value
    return tensor


def bare_array(vm: Interpreter, tensor: Any) -> Array:
    """The memory of one of the user's tensors. It refuses to be read if there is none that a graph can hold."""
    try:
        array = _array_of(vm, tensor)
    except Refusal as refusal:
        return _unreadable(vm, refusal.cause, refusal.hint)
    path = vm.scratch(_Met).paths.get(id(tensor))
    name = f"the parameter `{path}`" if path else f"this {type(tensor).__name__}"
    if array is None:
        hint = "run the model once before compiling it, or give the layer its input size"
        return _unreadable(vm, f"{name} is not initialised yet", hint)
    if not isinstance(array, np.ndarray):
        return _unreadable(vm, f"{name} is not a NumPy array", "move the model to the CPU first")
    lifted: Array = vm.lift(array)
    return lifted


def add_lone_parameter(vm: Interpreter, parameter: Any, name: str) -> None:
    """Name a parameter that belongs to no module met so far."""
    met, framework = vm.scratch(_Met), frameworks.of(parameter)
    if framework is not None and id(parameter) not in met.paths:
        _add(vm, parameter, framework.path_under(_unused_name(vm, name), ""), trainable=True, is_own=not met.has_root)


def _unreadable(vm: Interpreter, cause: str, hint: str | None) -> Array:
    return Array(Cell(vm.heap, "array", initial=Conflict(cause, hint), old=True))


def _add_module(vm: Interpreter, root: Any, name: str | None) -> None:
    """Without a `name`, `root` is the model. If that is a plain function, it trains every module that it uses."""
    met, framework = vm.scratch(_Met), frameworks.of(root)
    assert isinstance(framework, Framework)
    met.paths.update((id(part), "") for part in framework.parts(root))
    for path, layer in [*([] if name is None else [("", root)]), *framework.layers(root)]:
        vm.scratch(Layers).setdefault(id(layer), (path if name is None else framework.path_under(name, path), layer))
    for weight in framework.weights(root):
        path = weight.path if name is None else framework.path_under(name, weight.path)
        if name is None:
            met.names.add(first_name(path))
        if not (framework.names_shared_weights_once and id(weight.value) in met.paths):
            _add(vm, weight.value, path, weight.trainable, is_own=name is None or not met.has_root)


def _add(vm: Interpreter, tensor: Any, path: str, trainable: bool, is_own: bool) -> None:
    if frameworks.is_tensor(tensor):
        vm.scratch(_Met).paths.setdefault(id(tensor), path)
    try:
        array = _array_of(vm, tensor)
    except Refusal:
        return  # it is refused if it is read
    if isinstance(array, np.ndarray) and array.dtype.kind in "biufc":
        vm.add_weight(path, array, trainable, is_own)


def _array_of(vm: Interpreter, tensor: Any) -> Any:
    """Always the same object. Tensors that share an array each have their own gradient, and so their own weight."""
    met = vm.scratch(_Met)
    if id(tensor) not in met.arrays:
        array = frameworks.as_numpy(tensor)
        is_shared = isinstance(array, np.ndarray) and met.holders.setdefault(id(array), id(tensor)) != id(tensor)
        met.arrays[id(tensor)] = array.view() if is_shared and vm.gradient and array is not tensor else array
    return met.arrays[id(tensor)]


def _unused_name(vm: Interpreter, name: str) -> str:
    taken = vm.scratch(_Met).names
    unused = next(n for n in itertools.chain([name], (f"{name}_{i}" for i in itertools.count(2))) if n not in taken)
    taken.add(unused)
    return unused
