"""`torch.autograd.Function`, whose gradient comes from its own `backward`, and `torch.utils.checkpoint`."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from torch.autograd import Function
from torch.autograd.function import FunctionCtx
from torch.utils import checkpoint as checkpoints

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries import custom_gradients
from py2onnx.libraries.torch import autograd, memory
from py2onnx.libraries.torch.library import library
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, PyValue


class Context(FunctionCtx):  # type: ignore[misc]
    """`ctx`. It is compiled like the user's own classes."""

    to_save: Any = ()
    non_differentiable: Any = ()
    dirty_tensors: Any = ()
    materialize_grads = True

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad

    @property
    def saved_tensors(self) -> Any:
        return self.to_save

    saved_variables = saved_tensors


@contextlib.contextmanager
def _not_recording(vm: Interpreter) -> Iterator[None]:
    before = vm.read(memory.recording(vm))
    vm.write(memory.recording(vm), False)
    try:
        yield
    finally:
        vm.write(memory.recording(vm), before)


def _is_tensor(value: PyValue) -> bool:
    return isinstance(value, Array) and value.wrapper is not None


def _has_floats(vm: Interpreter, value: PyValue) -> bool:
    return _is_tensor(value) and vm.data(value).dtype.kind in "fc"


@library.define(vars(Function)["apply"].__func__, plain=True)
def apply(vm: Interpreter, kind: PyValue, /, *args: PyValue, **kwargs: PyValue) -> PyValue:
    has_setup = kind.setup_context is not Function.setup_context
    if has_setup:
        args, kwargs = _with_defaults(kind, args, kwargs), {}
    if kwargs:
        raise Raised(TypeError("apply() takes no keyword arguments"))
    args = tuple(vm.settle(vm.lift(arg)) for arg in args)
    is_recording = autograd.is_recording(vm)
    needed = tuple(is_recording and _has_floats(vm, x) and autograd.history_of(vm, x) is not False for x in args)
    sources = {index: vm.data(x) for index, x in enumerate(args) if needed[index]}
    context, since = vm.call(Context, needed), vm.heap.tick()
    with _not_recording(vm):
        result = vm.settle(vm.call(vm.getattr(kind, "forward"), *(() if has_setup else (context,)), *args))
        if has_setup:
            vm.call(vm.getattr(kind, "setup_context"), context, args, result)
    if not vm.gradient:
        return result
    is_single = not issubclass(vm.type_of(result), tuple)
    given = [result] if is_single else vm.known_items(result, "the results of `forward`")
    outputs = _Applied(vm, kind, context, len(args), sources, [vm.settle(y) for y in given]).outputs(since)
    return outputs[0] if is_single else tuple(outputs)


def _with_defaults(kind: Any, args: Sequence[PyValue], kwargs: dict[str, PyValue]) -> tuple[PyValue, ...]:
    try:
        bound = inspect.signature(kind.forward).bind(*args, **kwargs)
    except TypeError as error:
        raise Raised(error) from None
    bound.apply_defaults()
    if bound.kwargs:
        raise Refusal(f"`{kind.__name__}.forward` has keyword-only parameters, which is not supported")
    return bound.args


