"""Python's operator protocols. What each operator means for a type is its special method, found in the libraries."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ops import Tensor
from py2onnx.parser.flow import branches
from py2onnx.parser.lists import item_aliases
from py2onnx.parser.state import arrays, real_objects
from py2onnx.parser.state.heap import Cell
from py2onnx.parser.state.values import Array, Choice, Composite, PyValue, Rows, Text, is_number
from py2onnx.parser.syntax import attributes

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "matmul": "@",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "lshift": "<<",
    "rshift": ">>",
    "and": "&",
    "or": "|",
    "xor": "^",
    "divmod": "divmod()",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_MISSING = {
    "__getitem__": "'{}' object is not subscriptable",
    "__setitem__": "'{}' object does not support item assignment",
    "__delitem__": "'{}' object does not support item deletion",
    "__len__": "object of type '{}' has no len()",
}


def _is_atom(value: PyValue) -> bool:
    return type(value) in real_objects.ATOMS or isinstance(value, (np.generic, np.dtype))


def binary(vm: Interpreter, name: str, left: PyValue, right: PyValue) -> PyValue:
    if _is_atom(left) and _is_atom(right):
        return vm.call_now(divmod if name == "divmod" else getattr(operator, f"__{name}__"), (left, right))
    return branches.deciding(vm, lambda: _binary(vm, name, vm.settle(left), vm.settle(right)))


def _binary(vm: Interpreter, name: str, left: PyValue, right: PyValue) -> PyValue:
    if _is_atom(left) and _is_atom(right):
        return binary(vm, name, left, right)
    plain = name if name in SYMBOLS else name[1:]
    mirrored = f"__{_MIRRORED.get(plain) or 'r' + plain}__"
    # An array that is wrapped on some paths only acts as wrapped beside one that always is, except in place.
    if name == plain and isinstance(left, Array) and isinstance(right, Array) and _act_alike(vm, left, right):
        left, right = (
            Array(a.storage, a.views, a.wrapper, base=a.base) if a.wrapped is not None else a for a in (left, right)
        )
    first, second = vm.type_of(left), vm.type_of(right)
    attempts = [(left, f"__{plain}__", right)]
    if first is not second or plain in _MIRRORED:
        attempts.append((right, mirrored, left))
        overrides = plain in _MIRRORED or attributes.lookup(vm, second, mirrored) is not attributes.lookup(
            vm, first, mirrored
        )
        if first is not second and issubclass(second, first) and overrides:
            attempts.reverse()
    if name != plain:
        attempts.insert(0, (left, f"__{name}__", right))
    for receiver, special_name, other in attempts:
        kind = vm.type_of(receiver)
        method = attributes.lookup(vm, kind, special_name)
        if method is vars(object)["__ne__"]:
            if (equal := _try_equal(vm, receiver, other)) is not NotImplemented:
                return negate(truth(vm, equal))
        elif method is not None and method is not vars(object).get(special_name):
            if (result := vm.call(attributes.bind(vm, method, receiver, kind), other)) is not NotImplemented:
                return result
    if plain in ("eq", "ne"):
        same = identical(vm, left, right) if first is second else False
        return same if plain == "eq" else negate(same)
    raise Raised(
        TypeError(f"unsupported operand type(s) for {SYMBOLS[plain]}: '{first.__name__}' and '{second.__name__}'")
    )


def _act_alike(vm: Interpreter, a: Array, b: Array) -> bool:
    if a.wrapper is not b.wrapper or (a.wrapped is None) == (b.wrapped is None):
        return False
    return bool(vm.data(a).dtype == vm.data(b).dtype)


def _try_equal(vm: Interpreter, left: PyValue, right: PyValue) -> PyValue:
    method = attributes.lookup(vm, vm.type_of(left), "__eq__")
    return NotImplemented if method is vars(object)["__eq__"] else vm.call(method, left, right)


def special(vm: Interpreter, name: str, receiver: PyValue, *args: PyValue) -> PyValue:
    """Call a special method as the language does: on the type, never the instance."""

    def run() -> PyValue:
        target = vm.settle(receiver)
        kind = vm.type_of(target)
        method = attributes.lookup(vm, kind, name)
        if method is not None:
            return vm.call(attributes.bind(vm, method, target, kind), *args)
        if name == "__getitem__" and isinstance(target, type) and hasattr(target, "__class_getitem__"):
            return vm.call_now(operator.getitem, (target, *args))
        raise Raised(TypeError(_MISSING.get(name, f"bad operand type for {name}: '{{}}'").format(kind.__name__)))

    return branches.deciding(vm, run)


def unary(vm: Interpreter, name: str, value: PyValue) -> PyValue:
    return vm.call_now(getattr(operator, name), [value]) if _is_atom(value) else special(vm, f"__{name}__", value)


def negate(condition: bool | Tensor) -> bool | Tensor:
    return Tensor(op.Not(condition).value, weak=True) if isinstance(condition, Tensor) else not condition


def truth(vm: Interpreter, value: PyValue) -> bool | Tensor:
    """Python's `bool(value)`."""
    if _is_atom(value):
        return bool(value)
    if isinstance(value, Tensor):
        return branches.decided(vm, Tensor(value.astype(bool).value, weak=True))
    result: bool | Tensor = branches.deciding(vm, lambda: _truth(vm, vm.settle(value)))
    return branches.decided(vm, result)


