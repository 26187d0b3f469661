"""What all of NumPy's functions have in common."""

from __future__ import annotations

import functools
import inspect
import operator
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from py2onnx import frameworks
from py2onnx import ops as op
from py2onnx.errors import Refusal, quietly
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Definition
from py2onnx.libraries.library import Args, Keywords, Library, Run
from py2onnx.libraries.numpy import memory, misuse
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import (
    Array,
    Interpreter,
    Order,
    PyValue,
    Rows,
    is_number,
    item_types,
    make_tuple,
    orders,
)

_NO_VALUE = vars(np)["_NoValue"]  # what NumPy's own source passes on for an argument that was not given
# These take any object that has `__array__`. Many others would call its own method of their name.
_CONVERTING = (
    *(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.copy, np.zeros_like, np.ones_like, np.full_like),
    *(np.concatenate, np.stack, np.where, np.dot, np.array_equal, np.unique, np.linalg.norm),
)


class NumpyLibrary(Library):
    """A framework's holder of an array is refused, since NumPy would see an opaque object. A definition's parameter
    `out: None = None` is handled here: the result is stored into it.
    """

    defined_on_known = "fall back"
    inlined_on_known = "call"
    guards_complex = True

    def wrap(self, vm: Interpreter, data: Tensor) -> PyValue:
        return as_result(vm, data)

    def around(self, target: Any, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
        kwargs = {name: value for name, value in kwargs.items() if not _says_nothing(name, value)}
        if frameworks.active() and (wrapper := _wrapper_among(vm, (*args, *kwargs.values()))):
            if hasattr(wrapper, "__array__") and not vm.gradient and "out" not in kwargs:
                if isinstance(target, np.ufunc) and target.nout == 1 and len(args) == target.nin:
                    require_bare(vm, "a ufunc", *kwargs.values(), *(x for x in args if not isinstance(x, Array)))
                    return self._through_arrays(target, run, vm, args, kwargs)
                if target in _CONVERTING:
                    return run(
                        vm, [_as_array(vm, arg) for arg in args], {k: _as_array(vm, v) for k, v in kwargs.items()}
                    )
            require_bare(vm, f"`{parser.name_of(target)}`", *args, *kwargs.values())
        start = vm.heap.tick()
        try:
            result = run(vm, args, kwargs)
        except misuse.TRIPPING:
            misuse.refuse_if_rejected(vm, target, args, kwargs)
            raise
        if not orders.is_mixed(vm, start) and any(memory.new_arrays(vm, result, start)):
            memory.following(vm, result, *args, *kwargs.values())
        return result

    def _through_arrays(self, target: Any, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
        """A ufunc hands its result back to a tensor among its operands."""
        result = self.around(target, run, vm, [_as_array(vm, arg) for arg in args], kwargs)
        return vm.call_method(next(arg for arg in args if _wrapper_of(vm, arg)), "__array_wrap__", result)

    def run_inlined(
        self, function: Callable[..., Any], target: Any, vm: Interpreter, args: Args, kwargs: Keywords
    ) -> PyValue:
        start = vm.heap.tick()
        result = super().run_inlined(function, target, vm, args, kwargs)
        if orders.is_mixed(vm, start) or (orders.is_mixed(vm) and not memory.keep_rows(vm, tuple(args))):
            return _in_no_certain_order(vm, result, start)
        return result

    def extend(self, definition: Definition, run: Run) -> Run:
        if "out" not in inspect.signature(definition.function).parameters:
            return run
        return functools.partial(_run_and_store, definition, run)

    def can_call_now(self, vm: Interpreter, target: Any, args: Args, kwargs: Keywords) -> bool:
        data = [arg for arg in (*args, *kwargs.values()) if not isinstance(arg, np.ufunc)]
        return vm.is_known(*data) and not _has_out(target, args, kwargs)

    def call_now(self, vm: Interpreter, target: Any, args: Args, kwargs: Keywords) -> PyValue:
        """The receiver of an array's method may be a scalar."""
        is_method = isinstance(target, (types.MethodDescriptorType, types.WrapperDescriptorType))

        def call(*real: Any, **options: Any) -> Any:
            with quietly():
                if is_method:
                    return operator.methodcaller(target.__name__, *real[1:], **options)(real[0])
                return target(*real, **options)

        call.__name__ = parser.name_of(target)
        return vm.call_now(call, args, kwargs)


library = NumpyLibrary()


def _run_and_store(definition: Definition, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
    parameters = definition.signature.parameters
    if parameters["out"].annotation is not None:  # the definition stores its result itself
        return run(vm, args, kwargs)
    args, kwargs, place = list(args), dict(kwargs), list(parameters).index("out")
    out = kwargs.pop("out", None)
    if parameters["out"].kind is not inspect.Parameter.KEYWORD_ONLY and len(args) > place:
        out, args[place] = args[place], None
    out, result = vm.settle(out), run(vm, args, kwargs)
    if out is None:
        return result
    out = memory.destination(vm, out[0] if isinstance(out, tuple) else out)
    memory.store(vm, out, conversions.to_tensor(vm, result))
    return out


def as_result(vm: Interpreter, data: Tensor) -> PyValue:
    """A new array, or a NumPy scalar if it has rank 0."""
    if data.ndim:
        return vm.new_array(data)
    return Tensor(data.value) if data.const is None else data.const[()]


def in_any_order(vm: Interpreter, data: Tensor) -> PyValue:
    """Likewise, for a result that NumPy may lay out in another order than C's."""
    if data.ndim > 1:
        memory.note_other_order(vm)
    return as_result(vm, data)


def with_gaps(vm: Interpreter, data: Tensor) -> PyValue:
    """Likewise, for a result that NumPy may give as one column of a larger array."""
    result = as_result(vm, data)
    if data.ndim:
        orders.declare(vm, result.storage, Order(tuple(range(data.ndim)), dense=False), data.ndim)
    return result


def as_array(vm: Interpreter, data: Tensor) -> Array:
    """A new array, even of rank 0."""
    return vm.new_array(Tensor(data.value))


def _in_no_certain_order(vm: Interpreter, result: Any, since: int) -> PyValue:
    """NumPy gets to the same values by other steps than a composed definition, so the order of these says nothing."""
    if isinstance(result, tuple):
        return make_tuple(type(result), [_in_no_certain_order(vm, item, since) for item in result])
    if not isinstance(result, Array) or result.storage.birth < since or vm.data(result).ndim < 2:
        return result
    return memory.view(vm, result, op.Identity, lambda _, new: new)


def _has_out(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        return inspect.signature(function).bind(*args, **kwargs).arguments.get("out") is not None
    except (TypeError, ValueError):
        return "out" in kwargs


def _says_nothing(name: str, value: Any) -> bool:
    """Whether a keyword only repeats what a graph does anyway."""
    is_default = value is None or (isinstance(value, str) and value == "cpu")
    return value is _NO_VALUE or (name in ("device", "like") and is_default)


def require_bare(vm: Interpreter, user: str, *values: PyValue) -> None:
    """Refuse a framework's tensor among `values`, or in their lists and tuples."""
    if frameworks.active() and (wrapper := _wrapper_among(vm, values)):
        cause = f"{user} is given a `{wrapper.__name__}`, which NumPy does not take for an array"
        raise Refusal(cause, f"pass its `{frameworks.of_type(wrapper).array_access}`")


def _as_array(vm: Interpreter, value: PyValue) -> PyValue:
    value = vm.settle(vm.lift(value))
    return vm.call_method(value, "__array__") if isinstance(value, Array) and _wrapper_of(vm, value) else value


def _wrapper_among(vm: Interpreter, values: Sequence[PyValue]) -> type | None:
    return next(filter(None, (_wrapper_of(vm, value) for value in values if not is_number(value))), None)


def _wrapper_of(vm: Interpreter, value: PyValue) -> type | None:
    value = vm.settle(vm.lift(value))
    if isinstance(value, Array):
        return None if issubclass(vm.type_of(value), np.ndarray) else value.wrapper
    items = conversions.sequence_items(vm, value)
    if isinstance(items, Rows):
        return next(filter(None, (getattr(form, "wrapper", None) for form in item_types.variants(items.form))), None)
    return _wrapper_among(vm, items or ())
