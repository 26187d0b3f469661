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
from py2onnx.libraries.chainer import definitions, expect
from py2onnx.libraries.chainer.functions.indexing import OUT_OF_BOUNDS
from py2onnx.libraries.convention import implements, inlines, refuses
from py2onnx.ops import Tensor
from py2onnx.parser import attributes
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.registry import DECLINE, hook
from py2onnx.parser.values import Array


@implements(chainer._get_link_hooks)
def link_hooks(vm: Interpreter) -> Any:
    return vm.state("chainer.link_hooks", collections.OrderedDict(chainer._get_link_hooks())).initial


@implements(Link.__call__)
def call_link(vm: Interpreter, link: Any, /, *args: object, **kwargs: object) -> Any:
    """The usual case. With hooks, or a mixin's `__call__`, Chainer's own source decides."""
    own_hooks = vm.getattr(link, "_local_link_hooks")
    has_hooks = vm.entries(link_hooks(vm)) or (own_hooks is not None and vm.entries(own_hooks))
    has_mixin = attributes.lookup(vm, vm.type_of(link), "__call__", after=Link) is not None
    if has_hooks or has_mixin or vm.getattr(link, "_Link__init_done") is not True:
        return DECLINE
    return vm.apply(vm.getattr(link, "forward"), args, kwargs)


@implements(Link.__setattr__, chainer.Chain.__setattr__, chainer.ChainList.__setattr__)
def set_attribute(vm: Interpreter, link: Any, name: str, value: object) -> Any:
    """Outside `init_scope` the value's type does not matter, so the paths need not split on it."""
    if vm.getattr(link, "within_init_scope") is not False:
        return DECLINE
    attributes.assign_plainly(vm, link, name, value)
    return None


@implements(Link.cleargrads, Link.zerograds)
def clear_gradients(link: object) -> None:
    """A graph keeps no gradients between calls."""


_STATIC_GRAPH = chainer.static_graph(print).__code__


@hook("call")
def call_static_graph(vm: Interpreter, function: Any, args: Any, kwargs: Any) -> Any:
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


@inlines(L.Parameter.forward)
def parameter_link(link: Any, volatile: Any = "off") -> Any:
    return F.identity(link.W)


@implements(L.LSTM.forward)
def lstm_link(vm: Interpreter, link: Any, x: Any) -> Any:
    """Where the batch certainly keeps its size, the link's branches for a shrinking one are left out."""
    h = vm.settle(vm.getattr(link, "h"))
    if isinstance(h, Array) and isinstance(x, Array) and vm.data(h).dims[:1] == vm.data(x).dims[:1]:
        if vm.settle(vm.getattr(link, "c")) is not None:
            return vm.call(_lstm_step, link, x)
    return DECLINE


def _lstm_step(link: Any, x: Any) -> Any:
    link.c, link.h = F.lstm(link.c, link.upward(x) + link.lateral(link.h))
    return link.h


@definitions.implements(L.BinaryHierarchicalSoftmax.forward)
def hierarchical_softmax(vm: Interpreter, link: Any, x: Tensor, t: Tensor) -> Tensor:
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


@inlines(*{n_step_rnn.permutate_list, crf1d.permutate_list})
def permutate_list(lst: Any, indices: Any, inv: bool) -> Any:
    """Chainer fills a list of Nones, whose items would have no one type."""
    return [lst[index] for index in (np.argsort(indices) if inv else indices)]


_THEANO = refuses(L.TheanoFunction.forward, because="it runs a function that Theano has compiled")
_SAMPLING = refuses(
    L.NegativeSampling.forward,
    because="its sampler draws from NumPy's global random state, which a graph cannot share",
    hint="call `F.negative_sampling` with a `sampler` that returns samples drawn outside",
)
_NEW_PARAMETERS = refuses(
    chainer.Parameter,
    chainer.Parameter.initialize,
    because="it would make new parameters on every call",
    hint="create links and parameters in `__init__`",
)
