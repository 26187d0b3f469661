"""Reading and changing `chainer.config`, and the services that a graph has no use for."""

from __future__ import annotations

import chainer
from chainer import configuration
from chainer.utils import argument

from py2onnx.errors import Raised
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.chainer.settings import setting_cell
from py2onnx.parser.interface import DECLINE, UNBOUND, Interpreter, PyValue


@library.define(configuration.LocalConfig.__getattr__, plain=True)
def read_setting(vm: Interpreter, config: PyValue, name: str) -> PyValue:
    if config is not chainer.config:
        return DECLINE
    if (value := vm.read(setting_cell(vm, name))) is UNBOUND:
        raise Raised(AttributeError(f"'GlobalConfig' object has no attribute '{name}'"))
    return vm.lift(value)


@library.define(configuration.LocalConfig.__setattr__, plain=True)
def write_setting(vm: Interpreter, config: PyValue, name: str, value: object) -> PyValue:
    if config is not chainer.config:
        return DECLINE
    vm.write(setting_cell(vm, name), value)
    return None


@library.define(configuration.LocalConfig.__delattr__, plain=True)
def reset_setting(vm: Interpreter, config: PyValue, name: str) -> PyValue:
    return write_setting(vm, config, name, setting_cell(vm, name).initial)


@library.define(configuration._ConfigContext.__enter__, plain=True)
def enter_setting(vm: Interpreter, context: PyValue) -> PyValue:
    name = vm.constant(vm.getattr(context, "name"), "the name of a setting")
    vm.setattr(context, "old_value", (vm.read(setting_cell(vm, name)),))  # in a tuple, since it may be UNBOUND
    return write_setting(vm, vm.getattr(context, "config"), name, vm.getattr(context, "value"))


@library.define(configuration._ConfigContext.__exit__, plain=True)
def exit_setting(vm: Interpreter, context: PyValue, *exception: object) -> PyValue:
    name = vm.constant(vm.getattr(context, "name"), "the name of a setting")
    return write_setting(vm, vm.getattr(context, "config"), name, vm.getattr(context, "old_value")[0])


@library.define(chainer.get_dtype, plain=True)
def get_dtype(vm: Interpreter, dtype: PyValue = None, map_mixed16: PyValue = None) -> PyValue:
    return vm.call_now(chainer.get_dtype, (vm.read(setting_cell(vm, "dtype")) if dtype is None else dtype, map_mixed16))


@library.define(chainer.report, chainer.Reporter.report, plain=True)
def report(*args: object, **kwargs: object) -> None:
    """Like printing, reporting changes nothing that the program returns."""


@library.define(chainer.utils.experimental, chainer.utils.nondeterministic, plain=True)
def warn(feature: object) -> None: ...


@library.define(argument.parse_kwargs, plain=True)
def parse_kwargs(vm: Interpreter, kwargs: PyValue, /, *names_and_defaults: PyValue, **unexpected: object) -> PyValue:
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


library.refuse(
    chainer.FunctionHook.__enter__,
    chainer.FunctionNode.add_hook,
    because="a function hook watches Chainer's own function objects, which a graph does not have",
    hint="put the `with` block around the call of the model instead",
)
