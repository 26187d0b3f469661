"""What calling a link means. Its `forward` is compiled from source, Chainer's own links' too."""

from __future__ import annotations

import collections
from typing import Any

import chainer
from chainer import Link

from py2onnx.libraries.convention import implements, refuses
from py2onnx.parser import attributes
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.registry import DECLINE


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


_NEW_PARAMETERS = refuses(
    chainer.Parameter,
    chainer.Parameter.initialize,
    because="it would make new parameters on every call",
    hint="create links and parameters in `__init__`",
)
