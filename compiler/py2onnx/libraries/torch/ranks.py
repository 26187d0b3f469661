"""Joining a list of run-time length whose items' rank depends on the run, as it does after `squeeze()`.

torch joins only tensors of one rank, so the operation is compiled once for each, and fails on an item of another.
"""

from __future__ import annotations

import functools
from typing import Annotated, Any, TypeAlias

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Value
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Converted
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import require
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Choice, Interpreter, PyValue, Rows, item_types, lists

_MISFIT = "Tensors must have same number of dimensions"


class _Ranks(dict[Rows, Choice]):
    """The operation starts again for each option, and must then find the same guards."""


def _highest_rank(tensors: Any) -> Any:
    highest = 0
    for tensor in tensors:
        highest = max(highest, tensor.dim())
    return highest


def _rank_of(vm: Interpreter, items: Rows, ranks: list[int]) -> int:
    known = vm.scratch(_Ranks)
    if items not in known or not all(vm.builder.region.sees(guard.value) for guard, _ in known[items].options):
        highest = op.maximum(vm.call(_highest_rank, vm.new_list(items)), ranks[0])
        known[items] = Choice(tuple((op.tensor(op.equal(highest, rank)), rank) for rank in ranks), vm.stack())
    return int(vm.settle(known[items]))


def _of_one_rank(vm: Interpreter, value: PyValue, skips_empty: bool) -> list[Tensor] | Value:
    """With `skips_empty`, a vector of no elements goes with any rank."""
    items = conversions.sequence_items(vm, vm.settle(vm.lift(value)))
    forms = item_types.variants(items.form) if isinstance(items, Rows) else ()
    ranks = sorted({form.rank for form in forms if isinstance(form, item_types.Data)})
    if not isinstance(items, Rows) or len(ranks) < 2 or not all(isinstance(form, item_types.Data) for form in forms):
        return conversions.to_tensors(vm, value, dtypes.common)
    rank, kept = _rank_of(vm, items, ranks), vm.new_list()

    def keep(item: PyValue) -> None:
        data = vm.data(item)
        if data.ndim == rank:
            lists.append(vm, kept, item)
        elif skips_empty and data.ndim == 1:
            require(op.equal(data.size, 0), _MISFIT)
        else:
            raise Raised(RuntimeError(_MISFIT))

    vm.each(items, lambda item: vm.split(item, keep))
    return conversions.to_tensors(vm, kept, dtypes.common)


Stacked: TypeAlias = Annotated[list[Tensor] | Value, Converted(functools.partial(_of_one_rank, skips_empty=False))]
Concatenated: TypeAlias = Annotated[list[Tensor] | Value, Converted(functools.partial(_of_one_rank, skips_empty=True))]
