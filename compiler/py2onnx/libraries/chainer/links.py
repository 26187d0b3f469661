"""What calling a link means. A `forward` is compiled from source, but for the few of Chainer's own that are here."""

from __future__ import annotations

import collections
import inspect
import types
from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from chainer import Link
from chainer.links.loss import crf1d
from chainer.links.rnn import n_step_rnn

from py2onnx import ops as op
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.functions.indexing import OUT_OF_BOUNDS
from py2onnx.libraries.chainer.library import library
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DECLINE, Array, Interpreter, PyValue


class _GlobalHooks:
    """A copy of Chainer's table, whose identity stands for it in the heap."""

    def __init__(self) -> None:
        self.table = collections.OrderedDict(chainer._get_link_hooks())


@library.define(chainer._get_link_hooks, plain=True)
def link_hooks(vm: Interpreter) -> PyValue:
    return vm.scratch(_GlobalHooks).table


@library.define(Link.__call__, plain=True)
def call_link(vm: Interpreter, link: PyValue, /, *args: object, **kwargs: object) -> PyValue:
    """The usual case. With hooks, or a mixin's `__call__`, Chainer's own source decides."""
    own_hooks = vm.getattr(link, "_local_link_hooks")
    has_hooks = vm.entries(link_hooks(vm)) or (own_hooks is not None and vm.entries(own_hooks))
    has_mixin = parser.lookup(vm, vm.type_of(link), "__call__", after=Link) is not None
    if has_hooks or has_mixin or vm.getattr(link, "_Link__init_done") is not True:
        return DECLINE
    return vm.apply(vm.getattr(link, "forward"), args, kwargs)


@library.define(Link.__setattr__, chainer.Chain.__setattr__, chainer.ChainList.__setattr__, plain=True)
def set_attribute(vm: Interpreter, link: PyValue, name: str, value: object) -> PyValue:
    """Outside `init_scope` the value's type does not matter, so the paths need not split on it."""
    if vm.getattr(link, "within_init_scope") is not False:
        return DECLINE
    parser.assign_plainly(vm, link, name, value)
    return None


@library.define(Link.cleargrads, Link.zerograds, plain=True)
def clear_gradients(link: object) -> None:
    """A graph keeps no gradients between calls."""


_STATIC_GRAPH = chainer.static_graph(print).__code__


@library.hook("call")
def call_static_graph(vm: Interpreter, function: PyValue, args: PyValue, kwargs: PyValue) -> PyValue:
    """`@chainer.static_graph` only replays a call faster, with Variables for its arguments."""
    if isinstance(function, types.FunctionType) and function.__code__ is _STATIC_GRAPH:
        link, *inputs = args
        arguments = (link, *vm.call(_as_variables, tuple(inputs)))
        return vm.apply(inspect.getclosurevars(function).nonlocals["func"], arguments, kwargs)
    return DECLINE


def _as_variables(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(_as_variables(item) for item in value)
    return chainer.as_variable(value)


@library.inline(L.Parameter.forward, plain=True)
def parameter_link(link: Any, volatile: Any = "off") -> Any:
    return F.identity(link.W)


@library.define(L.LSTM.forward, plain=True)
def lstm_link(vm: Interpreter, link: PyValue, x: PyValue) -> PyValue:
    """Where the batch certainly keeps its size, the link's branches for a shrinking one are left out."""
    h = vm.settle(vm.getattr(link, "h"))
    if isinstance(h, Array) and isinstance(x, Array) and vm.data(h).dims[:1] == vm.data(x).dims[:1]:
        if vm.settle(vm.getattr(link, "c")) is not None:
            return vm.call(_lstm_step, link, x)
    return DECLINE


def _lstm_step(link: Any, x: Any) -> Any:
    link.c, link.h = F.lstm(link.c, link.upward(x) + link.lateral(link.h))
    return link.h


@library.define(L.BinaryHierarchicalSoftmax.forward)
def hierarchical_softmax(vm: Interpreter, link: PyValue, x: Tensor, t: Tensor) -> Tensor:
    """All words at once, with their paths through the tree padded to the longest."""
    tree, W = vm.getattr(link, "_func"), conversions.to_tensor(vm, vm.getattr(link, "W"))
    expect.floats(x, W)
    expect.integers(t)
    expect.shape(x, (t.size, W.size_of(1)))
    begins = tree.begins.astype(np.int64)
    places = op.Gather(begins[:-1], t, 0, OUT_OF_BOUNDS)[:, None] + np.arange(np.diff(begins).max())
    on_path = (places < op.Gather(begins[1:], t)[:, None]) & (t >= 0)[:, None]
    places = op.Where(on_path, places, 0)
    scores = op.Squeeze(op.Gather(W, op.Gather(tree.paths, places)) @ x[:, :, None], [2])
    return op.ReduceSum(op.Where(on_path, op.Softplus(scores * op.Gather(-tree.codes, places)), 0), None, 0)


@library.inline(*{n_step_rnn.permutate_list, crf1d.permutate_list}, plain=True)
def permutate_list(lst: Any, indices: Any, inv: bool) -> Any:
    """Chainer fills a list of Nones, whose items would have no one type."""
    return [lst[index] for index in (np.argsort(indices) if inv else indices)]


library.refuse(L.TheanoFunction.forward, because="it runs a function that Theano has compiled")
library.refuse(
    L.NegativeSampling.forward,
    because="its sampler draws from NumPy's global random state, which a graph cannot share",
    hint="call `F.negative_sampling` with a `sampler` that returns samples drawn outside",
)
library.refuse(
    chainer.Parameter,
    chainer.Parameter.initialize,
    because="it would make new parameters on every call",
    hint="create links and parameters in `__init__`",
)
