"""`If` and `Loop` over bare tensors and sequences, for libraries and passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from py2onnx.errors import Raised
from py2onnx.ir import Region, Size, TensorType, Type, Value, dims
from py2onnx.ops.builder import claim_symbols, current
from py2onnx.ops.checks import fail
from py2onnx.ops.core import BOOL, INT64, Operand, Tensor, is_weak, result_type, tensor
from py2onnx.ops.emission import as_size, integer, larger
from py2onnx.ops.sequences import Placeholder, join_types


def _bare(x: Any) -> Value:
    return x if isinstance(x, Value) else tensor(x).value


def _wrap(value: Value, weak: bool = False) -> Any:
    return Tensor(value, weak) if isinstance(value.type, TensorType) else value


def _is_tensor(x: Any) -> bool:
    return not isinstance(x, Value) or isinstance(x.type, TensorType)


def cond(condition: Operand, then_branch: Callable[[], Any], else_branch: Callable[[], Any]) -> Any:
    """Run one of two functions. Each returns one value or a sequence of them, and so does `cond` (as a list).

    Tensors are promoted to a common dtype. A branch that raises `Raised` fails the run when it is taken.
    """
    condition, builder = tensor(condition, BOOL), current()
    if condition.const is not None:
        chosen = then_branch() if condition.const else else_branch()
        if isinstance(chosen, Sequence):
            return [_wrap(_bare(x), is_weak(x)) for x in chosen]
        return [] if chosen is None else _wrap(_bare(chosen), is_weak(chosen))
    regions = [Region(builder.region), Region(builder.region)]
    returned: dict[Region, Any] = {}
    for region, branch in zip(regions, (then_branch, else_branch), strict=True):
        with builder.inside(region):
            try:
                result = branch()
                returned[region] = () if result is None else result
            except Raised as raised:
                if region is regions[1] and not returned:
                    raise
                fail(type(raised.exception), str(raised.exception))
    single = not isinstance(next(iter(returned.values())), Sequence)
    columns = list(zip(*([result] if single else result for result in returned.values()), strict=True))
    types = []
    for column in columns:
        for region, x in zip(returned, column, strict=True):
            with builder.inside(region):
                region.results.append(tensor(x, result_type(*column)).value if _is_tensor(x) else x)
        types.append(join_types([region.results[-1].type for region in returned]))
    for region in regions:
        if region not in returned:
            with builder.inside(region):
                region.results = [Placeholder(type_) for type_ in types]
    outputs = builder.emit("If", [condition.value], types, regions=regions)
    wrapped = [_wrap(value, all(map(is_weak, column))) for value, column in zip(outputs, columns, strict=True)]
    return wrapped[0] if single else wrapped


def loop(
    count: Operand | None,
    condition: Operand | None,
    initial: Sequence[Any],
    body: Callable[..., tuple[Operand | None, Sequence[Any], Sequence[Operand]]],
) -> tuple[list[Any], list[Tensor]]:
    """Repeat `body(trip, *carried) -> (go_on, carried, scanned)`; return the last carried and the stacked values.

    `go_on` may be None, for True. Carried values keep their dtype and rank. `body` runs again if their sizes change.
    """
    builder = current()
    trips = None if count is None else integer(count)
    limit = None if trips is None else as_size(trips)
    first = None if condition is None else tensor(condition, BOOL)
    starts, weak = [_bare(x) for x in initial], [is_weak(x) for x in initial]
    types = [start.type for start in starts]
    widened: set[tuple[int, int]] = set()
    while True:
        checkpoint = builder.checkpoint()
        region = _build_body(body, types, weak, limit)
        changed = {
            (index, axis)
            for index, (before, after) in enumerate(zip(types, region.results[1:], strict=False))
            for axis, (a, b) in enumerate(zip(before.shape, after.type.shape, strict=True))
            if a is not None and (b is None or builder.resolve(a) != builder.resolve(b))
        }
        if changed <= widened:
            break
        widened |= changed
        builder.rewind(checkpoint)
        types = _widen(starts, widened)
    go_on = region.results[0].const
    counted = (first is None or (first.const is not None and bool(first))) and go_on is not None and bool(go_on)
    length = larger(limit, 0) if counted and limit is not None else dims.fresh()
    stacked = [join_types([value.type]) for value in region.results[1 + len(starts) :]]
    final = _widen(starts, widened) + [TensorType(t.dtype, (length, *t.shape)) for t in stacked]  # type: ignore[arg-type]
    inputs = [None if x is None else x.value for x in (trips, first)] + list(starts)
    outputs = builder.emit("Loop", inputs, final, regions=[region])
    return [_wrap(*pair) for pair in zip(outputs, weak, strict=False)], [Tensor(v) for v in outputs[len(starts) :]]


def _widen(starts: Sequence[Value], widened: set[tuple[int, int]]) -> list[Type]:
    types: list[Type] = []
    for index, start in enumerate(starts):
        unknown = dims.fresh if isinstance(start.type, TensorType) else lambda: None
        shape = tuple(unknown() if (index, axis) in widened else size for axis, size in enumerate(start.type.shape))
        types.append(type(start.type)(start.type.dtype, shape))  # type: ignore[arg-type, call-arg]
    return types


def _build_body(body: Callable[..., Any], types: Sequence[Type], weak: Sequence[bool], limit: Size | None) -> Region:
    builder = current()
    region, number = Region(builder.region), dims.fresh("trip")
    region.add_parameter(Value(TensorType(INT64, ()), "trip", sizes=(number,)))
    for type_ in types:
        region.add_parameter(Value(type_))
    for parameter in region.parameters:
        claim_symbols(parameter)
    with builder.inside(region):
        if limit is not None:
            builder.assume(limit - 1 - number)
        go_on, carried, scanned = body(*map(_wrap, region.parameters, [True, *weak]))
        region.results.append(tensor(True if go_on is None else go_on, BOOL).value)
        for x, type_ in zip(carried, types, strict=True):
            region.results.append(tensor(x, type_.dtype).value if _is_tensor(x) else x)
        region.results += map(_bare, scanned)
    return region
