"""Derivatives that differ from those of the formula that computes a value."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from py2onnx import ops as op
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter


def held_constant(vm: Interpreter, x: Tensor) -> Tensor:
    """`x`, where a framework's backward pass treats it as a constant."""
    return op.StopGradient(x) if vm.gradient else x


def with_slope(vm: Interpreter, value: Tensor, *terms: tuple[Tensor, Callable[[], Tensor]]) -> Tensor:
    """`value`, with the given derivative by each input, where that of its own formula would be poor."""
    if not vm.gradient:
        return value
    result = op.StopGradient(value)
    for x, slope in terms:
        zero = (x - op.StopGradient(x)) * op.StopGradient(slope())
        result = result + op.Where(op.IsNaN(zero), 0, zero)
    return result


def root_of_squares(vm: Interpreter, squares: Tensor) -> Tensor:
    """A length. At zero, where the root's derivative is infinite, it passes no gradient."""
    if not vm.gradient:
        return op.Sqrt(squares)
    is_zero = op.equal(squares, 0)
    return op.Where(is_zero, 0, op.Sqrt(op.Where(is_zero, 1, squares)))


def evaluated_in_float64(
    vm: Interpreter, x: Tensor, value: Callable[[Tensor], Tensor], slope: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """`value(x)` in the dtype of `x`. `slope` gives the derivative from the argument and the result."""
    wide = held_constant(vm, x).astype(np.float64)
    y = value(wide)
    return with_slope(vm, y.astype(x.dtype), (x, lambda: slope(wide, y).astype(x.dtype)))
