"""The places outside a call that it has changed: attributes, globals, closures' cells, containers and arrays."""

from __future__ import annotations

import collections
import functools
import inspect
import re
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from py2onnx import frameworks
from py2onnx import ops as op
from py2onnx.errors import Location, Refusal
from py2onnx.libraries.weights import bare_array
from py2onnx.ops import Tensor
from py2onnx.parser.flow import branches
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.state import value_kinds
from py2onnx.parser.state.heap import UNBOUND, Cell
from py2onnx.parser.state.values import Array, Choice, Composite, Conflict, is_number


@dataclass(frozen=True)
class Place:
    """One of the user's objects, or one key of it. Unlike a cell, it means the same in every parse."""

    owner: Any = field(compare=False)
    identity: int
    part: Literal["array", "attributes", "contents"]
    key: Any = UNBOUND  # UNBOUND for all that the cell holds

    def cell(self, vm: Interpreter) -> Cell:
        if self.part == "array":
            return self.array(vm).storage
        return (vm.heap.attributes_cell if self.part == "attributes" else vm.heap.contents_cell)(self.owner)

    def array(self, vm: Interpreter) -> Array:
        """Of the part `array`. Its `origin` is what this parse knows the memory by."""
        found: Array = bare_array(vm, self.owner) if frameworks.is_tensor(self.owner) else vm.lift(self.owner)
        return found

    def initial(self, vm: Interpreter) -> Any:
        return self.within(vm, self.cell(vm).initial)

    def get(self, vm: Interpreter) -> Any:
        return self.within(vm, vm.heap.peek(self.cell(vm)))

    def set(self, vm: Interpreter, value: Any) -> None:
        cell = self.cell(vm)
        if self.key is not UNBOUND:
            value = {**vm.heap.peek(cell), self.key: value}
        elif self.part == "array" and isinstance(value, Array):
            value = vm.data(value)
        elif self.part == "array" and isinstance(value, Choice):
            cause = "a tensor that later calls read is given another rank or dtype in place"
            raise Refusal(cause, "assign a new tensor to the attribute")
        vm.heap.set(cell, value)

    def within(self, vm: Interpreter, content: Any) -> Any:
        """The value here when the cell holds `content`."""
        content = branches.narrow(vm, content)
        if self.key is UNBOUND or isinstance(content, Conflict):
            return content
        if isinstance(content, Choice):
            return replace(content, options=tuple((g, self.within(vm, option)) for g, option in content.options))
        value = content.get(self.key, UNBOUND)
        if type(value) is Choice and (default := self._default(vm)) is not UNBOUND:
            return replace(value, options=tuple((g, default if v is UNBOUND else v) for g, v in value.options))
        return self._default(vm) if value is UNBOUND else value

    def _default(self, vm: Interpreter) -> Any:
        """What reading an attribute gives where the heap has none: a slot's value, or the class's own."""
        if self.part != "attributes" or isinstance(self.owner, type):
            return UNBOUND
        found = inspect.getattr_static(type(self.owner), self.key, UNBOUND)
        if isinstance(found, types.MemberDescriptorType):
            return getattr(self.owner, self.key, UNBOUND)
        cells = map(vm.heap.attributes_cell, type(self.owner).__mro__)
        is_steady = all(cell not in vm.heap.journal.writes for cell in cells)
        return found if is_steady and not hasattr(type(found), "__get__") else UNBOUND

    def differs(self, vm: Interpreter, content: Any) -> bool:
        return not _same(vm, self.within(vm, content), self.initial(vm))

    def was_read(self, vm: Interpreter) -> bool:
        """Whether the program may have seen the value that was here before the call."""
        cell, reads = self.cell(vm), vm.heap.journal.reads
        seen = [*reads.get((cell, None), {}).values(), *reads.get((cell, self.key), {}).values()]
        if self.key is UNBOUND:
            return any(content is cell.initial for content in seen)
        return any(not self.differs(vm, content) for content in seen)

    def written_at(self, vm: Interpreter) -> tuple[Location, ...]:
        writes = vm.heap.journal.writes.get(self.cell(vm), [])
        here = (w for w in writes if not _same(vm, self.within(vm, w.before), self.within(vm, w.after)))
        return next((write.stack for write in here), ())


def _same(vm: Interpreter, a: Any, b: Any) -> bool:
    if a is b:
        return True
    a, b = vm.lift(a), vm.lift(b)
    if isinstance(a, Array) and isinstance(b, Array):
        return (a.storage, a.views, a.wrapper) == (b.storage, b.views, b.wrapper) and a.wrapped is b.wrapped
    if is_number(a) and is_number(b):
        return op.tensor(a).value is op.tensor(b).value and op.is_weak(a) == op.is_weak(b)
    if isinstance(a, tuple) and type(a) is type(b):
        return len(a) == len(b) and all(_same(vm, *pair) for pair in zip(a, b, strict=True))
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return False
    return value_kinds.constant_key(a) == value_kinds.constant_key(b)


