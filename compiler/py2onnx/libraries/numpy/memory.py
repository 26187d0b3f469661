"""Views, copies and whole-array writes.

Whether `reshape` copies depends on how an array lies in memory, which a graph does not have. So this module keeps track
of which arrays are certainly C-contiguous, and the others get a `maybe_view`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Size
from py2onnx.libraries import conversions
from py2onnx.ops import Tensor
from py2onnx.ops.emission import differ, show
from py2onnx.parser import arrays
from py2onnx.parser.heap import Cell
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.values import Array, View, is_number


@dataclass
class _Layouts:
    dense: set[Cell | View] = field(default_factory=set)  # storage in C order, and views that keep that order
    gapped: set[Cell] = field(default_factory=set)  # storage that some other view has been taken of
    # When the program first had an array in another order. Later results may have inherited it from their operands.
    mixed_since: float = math.inf


def _layouts(vm: Interpreter) -> _Layouts:
    layouts: _Layouts = vm.state("numpy layouts", _Layouts()).initial
    return layouts


def note_other_order(vm: Interpreter) -> None:
    """Record that the program has an array that may not be in C order."""
    layouts = _layouts(vm)
    layouts.mixed_since = min(layouts.mixed_since, vm.heap.clock)


def is_contiguous(vm: Interpreter, array: Array) -> bool:
    """Whether `array` is certainly in C order, without gaps."""
    layouts = _layouts(vm)
    if array.origin is not None and array.wrapper is None:
        return bool(array.origin.flags.c_contiguous)
    if array.views:
        return array.views[-1] in layouts.dense and array.base is not None and is_contiguous(vm, array.base)
    storage = array.storage
    if storage in layouts.dense:
        return True
    if any(alias in layouts.gapped and alias.birth < storage.birth for alias in storage.aliases):
        return False  # it may be that view
    if vm.data(array).ndim < 2:
        return True
    outside = (user_array for sharing in vm.memory_owners.values() for user_array, _ in sharing)
    return storage.birth <= layouts.mixed_since and all(a.ndim < 2 or a.flags.c_contiguous for a in outside)


def fresh(vm: Interpreter, data: Tensor, order: str | None = "C") -> Array:
    """A new array that owns its memory."""
    if order not in ("C", "F", "A", "K", None):
        raise Raised(ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})"))
    array = vm.new_array(Tensor(data.value))
    if order == "C" or data.ndim < 2:
        _layouts(vm).dense.add(array.storage)
    elif order == "F":
        note_other_order(vm)
    return array


def view(
    vm: Interpreter,
    source: Any,
    read: Callable[[Tensor], Tensor],
    write: Callable[[Tensor, Tensor], Tensor] | None = None,
    dense: bool = False,
    readonly: bool = False,
    wrapper: type | None = None,
) -> Array:
    """A view of any array-like. It is `dense` if it is contiguous whenever `source` is."""
    result = arrays.view(vm, as_ndarray(vm, source), read, write, wrapper, readonly)
    if dense:
        _layouts(vm).dense.add(result.views[-1])
    else:
        _layouts(vm).gapped.add(result.storage)
    return result


def overlapping(vm: Interpreter, source: Any, read: Callable[[Tensor], Tensor], writeable: bool = True) -> Array:
    """A view that may show one element in several places."""

    def write(base: Tensor, new: Tensor) -> Tensor:
        raise Refusal("this view may hold an element more than once, and cannot be written to", "write to a copy")

    return view(vm, source, read, write, readonly=not writeable)


def inheriting(vm: Interpreter, result: Any, *operands: Any) -> Any:
    """The `result` of an elementwise function, which is in C order if its operands are."""
    layouts = _layouts(vm)
    if layouts.mixed_since < math.inf and isinstance(result, Array) and not result.views:
        given = [x for x in map(vm.lift, operands) if not is_number(x)]
        if all(isinstance(x, Array) and (vm.data(x).ndim < 2 or is_contiguous(vm, x)) for x in given):
            layouts.dense.add(result.storage)
    return result


def reshaped(vm: Interpreter, source: Any, read: Callable[[Tensor], Tensor]) -> Array:
    """A view with all the elements of `source`, in their order."""
    return view(vm, source, read, lambda base, new: op.Reshape(new, base.shape), dense=True)


def view_or_copy(vm: Interpreter, array: Array, data: Tensor) -> Array:
    """`data` as an array that may share the memory of `array`, depending on how that is laid out."""
    _layouts(vm).gapped.add(array.storage)
    return arrays.maybe_view(vm, array, data)


def as_ndarray(vm: Interpreter, value: Any) -> Array:
    value = vm.settle(vm.lift(value))
    return value if isinstance(value, Array) else fresh(vm, conversions.to_tensor(vm, value))


def destination(vm: Interpreter, value: Any) -> Array:
    value = vm.settle(vm.lift(value))
    if not isinstance(value, Array):
        raise Raised(TypeError(f"the destination must be a numpy.ndarray, not {vm.type_of(value).__name__}"))
    return value


def store(vm: Interpreter, array: Array, data: Tensor) -> None:
    """`array[...] = data`."""
    old = vm.data(array)
    arrays.write(vm, array, fit_like(op.tensor(data, old.dtype), old))


def fit_like(data: Tensor, target: Tensor) -> Tensor:
    return Tensor(data.value) if data.dims == target.dims else fit(data, target.shape)


def fit(data: Tensor, shape: Sequence[int | Tensor]) -> Tensor:
    """`data` broadcast to exactly `shape`, as the right side of an assignment is."""
    wanted: list[Size] = [op.current().resolve(op.as_size(size)) for size in shape]
    extra = max(data.ndim - len(wanted), 0)
    pairs = zip(reversed(data.dims), [*reversed(wanted), *[1] * extra])
    if any(isinstance(have, int) and have != 1 and differ(have, want) for have, want in pairs):
        message = f"could not broadcast input array from shape {show(data.dims)} into shape {show(wanted)}"
        raise Raised(ValueError(message))
    data = op.Squeeze(data, range(extra))
    if data.dims == tuple(wanted):
        return data
    data = op.Expand(data, shape)
    # Expand also stretches a 1 in `shape`, which the reshape then rejects.
    return data if data.dims == tuple(wanted) else op.Reshape(data, shape)
