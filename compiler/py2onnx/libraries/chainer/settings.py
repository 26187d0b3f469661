"""`chainer.config`, kept in the heap so that a program may change it."""

from __future__ import annotations

import chainer

from py2onnx.parser.interface import UNBOUND, Cell, Interpreter, PyValue, State

# The graph must not depend on the mode in which the compiler happens to be called.
_FIXED = {"enable_backprop": True, "debug": False, "in_recomputing": False, "use_ideep": "never", "schedule_func": None}


def setting_cell(vm: Interpreter, name: str) -> Cell:
    initial = vm.train if name == "train" else _FIXED.get(name, getattr(chainer.config, name, UNBOUND))
    return vm.state(State(f"chainer.config.{name}", initial))


def setting(vm: Interpreter, name: str) -> bool:
    """A switch of `chainer.config`, such as `train`."""
    return bool(vm.constant(vm.truth(vm.read(setting_cell(vm, name))), f"`chainer.config.{name}`"))


def training(vm: Interpreter) -> PyValue:
    """`chainer.config.train`: a bool, or a Tensor where the program's inputs decide it."""
    return vm.truth(vm.read(setting_cell(vm, "train")))
