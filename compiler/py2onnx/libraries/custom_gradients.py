"""Results whose gradient comes from the program's own `backward`, in any framework.

`backward` is compiled where the function is applied, into a region of its own that the differentiation later copies.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Region, TensorType, Value
from py2onnx.ir.editing import replace_reads
from py2onnx.ir.queries import values_read
from py2onnx.ops import Tensor
from py2onnx.ops.custom import Backward, CustomGradient
from py2onnx.parser.interface import Array, Interpreter, PyValue, Retention

# From each result's gradient, and whether the loss uses that result, to each source's gradient or None.
RunBackward = Callable[[Sequence[Tensor], Sequence[Tensor]], Sequence[PyValue]]


@dataclass(frozen=True)
class Application:
    name: str  # of the user's class
    results: Sequence[Tensor]
    sources: Sequence[Tensor]
    kept: Retention


def attach(vm: Interpreter, applied: Application, *ways: RunBackward) -> list[Tensor]:
    """The results, with the gradient of the first of `ways` that compiles."""
    for run in ways:
        region, captured = _compile(vm, applied, run)
        if isinstance(region, Region):
            break
    backward = Backward(len(applied.results), len(applied.sources), region)
    attached = CustomGradient(*(x.value for x in (*applied.results, *applied.sources)), *captured, backward=backward)
    applied.kept.add_results(attached)
    return list(map(Tensor, attached))


def _compile(vm: Interpreter, applied: Application, run: RunBackward) -> tuple[Region | Refusal, list[Value]]:
    """The region of a `Backward`, and the values that it captures."""
    builder, region = vm.builder, Region(vm.builder.region)
    mark, checkpoint, frames = vm.heap.mark(), builder.checkpoint(), len(vm.frames)
    try:
        with builder.inside(region):
            seeds = [Tensor(region.add_parameter(Value(y.value.type))) for y in applied.results]
            flags = [Tensor(region.add_parameter(Value(TensorType(np.dtype(bool), ())))) for _ in seeds]
            gradients = run(seeds, flags)
            present = [vm.split(gradient, lambda option: option is not None) for gradient in gradients]
            results = [_checked(vm, *pair) for pair in zip(gradients, applied.sources)]
            region.results = [op.tensor(x).value for x in (*results, *present)]
        return region, _close(region)
    except (Raised, Refusal) as error:
        if isinstance(error, Refusal) and error.remedies:
            raise
        builder.rewind(checkpoint)
        cause, hint = (error.cause, error.hint) if isinstance(error, Refusal) else (repr(error.exception), None)
        refusal = Refusal(f"the gradient needs `{applied.name}.backward`: {cause}", hint, error.stack or vm.stack())
        del vm.frames[frames:]
        return refusal, []
    finally:
        vm.heap.rollback(mark)


def _checked(vm: Interpreter, gradient: PyValue, x: Tensor) -> Tensor:
    def as_array(option: PyValue) -> Array:
        if option is None:
            return vm.new_array(op.zeros_like(x))
        data = vm.data(option) if isinstance(option, Array) else op.tensor(option)
        if data.ndim != x.ndim:
            raise Raised(ValueError(f"a gradient has rank {data.ndim}, and its input rank {x.ndim}"))
        for sizes in zip(data.shape, x.shape):
            op.check(op.equal(*sizes), ValueError, "`backward` returns a gradient in another shape than its input")
        return vm.new_array(op.Cast(data, x.dtype))

    return vm.data(vm.split(gradient, as_array))


def _close(region: Region) -> list[Value]:
    """Make parameters of what `region` reads from outside, and return those values."""
    assert region.parent is not None
    captured = [value for value in values_read(region) if value.region is not None and region.parent.sees(value)]
    replace_reads(region, {value: region.add_parameter(Value(value.type)) for value in captured})
    return captured
