"""What `py2onnx.flags` mean to the compiler."""

from __future__ import annotations

from typing import Any

from py2onnx import flags
from py2onnx.libraries.convention import implements
from py2onnx.parser.exceptions import SKIP_BODY
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.loops import UNROLLING


@implements(flags.for_unroll.__enter__)
def start_unrolling(vm: Interpreter, manager: Any) -> None:
    vm.setattr(manager, "_outer", vm.read(vm.state(UNROLLING)))
    vm.write(vm.state(UNROLLING), vm.constant(vm.truth(vm.getattr(manager, "unroll")), "`for_unroll`"))


@implements(flags.for_unroll.__exit__)
def stop_unrolling(vm: Interpreter, manager: Any, *exception: object) -> None:
    vm.write(vm.state(UNROLLING), vm.getattr(manager, "_outer"))


@implements(flags.ignore_branch.__enter__)
def ignore_branch(manager: Any) -> Any:
    return SKIP_BODY
