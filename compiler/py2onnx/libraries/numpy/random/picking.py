"""Draws among given items: `choice`, and reordering."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.kernels import draws
from py2onnx.libraries import randomness
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.numpy.library import library
from py2onnx.libraries.numpy.random.generators import broadcast, drawing, methods, replay, require, result
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

# Even a seeded generator can pick among run-time items: it has to know only how many there are.


@library.define(plain=True)
def _order(vm: Interpreter, generator: PyValue, length: Index) -> PyValue:
    if randomness.state(vm, generator):
        return replay(vm, generator, lambda real, n: real.permutation(n), length)
    return vm.new_array(draws.permutation([op.known(op.maximum(length, 0))]))


@library.inline(*methods("permutation"), plain=True)
def _permutation(self: Any, x: Any, axis: int = 0) -> Any:
    if isinstance(x, (int, np.integer)):
        return _order(self, x)
    items = np.asarray(x)
    return np.take(items, _order(self, items.shape[axis]), axis)


@library.inline(*methods("shuffle"), plain=True)
def _shuffle(self: Any, x: Any, axis: int = 0) -> None:
    if isinstance(x, np.ndarray):
        x[...] = np.take(x, _order(self, x.shape[axis]), axis)
    else:
        _require_list(x)
        x[:] = [x[place] for place in _order(self, len(x)).tolist()]


@library.define(plain=True)
def _require_list(vm: Interpreter, x: PyValue) -> None:
    if not issubclass(kind := vm.type_of(x), (list, tuple, range, str)):  # all but the first raise, as in Python
        raise Refusal(f"`shuffle` is supported for arrays and lists, but not for a `{kind.__name__}`")


@drawing.define(*methods("permuted"))
def _permuted(self: object, x: Tensor, *, axis: int | None = None) -> Tensor:
    if axis is None:
        return op.Reshape(op.Gather(op.Reshape(x, [-1]), draws.permutation([x.size])), x.shape)
    return op.GatherElements(x, draws.permutation(x.shape, axis), axis)


@library.inline(*methods("choice"), plain=True)
def _choice(
    self: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, shuffle: bool = True
) -> Any:
    if isinstance(a, (list, tuple)) and size is None and len(a) > 0 and _are_objects(a):
        return a[_positions(self, len(a), size, replace, p, shuffle)]
    items = np.asarray(a)
    if items.ndim == 0:
        return _positions(self, items.item(), size, replace, p, shuffle)
    if items.ndim > 1 and isinstance(self, np.random.RandomState):
        raise ValueError("a must be 1-dimensional")
    return np.take(items, _positions(self, items.shape[axis], size, replace, p, shuffle), axis)


@library.define(plain=True)
def _are_objects(vm: Interpreter, items: PyValue) -> bool:
    """Whether NumPy would keep `items` as they are: all strings, or all functions."""
    known = vm.items(items)
    if not isinstance(known, tuple):
        return False
    return all(isinstance(item, str) for item in known) or all(map(callable, known))


@library.define(plain=True)
def _positions(
    vm: Interpreter,
    generator: PyValue,
    length: Index,
    size: Sizes | None,
    replace: bool,
    p: Tensor | None,
    shuffle: bool,
) -> PyValue:
    if randomness.state(vm, generator):
        options = {} if shuffle else {"shuffle": False}
        given = (length, size, replace, None if p is None else vm.new_array(p))
        return replay(vm, generator, lambda real, *known: real.choice(*known, **options), *given)
    if not (shuffle or replace):
        raise Refusal("`choice` with `shuffle=False` is not supported: it gives an order that depends on its method")
    shape = broadcast(size)[0]
    count = math.prod(shape)
    require((op.tensor(length) > 0) | op.equal(count, 0), "'a' cannot be empty unless no samples are taken")
    if not replace:
        require(op.tensor(count) <= length, "Cannot take a larger sample than population when 'replace=False'")
    if p is None:
        drawn = draws.positions([count], length) if replace else draws.distinct_positions(length, count)
        return result(vm, op.Reshape(drawn, shape), size)
    _require_probabilities(p, length)
    if not replace:
        require(op.ReduceSum(op.Cast(p > 0, np.int64), keepdims=0) >= count, "Fewer non-zero entries in p than size")
    return result(vm, op.Reshape((draws.categorical if replace else draws.distinct_categorical)(p, count), shape), size)


def _require_probabilities(p: Tensor, length: Index) -> None:
    require(p.ndim == 1, "'p' must be 1-dimensional")
    require(op.equal(p.size, length), "'a' and 'p' must have same size")
    require(p >= 0, "probabilities are not non-negative, or contain NaN")
    tolerance = math.sqrt(np.finfo(p.dtype if p.dtype.kind == "f" else np.float64).eps)
    total = op.ReduceSum(op.Cast(p, np.float64), keepdims=0)
    require(abs(total - 1.0) <= tolerance, "probabilities do not sum to 1")
