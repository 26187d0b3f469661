"""Views, copies and whole-array writes, and the order in memory that NumPy gives each. See `parser.orders`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels.axes import fit_like
from py2onnx.libraries import conversions
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Choice, Interpreter, Order, PyValue, Rows, arrays, orders

note_other_order = orders.note_mixed


def letter(order: str | None, default: str = "C") -> str:
    """An `order` argument as one of the four capitals."""
    if order is not None and (not isinstance(order, str) or order.upper() not in ("C", "F", "A", "K")):
        raise Raised(ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})"))
    return default if order is None else order.upper()


def named(order: str, rank: int) -> Order:
    return orders.column_major(rank) if order == "F" else orders.row_major(rank)


def uncertain(user: str) -> Refusal:
    cause = f"{user} depends on how this array lies in memory, which is not certain"
    return Refusal(cause, "use a `.copy()`, which is in C order")


def fresh(vm: Interpreter, data: Tensor, order: str | None = "C", like: Any = None) -> Array:
    """A new array that owns its memory. The orders "K" and "A" follow the array `like`."""
    array, order = vm.new_array(Tensor(data.value)), letter(order)
    found: Order | None = named(order, data.ndim)
    if order in "KA" and isinstance(like, Array) and not orders.keeps_rows(vm, like) and data.ndim > 1:
        follows = order == "K" or orders.is_contiguous(vm, like, named("F", vm.data(like).ndim))
        found = orders.inherited(vm, data.dims, [like]) if follows else None
    orders.declare(vm, array.storage, found, data.ndim)
    if order in "CF" or (isinstance(like, Array) and not like.views and like.storage in vm.heap.journal.laid_out):
        vm.heap.journal.laid_out.add(array.storage)
    return array


def view(
    vm: Interpreter,
    source: PyValue,
    read: Callable[[Tensor], Tensor],
    write: Callable[[Tensor, Tensor], Tensor] | None = None,
    order: Order | None = None,
    readonly: bool = False,
    wrapper: type | None = None,
) -> Array:
    """A view of any array-like."""
    return arrays.view(vm, as_ndarray(vm, source), read, write, wrapper, readonly, order=order)


def overlapping(vm: Interpreter, source: PyValue, read: Callable[[Tensor], Tensor], writeable: bool = True) -> Array:
    """A view that may show one element in several places."""

    def write(base: Tensor, new: Tensor) -> Tensor:
        raise Refusal("this view may hold an element more than once, and cannot be written to", "write to a copy")

    return view(vm, source, read, write, readonly=not writeable)


def reshaped(vm: Interpreter, source: PyValue, read: Callable[[Tensor], Tensor]) -> Array:
    """A view with all the elements of `source`, in their order."""
    array = as_ndarray(vm, source)
    order = orders.reshaped(vm, array, read(vm.data(array)).dims)
    return view(vm, array, read, lambda base, new: op.Reshape(new, base.shape), order)


def transposed(vm: Interpreter, array: Array, axes: Sequence[int]) -> Array:
    inverse = sorted(range(len(axes)), key=axes.__getitem__)
    order = orders.rearranged(orders.of(vm, array), axes) if len(axes) == vm.data(array).ndim else None
    return view(vm, array, lambda x: op.Transpose(x, axes), lambda _, new: op.Transpose(new, inverse), order)


def view_or_copy(vm: Interpreter, array: Array, data: Tensor) -> Array:
    """`data` as an array that may share the memory of `array`, depending on how that is laid out."""
    return arrays.maybe_view(vm, array, data)


def new_arrays(vm: Interpreter, result: Any, since: int) -> Iterator[Array]:
    """The whole arrays in `result` that were made after the heap's time `since`."""
    if isinstance(result, Array) and not result.views and result.storage.birth > since:
        yield from [result] if isinstance(vm.heap.peek(result.storage), Tensor) else ()
    elif isinstance(result, (tuple, list)):
        items = result if isinstance(result, tuple) else vm.heap.get(vm.heap.contents_cell(result))
        for item in items if isinstance(items, tuple) else ():
            yield from new_arrays(vm, item, since)


def keep_rows(vm: Interpreter, value: PyValue) -> bool:
    """Whether all the arrays in `value` are certainly in C order, but for gaps."""
    value = vm.lift(value)
    if isinstance(value, Array):
        return isinstance(vm.heap.get(value.storage), Tensor) and orders.keeps_rows(vm, value)
    if isinstance(value, list):
        value = vm.heap.get(vm.heap.contents_cell(value))
    if isinstance(value, tuple):
        return all(keep_rows(vm, item) for item in value)
    if isinstance(value, Choice):
        return all(not isinstance(option, (Array, tuple, list, Rows)) for _, option in value.options)
    return not isinstance(value, Rows) and not vm.heap.birth(value)


def following(vm: Interpreter, result: Any, *operands: Any) -> PyValue:
    """The new `result` of a function of which no more is known than that it keeps its operands' C order."""
    if orders.is_mixed(vm) and keep_rows(vm, operands):
        for array in new_arrays(vm, result, 0):
            if not orders.is_recorded(vm, array.storage) and not array.storage.aliases:
                orders.record(vm, array.storage, orders.row_major(vm.data(array).ndim))
    return result


def inheriting(vm: Interpreter, result: Any, *operands: Any) -> PyValue:
    """The new `result` of an elementwise function, which is in the order of its operands."""
    if orders.is_mixed(vm) and isinstance(result, Array) and vm.data(result).ndim > 1:
        given = [x for x in (vm.narrow(vm.lift(x)) for x in operands) if not keep_rows(vm, x) or isinstance(x, Array)]
        sizes = vm.data(result).dims
        if all(isinstance(x, Array) for x in given):
            # An array that is made from a list is in C order, and has a say as well.
            order = orders.inherited(vm, sizes, given)
            has_lists = any(isinstance(x, (tuple, list)) for x in operands)
            orders.record(vm, result.storage, None if has_lists and order != named("C", len(sizes)) else order)
    return result


def as_ndarray(vm: Interpreter, value: PyValue) -> Array:
    value = vm.settle(vm.lift(value))
    return value if isinstance(value, Array) else fresh(vm, conversions.to_tensor(vm, value))


def destination(vm: Interpreter, value: PyValue) -> Array:
    value = vm.settle(vm.lift(value))
    if not isinstance(value, Array):
        raise Raised(TypeError(f"the destination must be a numpy.ndarray, not {vm.type_of(value).__name__}"))
    return value


def store(vm: Interpreter, array: Array, data: Tensor) -> None:
    """`array[...] = data`."""
    old = vm.data(array)
    arrays.write(vm, array, fit_like(op.tensor(data, old.dtype), old))