def _truth(vm: Interpreter, value: PyValue) -> bool | Tensor:
    if _is_atom(value) or isinstance(value, Tensor):
        return truth(vm, value)
    kind = vm.type_of(value)
    name = next((name for name in ("__bool__", "__len__") if attributes.lookup(vm, kind, name)), None)
    return truth(vm, special(vm, name, value)) if name else True


def contains(vm: Interpreter, container: PyValue, item: PyValue) -> bool | Tensor:
    def run() -> bool | Tensor:
        source = vm.settle(container)
        if attributes.lookup(vm, vm.type_of(source), "__contains__") is not None:
            return truth(vm, special(vm, "__contains__", source, item))
        return search(vm, source, item)

    result: bool | Tensor = branches.deciding(vm, run)
    return result


def search(vm: Interpreter, iterable: PyValue, item: PyValue) -> bool | Tensor:
    """`item in iterable`, by comparing it with each."""
    found = vm.heap.new(False)

    def compare(candidate: PyValue) -> PyValue:
        vm.heap.set(found, matches(vm, candidate, item))
        return vm.read(found)

    vm.each(iterable, compare, may_stop=True)
    return truth(vm, vm.read(found))


def matches(vm: Interpreter, a: PyValue, b: PyValue) -> bool | Tensor:
    """`a is b or a == b`, as containers compare their items."""
    return True if a is b and not isinstance(a, Tensor) else truth(vm, binary(vm, "eq", a, b))


def identical(vm: Interpreter, left: PyValue, right: PyValue) -> bool | Tensor:
    """Python's `is`."""
    a, b = vm.narrow(left), vm.narrow(right)
    if a is b:
        return True
    if isinstance(a, Choice) or isinstance(b, Choice):
        result: bool | Tensor = vm.split(a, lambda x: vm.split(b, lambda y: identical(vm, x, y)))
        return result
    if isinstance(a, Array) and isinstance(b, Array):
        same_place = a.storage is b.storage and a.views == b.views and a.wrapper is b.wrapper
        if a.storage is not b.storage and b.storage in a.storage.aliases:
            raise _unknown_identity()
        if same_place and arrays.EITHER_TWIN in (a.twin, b.twin):
            raise _unknown_identity()
        vm.heap.journal.note_distinct(a.storage, b.storage)
        return same_place and a.wrapped is b.wrapped and a.twin is b.twin
    if isinstance(a, Array) or isinstance(b, Array) or vm.type_of(a) is not vm.type_of(b):
        return False
    if is_number(a) and vm.type_of(a) in (bool, np.bool_, int):  # as for the small ints that CPython shares
        return truth(vm, binary(vm, "eq", a, b))
    if is_number(a) and vm.is_library(vm.frame.filename):
        return False  # there it only ever saves an `==`
    if isinstance(a, (Tensor, Rows, Text)) or isinstance(b, (Tensor, Rows, Text)):
        raise _unknown_identity()
    if type(a) is str:
        return bool(a == b)
    if (vm.heap.birth(a) or vm.heap.birth(b)) and not isinstance(a, Composite):
        ours, theirs = ([x] if isinstance(x, Cell) else vm.heap.cells_of(x) for x in (a, b))
        if theirs[0] in ours[0].aliases:
            raise _unknown_identity()
        vm.heap.journal.note_distinct(ours[0], theirs[0])
    return False


def _unknown_identity() -> Refusal:
    cause = "whether these two are the same object depends on run-time data"
    return Refusal(cause, "compare values with `==`, or keep a flag", remedies=[item_aliases.EXACT_ALIASES])
