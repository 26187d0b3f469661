"""Sequences and optionals. They are bare `Value`s."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Failure, OptionalType, SequenceType, Size, TensorType, Type, Value, dims
from py2onnx.ops.builder import claim_symbols, current
from py2onnx.ops.core import INT64, Operand, Tensor, promote, tensor
from py2onnx.ops.emission import integer, normalize_axis, optional, values
from py2onnx.ops.shapes import Concat, Unsqueeze
from py2onnx.ops.traits import Trait, declare


def join_types(types: Sequence[Type], sees_size: Callable[[Size], bool] | None = None) -> Type:
    """A type that covers `types`, which share a kind, dtype and rank. A size stays if all have it and it is visible."""
    first, builder = types[0], current()
    if isinstance(first, OptionalType):
        element = join_types([t.element for t in types if isinstance(t, OptionalType)], sees_size)
        assert not isinstance(element, OptionalType)
        return OptionalType(element)
    shape: list[Size | None] = []
    for column in zip(*(t.shape for t in types), strict=True):
        size, *others = (None if size is None else builder.resolve(size) for size in column)
        kept = size is not None and all(other == size for other in others) and (sees_size or builder.sees_size)(size)
        shape.append(size if kept else None)
    if isinstance(first, TensorType):
        return TensorType(first.dtype, tuple(dims.fresh() if size is None else size for size in shape))
    examples = [set(column) for column in zip(*map(_examples, types), strict=True)]
    agreed = (
        found.pop() if len(found) == 1 and size is None else None for found, size in zip(examples, shape, strict=True)
    )
    return SequenceType(first.dtype, tuple(shape), _if_any(tuple(agreed)))


def _if_any(examples: tuple[int | None, ...]) -> tuple[int | None, ...]:
    return examples if any(example is not None for example in examples) else ()


def _examples(type_: Type) -> list[int | None]:
    given = getattr(type_, "examples", ()) or (None,) * type_.rank
    return [example if size is None else dims.example(size) for size, example in zip(type_.shape, given, strict=True)]


def _holding(items: Sequence[Type]) -> Type:
    if len({(item.dtype, item.rank) for item in items}) > 1:
        kinds = " and ".join(dict.fromkeys(f"{item.dtype} of rank {item.rank}" for item in items))
        raise Refusal(f"a list of run-time length holds arrays of one dtype and rank, not {kinds}")
    types = [item if isinstance(item, SequenceType) else SequenceType(item.dtype, item.shape) for item in items]
    return join_types(types, lambda size: True)


def _item_dims(sequence: Value) -> list[Size]:
    pairs = zip(sequence.type.shape, _examples(sequence.type), strict=True)
    return [dims.fresh(example=example) if size is None else current().resolve(size) for size, example in pairs]


def _listed(sequence: Value) -> list[Value] | None:
    """The items, if the graph spells them out."""
    node = sequence.node
    if node is None or node.op not in ("SequenceEmpty", "SequenceConstruct"):
        return None
    return [item for item in node.inputs if item is not None]


def SequenceEmpty(dtype: DTypeLike, shape: Sequence[Size | None]) -> Value:
    """`shape` describes the items to come."""
    type_ = SequenceType(np.dtype(dtype), tuple(shape))
    return current().emit("SequenceEmpty", [], [type_], {"dtype": type_.dtype})[0]


@declare(Trait.TAKES_A_LIST | Trait.JOINS)
def SequenceConstruct(items: Sequence[Operand]) -> Value:
    xs = [x.value for x in promote(*items)]
    return current().emit("SequenceConstruct", xs, [_holding([x.type for x in xs])])[0]


@declare(Trait.JOINS)
def SequenceInsert(
    sequence: Value, item: Operand, position: Operand | None = None, failure: Failure | None = None
) -> Value:
    """At the end by default. A position lies in `[-length, length]`."""
    item = tensor(item)
    item = tensor(item, sequence.type.dtype) if item.weak else item
    type_ = _holding([sequence.type, item.value.type])
    if _listed(sequence) == []:
        type_ = _holding([item.value.type])
    inputs = [sequence, *values([item, optional(position, INT64)])]
    return current().emit("SequenceInsert", inputs, [type_], failure=failure)[0]


@declare(Trait.INDEXES | Trait.COPIES | Trait.PICKS)
def SequenceAt(sequence: Value, position: Operand, failure: Failure | None = None) -> Tensor:
    position, items = integer(position), _listed(sequence)
    if items is not None and position.const is not None and -len(items) <= int(position) < len(items):
        return Tensor(items[int(position)])
    type_ = TensorType(sequence.type.dtype, tuple(_item_dims(sequence)))
    return Tensor(current().emit("SequenceAt", [sequence, position.value], [type_], failure=failure)[0])


@declare(Trait.INDEXES | Trait.PICKS)
def SequenceErase(sequence: Value, position: Operand | None = None, failure: Failure | None = None) -> Value:
    inputs = [sequence, *values([optional(position, INT64)])]
    return current().emit("SequenceErase", inputs, [sequence.type], failure=failure)[0]


@declare(Trait.COUNTS)
def SequenceLength(sequence: Value) -> Tensor:
    """A weak int64 scalar."""
    items, node = _listed(sequence), sequence.node
    if items is not None:
        return tensor(len(items))
    if node is not None and node.op == "SplitToSequence" and len(node.inputs) == 1:
        return tensor(tensor(node.inputs[0]).size_of(node.attributes["axis"]))
    [length] = current().emit("SequenceLength", [sequence], [TensorType(INT64, ())])
    if length.sizes is None:
        length.sizes = (dims.fresh(),)
        claim_symbols(length)
    return Tensor(length, weak=True)


@declare(Trait.MOVES)
def ConcatFromSequence(sequence: Value, axis: int = 0, new_axis: int = 0, failure: Failure | None = None) -> Tensor:
    """`np.concatenate`, or `np.stack` with `new_axis`. It fails on an empty sequence."""
    if not new_axis and not sequence.type.rank:
        raise Raised(ValueError("zero-dimensional arrays cannot be concatenated"))
    axis = normalize_axis(axis, sequence.type.rank + int(new_axis))
    if items := _listed(sequence):
        return Concat([Unsqueeze(item, [axis]) for item in items] if new_axis else items, axis)
    shape, [count] = _item_dims(sequence), SequenceLength(sequence).value.sizes or [dims.fresh()]
    if new_axis:
        shape.insert(axis, count)
    else:
        shape[axis] = dims.fresh() if sequence.type.shape[axis] is None else shape[axis] * count
    type_, attributes = TensorType(sequence.type.dtype, tuple(shape)), {"axis": axis, "new_axis": int(new_axis)}
    return Tensor(current().emit("ConcatFromSequence", [sequence], [type_], attributes, failure=failure)[0])


@declare(Trait.COPIES)
def SplitToSequence(x: Operand, split: Operand | None = None, axis: int = 0, keepdims: int = 1) -> Value:
    """Parts of the sizes in the 1-D `split`. Without it, one for each index; `keepdims=0` then drops the axis."""
    x, sizes = tensor(x), optional(split, INT64)
    axis = normalize_axis(axis, x.ndim)
    shape: list[Size | None] = list(x.dims)
    shape[axis : axis + 1] = [None] if sizes is not None else [1] if keepdims else []
    type_, attributes = (
        SequenceType(x.dtype, tuple(shape)),
        {"axis": axis, "keepdims": int(keepdims or sizes is not None)},
    )
    return current().emit("SplitToSequence", values([x, sizes]), [type_], attributes)[0]


@declare(Trait.MOVES)
def Optional(x: Operand | None = None, type: TensorType | SequenceType | None = None) -> Value:
    """An optional that holds the tensor or sequence `x`, or an empty one of `type`."""
    if x is None:
        assert type is not None
        return current().emit("Optional", [], [OptionalType(type)], {"type": type})[0]
    value = x if isinstance(x, Value) else tensor(x).value
    assert not isinstance(value.type, OptionalType)
    return current().emit("Optional", [value], [OptionalType(value.type)])[0]


def Placeholder(type: Type) -> Value:
    """A bare value that nothing will read."""
    builder = current()
    unclaimed = [s for size in type.shape for s in dims.symbols(size) if s.origin is None]
    [value] = builder.emit("Placeholder", [], [type])
    for symbol in unclaimed:  # its symbolic sizes are not true, so nobody may read them from it
        symbol.origin = None
    return value
