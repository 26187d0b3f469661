"""Python's attribute protocol, over state in the heap."""

from __future__ import annotations

import functools
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from py2onnx import frameworks
from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ops import Tensor
from py2onnx.parser.flow import branches
from py2onnx.parser.registry import DECLINE
from py2onnx.parser.state.heap import UNBOUND, Cell
from py2onnx.parser.state.values import Array, BoundMethod, Choice, Closure, Composite, PyValue, Rows, Super, Text
from py2onnx.parser.syntax import exceptions

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_METHODS = (types.FunctionType, Closure, types.MethodDescriptorType, types.WrapperDescriptorType)
_OTHER_METHODS = ("_lru_cache_wrapper", "cython_function_or_method")  # each Cython module may have its own class
_PYTHON_FUNCTIONS = (types.FunctionType, Closure)
_STAND_INS = (Tensor, Array, Rows, Text, Composite, Cell)  # values that are not real instances of their Python type
_ARRAYS_ONLY = frozenset(
    {
        "__len__",
        "__iter__",
        "__contains__",
        "__setitem__",
        "__matmul__",
        "__rmatmul__",
        "__hash__",
        "__new__",
        "__class__",
    }
    | {f"__i{name}__" for name in "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul".split()}
)


def lookup(vm: Interpreter, kind: type, name: str, after: type | None = None, default: Any = None) -> PyValue:
    """What `kind` or a base class holds under `name`. NumPy's scalars share the methods of its arrays."""
    if issubclass(kind, np.generic) and name not in _ARRAYS_ONLY and name in vars(np.ndarray) and hasattr(kind, name):
        return vars(np.ndarray)[name]
    order = kind.__mro__
    for base in order[order.index(after) + 1 :] if after else order:
        found = vm.heap.get(vm.heap.attributes_cell(base), name).get(name, UNBOUND)
        if found is not UNBOUND:
            return found
    return default


def bind(vm: Interpreter, found: PyValue, instance: PyValue, kind: type) -> PyValue:
    """What the class attribute `found` is when read from `instance`, or, if that is UNBOUND, from `kind`."""
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, (classmethod, types.ClassMethodDescriptorType)):
        return BoundMethod(getattr(found, "__func__", found), kind)
    if isinstance(found, _METHODS) or type(found).__name__ in _OTHER_METHODS:
        return found if instance is UNBOUND else BoundMethod(found, instance)
    getter = None if isinstance(found, (*_STAND_INS, Choice)) else lookup(vm, type(found), "__get__")
    if getter is None or isinstance(found, (types.MethodType, functools.partial)):
        return vm.narrow(vm.lift(found))
    if instance is not UNBOUND and (implementation := vm.registry.find(found)):
        if (result := implementation.run(vm, (instance,), {})) is not DECLINE:
            return result
    if isinstance(getter, _PYTHON_FUNCTIONS):
        return vm.call(getter, found, None if instance is UNBOUND else instance, kind)
    if instance is UNBOUND:
        return vm.lift(_native(found.__get__, None, kind))
    if isinstance(found, property):
        return vm.call(found.fget, instance)
    return _native_attribute(vm, found, instance, kind)


def _native_attribute(vm: Interpreter, descriptor: Any, instance: PyValue, kind: type) -> PyValue:
    name = getattr(descriptor, "__name__", "")
    if name == "__class__":
        return kind
    if isinstance(instance, (Composite, Cell)):
        field = {"__self__": "receiver", "__func__": "function"}.get(name, name)
        if hasattr(instance, field):
            return getattr(instance, field)
    elif isinstance(instance, _STAND_INS):
        pass
    elif name == "__dict__" and not isinstance(instance, type):
        vm.heap.attributes_cell(instance)  # makes the real dict stand for the same place
        return _native(descriptor.__get__, instance, kind)
    elif isinstance(descriptor, types.MemberDescriptorType) and name in (own := _own(vm, instance, name)):
        return _present(vm, own[name], kind, name)
    else:
        return vm.lift(_native(descriptor.__get__, instance, kind), name)
    raise Refusal(f"`{kind.__name__}.{name}` is not supported")


