"""`torch.vmap`, as a loop over the batch."""

from __future__ import annotations

from typing import Any

import torch
from torch._functorch.vmap import vmap_impl

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.libraries.torch.library import library
from py2onnx.parser.interface import Cell, Interpreter, PyValue, arrays


def _leaves(tree: Any, dims: Any) -> Any:
    """The tensors that are mapped over, each with its axis."""
    if isinstance(tree, dict):
        return [leaf for key in tree for leaf in _leaves(tree[key], dims[key] if isinstance(dims, dict) else dims)]
    if isinstance(tree, (tuple, list)):
        return [leaf for part, dim in zip(tree, _each(dims, tree), strict=True) for leaf in _leaves(part, dim)]
    return [] if dims is None else [(tree, dims)]


def _each(dims: Any, parts: Any) -> Any:
    return dims if isinstance(dims, (tuple, list)) else [dims] * len(parts)


def _like(tree: Any, parts: Any) -> Any:
    return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)


def _sample(tree: Any, dims: Any, index: Any) -> Any:
    if dims is None:
        return tree
    if isinstance(tree, dict):
        return {key: _sample(tree[key], dims[key] if isinstance(dims, dict) else dims, index) for key in tree}
    if isinstance(tree, (tuple, list)):
        return _like(tree, [_sample(part, dim, index) for part, dim in zip(tree, _each(dims, tree))])
    return tree.select(dims, index)


def _stacked(results: Any, dims: Any) -> Any:
    first = results[0]
    if dims is None:
        return first
    if isinstance(first, dict):
        each = dims if isinstance(dims, dict) else dict.fromkeys(first, dims)
        return {key: _stacked([result[key] for result in results], each[key]) for key in first}
    if isinstance(first, (tuple, list)):
        placed = enumerate(_each(dims[0] if isinstance(dims, tuple) and len(dims) == 1 else dims, first))
        return _like(first, [_stacked([result[at] for result in results], dim) for at, dim in placed])
    return _may_view(torch.stack(results).movedim(0, dims[0] if isinstance(dims, tuple) else dims), first)


@library.define(plain=True)
def _may_view(vm: Interpreter, result: PyValue, source: PyValue) -> PyValue:
    """Where the function returns a view, so does `vmap`."""
    return arrays.maybe_view(vm, source, vm.data(result), torch.Tensor)


def _is_the_programs(cell: Cell) -> bool:
    """The others are the compiler's notes, and states that it declares."""
    return cell.holds != "note" and bool(cell.birth or cell.holds != "value" or cell.owner is not None)


@library.define(plain=True)
def _call_for_one(vm: Interpreter, function: PyValue, may_draw: bool, /, *args: object, **kwargs: object) -> PyValue:
    """torch calls the function once for the whole batch, so a loop must not repeat its effects."""
    since, mark, start = vm.heap.tick(), vm.heap.mark(), vm.builder.checkpoint()
    result = vm.apply(function, args, kwargs)
    changes = vm.heap.rollback(mark)
    older = [cell for cell in changes if cell.birth < since and _is_the_programs(cell)]
    writes = any(changes[cell] is not vm.heap.peek(cell) for cell in older)
    vm.heap.apply(changes)
    if writes:
        raise Refusal("a function under `vmap` changes something that it did not make", "return new values instead")
    if not may_draw and any(map(op.is_random, start.region.nodes[start.node_count :])):
        raise Refusal("a function under `vmap` draws random numbers", "pass `randomness='different'`")
    return result


@library.inline(vmap_impl, plain=True)
def _vmap(
    func: Any, in_dims: Any, out_dims: Any, randomness: str, chunk_size: Any, /, *args: Any, **kwargs: Any
) -> Any:
    leaves = _leaves(args, in_dims)
    count, *others = [tensor.size(dim) for tensor, dim in leaves]
    if any(other != count for other in others):
        raise ValueError("vmap: Expected all tensors to have the same size in the mapped dimension")
    may_draw = randomness == "different"
    results = [_call_for_one(func, may_draw, *_sample(args, in_dims, index), **kwargs) for index in range(count)]
    return _stacked(results, out_dims)
