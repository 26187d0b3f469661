"""What `py2onnx.flags` mean to the compiler."""

from __future__ import annotations

from py2onnx import flags
from py2onnx.libraries.python.library import library
from py2onnx.parser.interface import SKIP_BODY, UNROLLING, Interpreter, PyValue


@library.define(flags.for_unroll.__enter__)
def start_unrolling(vm: Interpreter, manager: PyValue) -> None:
    vm.setattr(manager, "_outer", vm.read(vm.state(UNROLLING)))
    vm.write(vm.state(UNROLLING), vm.constant(vm.truth(vm.getattr(manager, "unroll")), "`for_unroll`"))


@library.define(flags.for_unroll.__exit__)
def stop_unrolling(vm: Interpreter, manager: PyValue, *exception: object) -> None:
    vm.write(vm.state(UNROLLING), vm.getattr(manager, "_outer"))


@library.define(flags.ignore_branch.__enter__)
def ignore_branch(manager: PyValue) -> PyValue:
    return SKIP_BODY