def _native(function: Any, *args: Any) -> Any:
    try:
        return function(*args)
    except (AttributeError, TypeError, ValueError) as error:
        raise Raised(error) from None


def _own(vm: Interpreter, owner: PyValue, name: str) -> PyValue:
    """The attributes of `owner` itself, of which the program reads at most `name`."""
    if isinstance(owner, Array) and owner.origin is not None:
        owner = owner.origin
    if isinstance(owner, _STAND_INS) and not isinstance(owner, Closure):
        return {}
    return vm.settle(vm.heap.get(vm.heap.attributes_cell(owner), name))


def _missing(owner: Any, kind: type, name: str) -> str:
    if isinstance(owner, (type, types.ModuleType)):
        return f"{'type object' if isinstance(owner, type) else 'module'} '{owner.__name__}' has no attribute '{name}'"
    return f"'{kind.__name__}' object has no attribute '{name}'"


def _present(vm: Interpreter, value: PyValue, kind: type, name: str) -> PyValue:
    return bound_value(vm, vm.lift(value, name), AttributeError, _missing(None, kind, name))


def bound_value(vm: Interpreter, value: PyValue, error: type[Exception], message: str) -> PyValue:
    """`value`, on the paths where it is not UNBOUND; on the others Python raises `error`."""
    value = vm.narrow(value)
    if value is UNBOUND:
        raise Raised(error(message))
    for guard, option in value.options if type(value) is Choice else ():
        if option is UNBOUND:
            vm.check(op.Not(guard), error, message)
            branches.assume(vm, guard.value, False)
            return vm.narrow(value)
    return value


def get(vm: Interpreter, owner: PyValue, name: str) -> PyValue:
    return branches.deciding(vm, lambda: get_once(vm, vm.settle(owner), name))


def get_once(vm: Interpreter, owner: PyValue, name: str) -> PyValue:
    """`owner.name`, where the caller deals with `Undecided`."""
    if isinstance(owner, Super):
        receiver = vm.settle(owner.receiver)
        on_class = isinstance(receiver, type) and issubclass(receiver, owner.after)
        kind = receiver if on_class else vm.type_of(receiver)
        if (found := lookup(vm, kind, name, owner.after, UNBOUND)) is UNBOUND:
            raise Raised(AttributeError(_missing(owner, super, name)))
        return bind(vm, found, UNBOUND if on_class else receiver, kind)
    kind = vm.type_of(owner)
    fallback = lookup(vm, kind, "__getattr__")
    if fallback is None and isinstance(owner, types.ModuleType):
        fallback = _own(vm, owner, "__getattr__").get("__getattr__")
    custom = lookup(vm, kind, "__getattribute__")

    def first() -> PyValue:
        return vm.call(custom, owner, name) if isinstance(custom, _PYTHON_FUNCTIONS) else get_plainly(vm, owner, name)

    if fallback is None:
        return first()
    if (value := exceptions.catching(vm, AttributeError, first, UNBOUND)) is not UNBOUND:
        return value
    if isinstance(owner, types.ModuleType):
        return vm.lift(_native(getattr, owner, name))  # how packages load their parts lazily
    return vm.call(fallback, owner, name)


def get_plainly(vm: Interpreter, owner: PyValue, name: str) -> PyValue:
    """`object.__getattribute__`."""
    kind = vm.type_of(owner)
    found = lookup(vm, kind, name, default=UNBOUND)
    if found is not UNBOUND and _is_data_descriptor(found):
        return bind(vm, found, owner, kind)
    if isinstance(owner, type):
        if (inherited := lookup(vm, owner, name, default=UNBOUND)) is not UNBOUND:
            return _present(vm, bind(vm, inherited, UNBOUND, owner), kind, name)
    elif (own := vm.narrow(_own(vm, owner, name).get(name, UNBOUND))) is not UNBOUND:
        if type(own) is Choice and any(option is UNBOUND for _, option in own.options):
            vm.settle(own)  # `hasattr`, a default or the class's own value decides what the other paths get
        return vm.lift(own, name)
    if found is not UNBOUND:
        return bind(vm, found, owner, kind)
    if isinstance(owner, BoundMethod):
        return get(vm, owner.function, name)
    if isinstance(owner, Array) and owner.wrapper and _has_own(owner.wrapper, name):
        raise Refusal(f"`{kind.__name__}.{name}` is internal to its library, and not supported")
    if not isinstance(owner, _STAND_INS) and _looks_up_natively(vm, kind):
        return vm.lift(_native(getattr, owner, name), name)
    raise Raised(AttributeError(_missing(owner, kind, name)))