class _Applied:
    """One call of a `Function`, in a gradient graph."""

    def __init__(
        self, vm: Interpreter, kind: Any, context: PyValue, arity: int, sources: dict[int, Tensor], given: list[PyValue]
    ) -> None:
        self.vm, self.kind, self.context, self.arity, self.sources, self.given = (
            vm,
            kind,
            context,
            arity,
            sources,
            given,
        )
        self.floats = [
            k for k, y in enumerate(given) if _has_floats(vm, y) and not self._marked(y, "non_differentiable")
        ]
        self.kept = parser.here(vm)

    def _marked(self, tensor: PyValue, how: str) -> bool:
        marked = self.vm.known_items(self.vm.getattr(self.context, how), f"`ctx.{how}`")
        return any(self.vm.settle(x) is tensor for x in marked)

    def outputs(self, since: int) -> list[PyValue]:
        vm = self.vm
        data = {k: op.StopGradient(vm.data(y)) for k, y in enumerate(self.given) if _has_floats(vm, y)}
        if self.sources and self.floats:
            if any(x.dtype.kind == "c" for x in (*data.values(), *self.sources.values())):
                raise Refusal(f"the gradient of `{self.kind.__name__}` on complex tensors is not supported")
            results = [data[k] for k in self.floats]
            applied = custom_gradients.Application(self.kind.__name__, results, list(self.sources.values()), self.kept)
            data.update(zip(self.floats, custom_gradients.attach(vm, applied, self._backward)))
        return [self._output(y, data[k], since) if k in data else y for k, y in enumerate(self.given)]

    def _output(self, given: Array, data: Tensor, since: int) -> Array:
        if self._marked(given, "dirty_tensors"):
            if not self.sources:
                return given
            if self.kept in given.storage.aliases:
                raise Refusal("`backward` reads a tensor that `forward` changes in place", "return a new tensor")
            return memory.store(self.vm, given, data)
        if given.storage.birth > since:
            return memory.new_tensor(self.vm, data)
        shared: Array = memory.view_or_copy(self.vm, given, data)
        return shared

    def _backward(self, seeds: Sequence[Tensor], flags: Sequence[Tensor]) -> list[PyValue]:
        vm, kind = self.vm, self.kind
        vm.write(memory.recording(vm), False)
        incoming = dict(zip(self.floats, zip(seeds, flags)))
        given = [self._incoming(y, *incoming.get(k, (None, False))) for k, y in enumerate(self.given)]
        backward = vm.getattr(kind, "backward" if kind.vjp is Function.vjp else "vjp")
        with self.kept.keeping_what_is_read(vm):
            returned = vm.call(backward, self.context, *given)
        is_single = not vm.constant(vm.call(isinstance, returned, tuple), "the form of what `backward` returns")
        found = [returned] if is_single else list(vm.known_items(returned, "the gradients that `backward` returns"))
        if len(found) < self.arity or any(extra is not None for extra in found[self.arity :]):
            counts = f"expected {self.arity}, got {len(found)}"
            raise Raised(RuntimeError(f"`backward` returned an incorrect number of gradients ({counts})"))
        return [self._summed_to(found[index], x) for index, x in self.sources.items()]

    def _incoming(self, output: PyValue, seed: Tensor | None, is_used: Tensor | bool) -> PyValue:
        vm = self.vm
        if not _is_tensor(output):
            return None
        gradient = memory.new_tensor(vm, op.zeros_like(vm.data(output)) if seed is None else seed)
        if vm.constant(vm.getattr(self.context, "materialize_grads"), "`ctx.set_materialize_grads`"):
            return gradient
        return None if seed is None else vm.branch(is_used, lambda: gradient, lambda: None)

    def _summed_to(self, gradient: PyValue, x: Tensor) -> PyValue:
        """autograd undoes broadcasting for `backward`."""

        def fit(option: PyValue) -> PyValue:
            if option is None:
                return None
            data = self.vm.data(option)
            if data.ndim >= x.ndim:
                data = op.ReduceSum(data, range(data.ndim - x.ndim), keepdims=0)
                data = op.ReduceSum(data, [axis for axis, size in enumerate(x.dims) if size == 1])
            return self.vm.new_array(data)

        return self.vm.split(gradient, fit)


@library.define(checkpoints.checkpoint, plain=True)
def checkpoint(
    vm: Interpreter,
    function: PyValue,
    *args: PyValue,
    use_reentrant: bool | None = None,
    context_fn: object = None,
    determinism_check: object = None,
    debug: object = None,
    early_stop: object = None,
    preserve_rng_state: bool = True,
    **kwargs: PyValue,
) -> PyValue:
    """It only saves memory, but for two things: its older form needs an input with a gradient, and it runs twice."""
    is_reentrant = use_reentrant is None or bool(use_reentrant)
    if kwargs and is_reentrant:
        raise Raised(ValueError(f"Unexpected keyword arguments: {','.join(kwargs)}"))
    if context_fn not in (None, checkpoints.noop_context_fn):
        raise Refusal("`checkpoint` with a `context_fn` is not supported")
    if not autograd.is_recording(vm):
        return vm.apply(function, args, kwargs)
    if is_reentrant and not _any_has_history(vm, args):
        with _not_recording(vm):
            return vm.apply(function, args, kwargs)
    buffers = [vm.lift(array) for array in vm.persistents.values()]
    before, start = [vm.data(buffer).value for buffer in buffers], len(vm.builder.region.nodes)
    result = vm.apply(function, args, kwargs)
    if not preserve_rng_state and any(map(op.is_random, vm.builder.region.nodes[start:])):
        raise Refusal("with `preserve_rng_state=False` the backward pass would draw anew", "leave it at True")
    if any(vm.data(buffer).value is not old for buffer, old in zip(buffers, before)):
        with _not_recording(vm):  # the backward pass moves running statistics a second time
            vm.apply(function, args, kwargs)
    return result


def _any_has_history(vm: Interpreter, args: Sequence[PyValue]) -> bool:
    found = [autograd.history_of(vm, x) for x in map(vm.settle, map(vm.lift, args)) if _has_floats(vm, x)]
    if None in found and True not in found:
        cause = "whether this `checkpoint` has a gradient depends on `requires_grad` of its inputs, which is not known"
        raise Refusal(cause, "pass `use_reentrant=False`")
    return True in found