def by_cell(vm: Interpreter) -> dict[Cell, Place]:
    """Each of the user's objects that the program has met, as a whole."""
    found: dict[Cell, Place] = {}
    for owner, value in list(vm.lifted.values()):
        if isinstance(value, Array) and not value.storage.birth:
            first = found.setdefault(value.storage, Place(owner, id(owner), "array"))
            if frameworks.is_tensor(owner) and _is_borrowed(first.owner):
                found[value.storage] = Place(owner, id(owner), "array")
    made = set(map(id, vm.heap.journal.classes))
    for owner, cell in vm.heap.old_objects:
        if id(owner) in made or isinstance(owner, Composite):
            continue
        found[cell] = Place(owner, id(owner), "attributes" if cell.holds == "attributes" else "contents")
    return found


def _is_borrowed(array: Any) -> bool:
    """Whether it only looks into a tensor's memory. Each parse gets another such array, so it can name no place."""
    return isinstance(array, np.ndarray) and frameworks.is_tensor(array.base)


def changed(vm: Interpreter) -> list[Place]:
    """The places that do not hold what they held before the call."""
    wholes, found = by_cell(vm), []
    for cell in vm.heap.written_cells():
        if cell in wholes and (content := vm.heap.peek(cell)) is not cell.initial:
            found += [place for place in _split(wholes[cell], cell, content) if place.differs(vm, content)]
    return found


def _split(whole: Place, cell: Cell, content: Any) -> list[Place]:
    """A namespace has a place for each name, and a dict one for each key as long as its keys stay."""
    if cell.holds not in ("attributes", "entries"):
        return [whole]
    options = [option for _, option in content.options] if isinstance(content, Choice) else [content]
    dicts = [option for option in options if not isinstance(option, Conflict)]
    is_namespace = cell.holds == "attributes" or "__builtins__" in cell.initial
    if not is_namespace and (not dicts or any(list(option) != list(cell.initial) for option in dicts)):
        return [whole]
    keys = dict.fromkeys(key for entries in (cell.initial, *dicts) for key in entries)
    return [replace(whole, key=key) for key in keys]


def paths(vm: Interpreter, roots: Mapping[str, Any]) -> dict[int, tuple[str, ...]]:
    """By id, the shortest way from `roots`, or else from a module's globals, to each object met so far."""
    wholes = by_cell(vm)
    met = {id(place.owner) for place in wholes.values()}
    modules = [owner for owner, _ in vm.heap.old_objects if type(owner) is dict and "__builtins__" in owner]
    found: dict[int, tuple[str, ...]] = {}
    for name, root in [*roots.items(), *(("", module) for module in modules)]:
        pending = collections.deque[tuple[tuple[str, ...], Any]]([((name,) if name else (), root)])
        while pending:
            path, value = pending.popleft()
            if id(value) not in found:
                found[id(value)] = path
                lifted = vm.lifted.get(id(value), (None, None))[1]
                if isinstance(lifted, Array) and lifted.storage in wholes:  # a framework's tensor names its array
                    found.setdefault(wholes[lifted.storage].identity, path)
                pending += [((*path, *step), part) for step, part in _parts(value, id(value) in met)]
    return found


def _parts(value: Any, is_met: bool) -> Iterator[tuple[tuple[str, ...], Any]]:
    kind = type(value)  # `isinstance` would run the `__getattribute__` of objects that the program never touched
    if issubclass(kind, types.MethodType):
        yield from (((), value.__self__), ((), value.__func__))
    elif issubclass(kind, functools.partial):
        yield from (((), part) for part in (value.func, *value.args, *value.keywords.values()))
    elif issubclass(kind, types.FunctionType):
        code, defaults = value.__code__, value.__defaults__ or ()
        yield from (((name,), cell) for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True))
        named = dict(zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1], strict=False))
        yield from (((name,), part) for name, part in (named | (value.__kwdefaults__ or {})).items())
    elif issubclass(kind, types.CellType):
        yield from [((), value.cell_contents)] if is_met and value != types.CellType() else []
    elif issubclass(kind, dict):
        yield from (((str(key),), part) for key, part in dict.items(value) if is_met and key != "__builtins__")
    elif issubclass(kind, tuple) or (is_met and issubclass(kind, (list, collections.deque))):
        yield from (((str(index),), part) for index, part in enumerate(value))
    if is_met and not issubclass(kind, np.ndarray):
        yield from (((str(name),), part) for name, part in getattr(value, "__dict__", {}).items())
        yield (kind.__name__,), kind


def name_of(place: Place, known: Mapping[int, tuple[str, ...]]) -> str:
    """A path such as `lstm/h`."""
    path = known.get(place.identity, (getattr(place.owner, "__name__", type(place.owner).__name__),))
    steps = path if place.key is UNBOUND else (*path, str(place.key))
    tables = {name for framework in frameworks.active() for name in framework.member_tables}
    return "/".join(re.sub(r"[^\w.-]+", "_", step) for step in steps if step not in tables) or "self"