def _has_own(wrapper: type, name: str) -> bool:
    """Whether a real tensor has this attribute, which its stand-in lacks."""
    return name in getattr(frameworks.of_type(wrapper).from_numpy(np.zeros(1)), "__dict__", ())


def _looks_up_natively(vm: Interpreter, kind: type) -> bool:
    """Whether instances keep attributes where the heap cannot see them, as `threading.local` and proxies do."""
    method = lookup(vm, kind, "__getattribute__")
    home = getattr(method, "__objclass__", object)
    return (
        isinstance(method, types.WrapperDescriptorType)
        and home.__module__ in ("_thread", "weakref")
        or kind is types.MethodType
    )


def _is_data_descriptor(found: Any) -> bool:
    return hasattr(type(found), "__get__") and (hasattr(type(found), "__set__") or hasattr(type(found), "__delete__"))


def assign(vm: Interpreter, owner: PyValue, name: str, value: PyValue) -> None:
    """`owner.name = value`, or, with UNBOUND, `del owner.name`."""

    def run() -> None:
        target = vm.settle(owner)
        method = lookup(vm, vm.type_of(target), "__delattr__" if value is UNBOUND else "__setattr__")
        if isinstance(method, _PYTHON_FUNCTIONS) or vm.registry.find(method):
            vm.call(method, target, name, *([] if value is UNBOUND else [value]))
        else:
            assign_plainly(vm, target, name, value)

    branches.deciding(vm, run)


def assign_plainly(vm: Interpreter, owner: PyValue, name: str, value: PyValue) -> None:
    """`object.__setattr__`, or, with UNBOUND, `object.__delattr__`."""
    kind = vm.type_of(owner)
    found = lookup(vm, kind, name)
    is_slot = isinstance(found, types.MemberDescriptorType) and hasattr(found.__objclass__, "__slots__")
    if _is_data_descriptor(found) and not is_slot and not isinstance(owner, Closure):
        setter = lookup(vm, type(found), "__delete__" if value is UNBOUND else "__set__")
        arguments = [owner] if value is UNBOUND else [owner, value]
        if isinstance(found, property):
            if (function := found.fdel if value is UNBOUND else found.fset) is None:
                raise Raised(AttributeError(f"property '{name}' of '{kind.__name__}' object cannot be changed"))
            vm.call(function, *arguments)
        elif isinstance(setter, _PYTHON_FUNCTIONS):
            vm.call(setter, found, *arguments)
        elif isinstance(owner, tuple):
            raise Raised(AttributeError("can't set attribute"))
        elif value is UNBOUND or all(hook(vm, found, owner, value) is DECLINE for hook in vm.registry.hooks["assign"]):
            raise Refusal(f"assigning to `{kind.__name__}.{name}` is not supported")
        return
    if isinstance(owner, Array) and owner.wrapper:
        raise Refusal(f"setting an attribute of a `{kind.__name__}` is not supported")
    if (
        not is_slot
        and not isinstance(owner, Closure)
        and (isinstance(owner, _STAND_INS) or not hasattr(owner, "__dict__"))
    ):
        raise Raised(AttributeError(_missing(owner, kind, name)))
    updated = dict(_own(vm, owner, name if value is UNBOUND else ""))
    if value is not UNBOUND:
        updated[name] = value
    elif updated.pop(name, UNBOUND) is UNBOUND:
        raise Raised(AttributeError(_missing(owner, kind, name)))
    vm.write(vm.heap.attributes_cell(owner), updated)
