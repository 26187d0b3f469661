"""Tensors as memory: new ones, views, writes in place, and whether a gradient goes back through them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from py2onnx import ops as op
from py2onnx.errors import Location, Raised, Refusal
from py2onnx.kernels import subscripts
from py2onnx.kernels.axes import fit_like, flat
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.history import Detachment, as_copy, keeping_history, write_tensor
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Cell, Interpreter, Order, PyValue, State, arrays, orders

Read = Callable[[Tensor], Tensor]
Write = Callable[[Tensor, Tensor], Tensor]
Steps = Callable[[list[Any]], list[Any]]  # a view's strides, from those of its base

FORMAT_RANKS = {torch.channels_last: 4, torch.channels_last_3d: 5}


@dataclass
class _Books:
    steps: dict[object, Steps] = field(default_factory=dict)  # by view
    shared_at: dict[Cell, set[Location | None]] = field(default_factory=dict)  # where further tensors were made of it
    kept_apart: set[Cell] = field(default_factory=set)


# Gradients


def recording(vm: Interpreter) -> Cell:
    """`torch.is_grad_enabled()`. A graph without a backward pass is the program under `no_grad`."""
    return vm.state(State("torch.grad_enabled", vm.gradient))


def _is_paused(vm: Interpreter) -> bool:
    return vm.gradient and not vm.constant(vm.read(recording(vm)), "`torch.is_grad_enabled()`")


def without_history(vm: Interpreter, data: Tensor) -> Tensor:
    return op.StopGradient(data) if vm.gradient else data


def detached(vm: Interpreter, tensor: Array, wrapper: type | None = torch.Tensor, unseen: bool = False) -> Array:
    """The same memory, through which no gradient goes. autograd does not even count a write to an `unseen` one."""
    if not may_share(vm, tensor):
        return _kept_apart(vm, tensor, without_history(vm, vm.data(tensor)), orders.of(vm, tensor), wrapper)
    is_unseen = unseen or wrapper is None
    if not vm.gradient or not (is_unseen or vm.data(tensor).dtype.kind in "fc"):
        return arrays.twin(tensor, wrapper)
    is_source_read_again = is_unseen or not tensor.storage.birth  # as after `weight.data.copy_(...)`
    step = Detachment(vm, is_unseen, None if is_source_read_again else _Apart([vm.location()]))
    return arrays.view(vm, tensor, step, step.write, wrapper, order=orders.of(vm, tensor), retypes=True)


# New tensors


def new_tensor(vm: Interpreter, data: Tensor) -> Array:
    """A tensor that owns its memory, in an order that is not certain."""
    data = as_copy(vm, data)
    return vm.new_array(op.StopGradient(data) if _is_paused(vm) else Tensor(data.value), torch.Tensor)


def laid_out(vm: Interpreter, data: Tensor, order: Order | None) -> Array:
    tensor = new_tensor(vm, data)
    orders.declare(vm, tensor.storage, order, data.ndim)
    return tensor


def contiguous(vm: Interpreter, data: Tensor) -> Array:
    """For `wrap=`: a result that is contiguous whatever the operands are."""
    tensor = laid_out(vm, data, orders.row_major(data.ndim))
    vm.heap.journal.laid_out.add(tensor.storage)
    return tensor


def in_any_order(vm: Interpreter, data: Tensor) -> Array:
    """For `wrap=`: a result that torch may lay out otherwise than its operands."""
    tensor = new_tensor(vm, data)
    return tensor if data.ndim < 2 else arrays.view(vm, tensor, op.Identity, lambda _, new: new, torch.Tensor)


def order_of(memory_format: Any, rank: int) -> Order:
    if memory_format not in FORMAT_RANKS:
        return orders.row_major(rank)
    if FORMAT_RANKS[memory_format] != rank:
        raise Raised(RuntimeError(f"required rank {FORMAT_RANKS[memory_format]} tensor to use {memory_format}"))
    return Order((0, *range(2, rank), 1))


def _keeps_rows(vm: Interpreter, value: PyValue) -> bool:
    if isinstance(value, Array):
        return isinstance(vm.heap.get(value.storage), Tensor) and orders.keeps_rows(vm, value)
    if isinstance(value, (tuple, list)):
        items = value if isinstance(value, tuple) else vm.heap.get(vm.heap.contents_cell(value))
        return isinstance(items, tuple) and all(_keeps_rows(vm, vm.lift(item)) for item in items)
    return not isinstance(value, (parser.Rows, parser.Choice))


def following(vm: Interpreter, result: PyValue, operands: Sequence[PyValue]) -> PyValue:
    """The new `result` of a function, which is contiguous if its operands are in row-major order."""
    if isinstance(result, Array) and not result.views and orders.of(vm, result) is None:
        if _keeps_rows(vm, tuple(operands)):
            orders.record(vm, result.storage, orders.row_major(vm.data(result).ndim))
    return result


def inheriting(vm: Interpreter, result: PyValue, operands: Sequence[PyValue]) -> PyValue:
    """The new `result` of an elementwise function, which is in the order that its operands agree on."""
    if isinstance(result, Array) and not result.views and orders.of(vm, result) is None:
        data, given = vm.data(result), list(map(vm.narrow, operands))
        tensors = [x for x in given if isinstance(x, Array)]
        if not any(isinstance(x, parser.Choice) for x in given) and all(vm.data(x).ndim <= data.ndim for x in tensors):
            orders.declare(vm, result.storage, orders.inherited(vm, data.dims, tensors), data.ndim)
    return result


# Views


def view(
    vm: Interpreter,
    tensor: Array,
    read: Read,
    write: Write | None = None,
    order: Order | None = None,
    steps: Steps | None = None,
    retypes: bool = False,
) -> Array:
    base = detached(vm, tensor) if _is_paused(vm) else tensor
    if not may_share(vm, base):
        return _kept_apart(vm, base, read(vm.data(base)), order, torch.Tensor)
    result = arrays.view(vm, base, read, write, torch.Tensor, order=order, retypes=retypes)
    if steps is not None:
        vm.scratch(_Books).steps[result.views[-1]] = steps
    return result


def steps(vm: Interpreter, tensor: Array) -> list[Any] | None:
    """`tensor.stride()`, or None if that cannot be told."""
    rule = vm.scratch(_Books).steps.get(tensor.views[-1]) if tensor.views else None
    if rule is not None and tensor.base is not None and (of_base := steps(vm, tensor.base)) is not None:
        return rule(of_base)
    return orders.steps(vm, tensor)


def reshaped(vm: Interpreter, tensor: Array, read: Read, steps: Steps | None = None) -> Array:
    """A view with all the elements of `tensor`, in their order."""
    order = orders.reshaped(vm, tensor, read(vm.data(tensor)).dims)
    return view(vm, tensor, read, lambda base, new: op.Reshape(new, base.shape), order, steps)


def permuted(vm: Interpreter, tensor: Array, axes: Sequence[int]) -> Array:
    inverse = sorted(range(len(axes)), key=axes.__getitem__)
    return view(
        vm,
        tensor,
        lambda x: op.Transpose(x, axes),
        lambda _, new: op.Transpose(new, inverse),
        orders.rearranged(orders.of(vm, tensor), axes),
        lambda steps: [steps[axis] for axis in axes],
    )


@dataclass(frozen=True, eq=False)
class _Selection:
    """The reader of a view, which remembers its subscript."""

    items: tuple[Any, ...]
    shortcut: Read | None

    def __call__(self, base: Tensor) -> Tensor:
        return self.shortcut(base) if self.shortcut else base[self.items]

    def write(self, base: Tensor, new: Tensor) -> Tensor:
        return subscripts.write_basic(base, self.items, new)


def selected(vm: Interpreter, tensor: Array, items: Sequence[Any], read: Read | None = None) -> Array:
    """The view for integers, slices and None. `read` may be another way to the same values."""
    data = vm.data(tensor)
    selection = _Selection(subscripts.parse(items, data.ndim).basic, read)

    def steps(of_base: list[Any]) -> list[Any]:
        found, axis = [], 0
        for item in selection.items:
            if item is None:
                found.append(of_base[axis] * data.size_of(axis) if axis < data.ndim else 1)
            elif isinstance(item, slice):
                found.append(of_base[axis] * (1 if item.step is None else item.step))
            axis += item is not None
        return found

    return view(vm, tensor, selection, selection.write, orders.indexed(orders.of(vm, tensor), selection.items), steps)


def subscript_of(tensor: Array) -> tuple[Any, ...] | None:
    """The items by which `tensor` was `selected`, if it was."""
    reader = tensor.views[-1].read if tensor.views else None
    return reader.items if isinstance(reader, _Selection) else None


def overlapping(
    vm: Interpreter,
    tensor: Array,
    read: Read,
    is_distinct: op.Operand,
    order: Order | None = None,
    steps: Steps | None = None,
) -> Array:
    """A view that shows some element in several places, unless `is_distinct`."""

    def write(base: Tensor, new: Tensor) -> Tensor:
        message = "more than one element of the written-to tensor refers to a single memory location"
        op.check(op.Or(is_distinct, op.equal(new.size, 0)), RuntimeError, message)
        places = read(op.Reshape(op.arange(base.size), base.shape))
        return op.Reshape(op.ScatterElements(flat(base), flat(places), flat(new)), base.shape)

    return view(vm, tensor, read, write, order, steps)


def view_or_copy(
    vm: Interpreter,
    tensor: Array,
    data: Tensor,
    is_view: bool | Tensor | None = None,
    as_view: Callable[[], Array] | None = None,
    order: Order | None = None,
) -> PyValue:
    """`as_view()` if `is_view`, and otherwise a copy with `data`. `order` is one that either would have.

    Where the sizes decide, that shows only after a write. So the result is at first a copy that may be a view, and the
    graph branches only if a write makes the difference matter.
    """
    if as_view and (isinstance(is_view, bool) or (is_view is not None and parser.EXACT_ALIASES in vm.remedies)):
        result = vm.branch(is_view, as_view, lambda: laid_out(vm, data, order or orders.row_major(data.ndim)))
    else:
        result = laid_out(vm, data, order)
        arrays.may_be(vm, result.storage, tensor.storage)
        if is_view is not None:
            vm.last_resorts.add(parser.EXACT_ALIASES)
    if vm.data(tensor).ndim > 1:
        parser.decides_sharing(vm, tensor, result)
    return result


# Another shape or other memory for the same tensor. Its storage cell is overwritten, which no other tensor may see. So
# the program is compiled again, with each of those in a cell of its own that merely *may* be the same memory.


def may_share(vm: Interpreter, tensor: Array) -> bool:
    """Whether the tensor that is being made of `tensor` can have the same cell."""
    place = vm.location()
    if any(isinstance(remedy, _Apart) and place in remedy for remedy in vm.remedies):
        return False
    vm.scratch(_Books).shared_at.setdefault(tensor.storage, set()).add(place)
    return True


class _Apart(frozenset[Location | None]):
    """A remedy: the views that are taken at these places get their own cells."""


def _kept_apart(vm: Interpreter, tensor: Array, data: Tensor, order: Order | None, wrapper: type | None) -> Array:
    result = arrays.maybe_view(vm, tensor, data, wrapper)
    orders.declare(vm, result.storage, order, data.ndim)
    vm.scratch(_Books).kept_apart.add(result.storage)
    return result


def may_be_part_of_more(vm: Interpreter, cell: Cell) -> bool:
    """Whether a tensor in `cell` may show only some of its memory. Any from outside the program may."""
    books = vm.scratch(_Books)
    is_shared = cell in books.shared_at or cell in books.kept_apart or arrays.has_views(vm, cell)
    return is_shared or not cell.birth or cell in vm.heap.journal.arguments


def require_sole_holder(vm: Interpreter, tensor: Array) -> None:
    if tensor.storage in vm.heap.journal.arguments:
        raise Refusal("a graph cannot change the shape or the `.data` of its argument", "make a new tensor")
    places = vm.scratch(_Books).shared_at.get(tensor.storage)
    if places or arrays.has_views(vm, tensor.storage):
        cause = "this changes the shape or the `.data` of a tensor that shares its memory"
        raise Refusal(cause, "make a new tensor", remedies=[_Apart(places)] if places else [])


def rebind(vm: Interpreter, tensor: Array, data: Tensor, order: Order | None) -> Array:
    require_sole_holder(vm, tensor)
    cell, apart = tensor.storage, vm.scratch(_Books).kept_apart
    others = [other for other in cell.aliases if max(other, cell, key=lambda each: each.birth) in apart]
    untouched = {other: vm.heap.get(other) for other in others}
    is_unchanged = orders.of(vm, tensor) == order
    vm.write(cell, Tensor(data.value))  # whatever else may be this very tensor becomes unreadable
    vm.heap.apply(untouched)
    # An order is recorded for all paths, so it is certain only if all of them come here.
    orders.declare(vm, cell, order if is_unchanged or vm.builder.region.parent is None else None, data.ndim)
    return tensor


# Writes


def store(vm: Interpreter, tensor: Array, data: Tensor) -> Array:
    """`tensor.copy_(data)`."""
    old = vm.data(tensor)
    new = fit_like(dtypes.cast(data, old.dtype), old)
    write_tensor(vm, tensor, keeping_history(old, new) if _is_paused(vm) else new)
    return tensor


def store_result(vm: Interpreter, tensor: Array, data: Tensor) -> Array:
    """The end of an in-place operation."""
    old = vm.data(tensor)
    dtypes.require_castable(data.dtype, old.dtype)
    if data.ndim > old.ndim:
        raise Raised(RuntimeError("the output's shape doesn't match the broadcast shape"))
    return store(vm, tensor, data)


def store_out(vm: Interpreter, out: Array, data: Tensor) -> Array:
    """`out=`, which torch resizes if it has another shape."""
    old = vm.data(out)
    dtypes.require_castable(data.dtype, old.dtype)
    if old.ndim != data.ndim or (0 in old.dims and old.dims != data.dims):
        return rebind(vm, out, op.Cast(data, old.dtype), None)
    if data.ndim == 1 and old.dims != data.dims and not may_be_part_of_more(vm, out.storage):
        return rebind(vm, out, op.Cast(data, old.dtype), orders.row_major(1))
    same = op.ReduceMin(op.Equal(op.Shape(old), op.Shape(data)), keepdims=0)
    op.check(same, RuntimeError, "`out` has another shape than the result, and a graph cannot resize it")
    return store(vm, out, data)
