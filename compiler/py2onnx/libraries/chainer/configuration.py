"""`chainer.config`, kept in the heap so that a program may change it, and the services that a graph has no use for."""

from __future__ import annotations

from typing import Any

import chainer
from chainer import configuration
from chainer.utils import argument

from py2onnx.errors import Raised
from py2onnx.libraries.convention import implements, refuses
from py2onnx.parser.heap import UNBOUND, Cell
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.registry import DECLINE

# The graph must not depend on the mode in which the compiler happens to be called.
_FIXED = {"enable_backprop": True, "debug": False, "in_recomputing": False, "use_ideep": "never", "schedule_func": None}


def _cell(vm: Interpreter, name: str) -> Cell:
    initial = vm.train if name == "train" else _FIXED.get(name, getattr(chainer.config, name, UNBOUND))
    return vm.state(f"chainer.config.{name}", initial)


def setting(vm: Interpreter, name: str) -> bool:
    """A switch of `chainer.config`, such as `train`."""
    return bool(vm.constant(vm.truth(vm.read(_cell(vm, name))), f"`chainer.config.{name}`"))


def training(vm: Interpreter) -> Any:
    """`chainer.config.train`: a bool, or a Tensor where the program's inputs decide it."""
    return vm.truth(vm.read(_cell(vm, "train")))


@implements(configuration.LocalConfig.__getattr__)
def read_setting(vm: Interpreter, config: Any, name: str) -> Any:
    if config is not chainer.config:
        return DECLINE
    if (value := vm.read(_cell(vm, name))) is UNBOUND:
        raise Raised(AttributeError(f"'GlobalConfig' object has no attribute '{name}'"))
    return vm.lift(value)


@implements(configuration.LocalConfig.__setattr__)
def write_setting(vm: Interpreter, config: Any, name: str, value: object) -> Any:
    if config is not chainer.config:
        return DECLINE
    vm.write(_cell(vm, name), value)
    return None


@implements(configuration.LocalConfig.__delattr__)
def reset_setting(vm: Interpreter, config: Any, name: str) -> Any:
    return write_setting(vm, config, name, _cell(vm, name).initial)


@implements(configuration._ConfigContext.__enter__)
def enter_setting(vm: Interpreter, context: Any) -> Any:
    name = vm.constant(vm.getattr(context, "name"), "the name of a setting")
    vm.setattr(context, "old_value", (vm.read(_cell(vm, name)),))  # in a tuple, since it may be UNBOUND
    return write_setting(vm, vm.getattr(context, "config"), name, vm.getattr(context, "value"))


@implements(configuration._ConfigContext.__exit__)
def exit_setting(vm: Interpreter, context: Any, *exception: object) -> Any:
    name = vm.constant(vm.getattr(context, "name"), "the name of a setting")
    return write_setting(vm, vm.getattr(context, "config"), name, vm.getattr(context, "old_value")[0])


@implements(chainer.get_dtype)
def get_dtype(vm: Interpreter, dtype: Any = None, map_mixed16: Any = None) -> Any:
    return vm.call_now(chainer.get_dtype, (vm.read(_cell(vm, "dtype")) if dtype is None else dtype, map_mixed16))


@implements(chainer.report, chainer.Reporter.report)
def report(*args: object, **kwargs: object) -> None:
    """Like printing, reporting changes nothing that the program returns."""


@implements(chainer.utils.experimental, chainer.utils.nondeterministic)
def warn(feature: object) -> None: ...


@implements(argument.parse_kwargs)
def parse_kwargs(vm: Interpreter, kwargs: Any, /, *names_and_defaults: Any, **unexpected: object) -> Any:
    given = vm.entries(kwargs)
    had_any = bool(given)
    values = tuple(given.pop(name, default) for name, default in names_and_defaults)
    for name in given:
        if name in unexpected:
            raise Raised(ValueError(unexpected[name]))
    if given:
        raise Raised(TypeError(f"got unexpected keyword argument(s) {', '.join(map(repr, sorted(given)))}"))
    if had_any:
        vm.write(vm.heap.contents_cell(kwargs), {})
    return values


_FUNCTION_HOOKS = refuses(
    chainer.FunctionHook.__enter__,
    chainer.FunctionNode.add_hook,
    because="a function hook watches Chainer's own function objects, which a graph does not have",
    hint="put the `with` block around the call of the model instead",
)
