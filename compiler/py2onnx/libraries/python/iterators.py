"""`iter`, `next`, `reversed`, `enumerate`, `zip`, `map`, `filter`, and the methods of generators."""

from __future__ import annotations

import collections.abc
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.convention import Index
from py2onnx.libraries.python.common import END, MISSING, methods, weak
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import (
    DECLINE,
    DONE,
    Exit,
    Generator,
    Indexed,
    Interpreter,
    Iterator,
    Outcome,
    PyValue,
    Site,
    lists,
)

Sink = Callable[[Any], Outcome]
_ITERATORS = (collections.abc.Iterator, types.GeneratorType, enumerate, zip, map)


class Adapter(Iterator):
    """Makes each of its items from one item of another iterator. State: that iterator, and one value of its own."""

    def convert(self, vm: Interpreter, item: PyValue) -> PyValue:
        raise NotImplementedError

    def at(self, vm: Interpreter, own: Any, index: Index, item: PyValue) -> PyValue:
        """The item `index` places after the one for which the state was `own`."""
        raise NotImplementedError

    def step(self, vm: Interpreter) -> PyValue:
        item = parser.step(vm, vm.settle(vm.read(self))[0])
        return vm.split(item, lambda option: DONE if option is DONE else self.convert(vm, option))

    def indexed(self, vm: Interpreter) -> Indexed | None:
        source, own = vm.settle(vm.read(self))
        items = _remaining(vm, source)
        if items is None:
            return None

        def item(index: Index) -> Any:
            return self.at(vm, own, index, items.item(index))

        return Indexed(items.length, item, items.over_objects, items.mutable, (self, *items.iterators))

    def push(self, vm: Interpreter, sink: Sink, site: Site) -> bool:
        source = vm.settle(vm.settle(vm.read(self))[0])
        if not isinstance(source, Iterator) or vm.read(source) is DONE:
            return False
        return source.push(vm, lambda item: sink(self.convert(vm, item)), site)


class Enumerate(Adapter):
    """Its own value is the next number."""

    python_type = enumerate

    def convert(self, vm: Interpreter, item: PyValue) -> PyValue:
        source, number = vm.settle(vm.read(self))
        vm.write(self, (source, vm.binary("add", number, 1)))
        return number, item

    def at(self, vm: Interpreter, own: Any, index: Index, item: PyValue) -> PyValue:
        return vm.binary("add", weak(own), weak(index)), item


class Map(Adapter):
    """Its own value is the function."""

    python_type = map

    def convert(self, vm: Interpreter, item: PyValue) -> PyValue:
        return vm.call(vm.settle(vm.read(self))[1], item)

    def at(self, vm: Interpreter, own: Any, index: Index, item: PyValue) -> PyValue:
        return vm.call(own, item)


class _Positions(Iterator):
    """Lends `items` to one loop."""

    items: Indexed

    def indexed(self, vm: Interpreter) -> Indexed:
        return self.items


class Zip(Iterator):
    """State: the iterators."""

    python_type = zip

    def step(self, vm: Interpreter) -> PyValue:
        sources = vm.settle(vm.read(self))

        def gather(*items: PyValue) -> Any:
            if items and items[-1] is DONE:
                return DONE
            if len(items) == len(sources):
                return items
            return vm.split(parser.step(vm, sources[len(items)]), lambda item: gather(*items, item))

        return gather()

    def _parts(self, vm: Interpreter) -> list[Indexed] | None:
        parts = [_remaining(vm, source) for source in vm.settle(vm.read(self))]
        found = [part for part in parts if part is not None]
        # Python takes one more item from the sources before the shortest, and a `map` would call its function for it.
        maps = any(type(source) is Map for part in found[:-1] for source in part.iterators)
        return found if len(found) == len(parts) and (not maps or _equally_long(found)) else None

    def _combined(self, parts: Sequence[Indexed]) -> Indexed:
        return Indexed(
            weak(functools.reduce(op.minimum, [op.tensor(part.length) for part in parts])),
            lambda index: tuple(part.item(index) for part in parts),
            any(part.over_objects for part in parts),
            tuple(owner for part in parts for owner in part.mutable),
            (self, *(source for part in parts for source in part.iterators)),
        )

    def indexed(self, vm: Interpreter) -> Indexed | None:
        parts = self._parts(vm)
        items = parts and self._combined(parts)
        return None if not items or (items.over_objects and isinstance(items.length, Tensor)) else items

    def push(self, vm: Interpreter, sink: Sink, site: Site) -> bool:
        """Beside known objects, as in `zip(self.layers, states)`, the loop is unrolled, and may end early."""
        parts = self._parts(vm)
        counts = [part.length for part in parts or () if part.over_objects and isinstance(part.length, int)]
        if not parts or not counts:
            return False
        items = self._combined(parts)
        if len(set(items.iterators)) < len(items.iterators):
            return False
        positions = _Positions.make(vm)
        positions.items = Indexed(min(counts), lambda index: index, True, items.mutable, items.iterators)

        def trip(index: int) -> Outcome:
            def hand_over() -> Outcome:
                return parser.rename(vm, sink(items.item(index)), Exit.RETURN, Exit.BREAK)

            return parser.fork(vm, vm.truth(op.less(index, items.length)), hand_over, lambda: Exit.BREAK)

        parser.collapse(vm, parser.for_each(vm, positions, trip, Site(site.key, may_leave=True)))
        return True


def _remaining(vm: Interpreter, source: PyValue) -> Indexed | None:
    source = vm.settle(source)
    return parser.indexed(vm, source) if isinstance(source, Iterator) else None


def _equally_long(parts: Sequence[Indexed]) -> bool:
    return all(lists.difference(part.length, parts[0].length) == 0 for part in parts)


@library.define(iter)
def iterate(vm: Interpreter, source: PyValue, sentinel: PyValue = MISSING, /) -> PyValue:
    return parser.iterate(vm, source) if sentinel is MISSING else vm.call(_until, source, sentinel)


def _until(function: Callable[[], Any], sentinel: Any) -> Any:
    while (item := function()) != sentinel:
        yield item


@library.define(next)
def advance(vm: Interpreter, iterator: PyValue, default: object = MISSING, /) -> PyValue:
    if not isinstance(iterator, Iterator):
        if parser.lookup(vm, vm.type_of(iterator), "__next__") is None:
            raise Raised(TypeError(f"'{vm.type_of(iterator).__name__}' object is not an iterator"))
        if default is MISSING:
            return parser.special(vm, "__next__", iterator)
    return _given(vm, parser.step(vm, iterator), default)


def _given(vm: Interpreter, item: PyValue, default: Any = MISSING) -> PyValue:
    """What a step gave; at the end, `default` or StopIteration."""

    def one(option: PyValue) -> Any:
        if option is DONE and default is MISSING:
            raise Raised(StopIteration(), deliberate=True)
        return default if option is DONE else option

    return vm.split(item, one)


def _own(iterator: Any) -> Any:
    if not isinstance(iterator, Iterator):
        cause = f"this `{type(iterator).__name__}` was made outside the compiled function, and stepping would use it up"
        raise Refusal(cause, "make it inside the function, or keep its items in a list")
    return iterator


def _is_users_class(value: Any) -> bool:
    return not isinstance(value, (Iterator, *_ITERATORS[1:]))


@library.define(*methods("__iter__", *_ITERATORS))
def itself(self: PyValue, /) -> PyValue:
    return self if _is_users_class(self) else _own(self)


@library.define(*methods("__next__", *_ITERATORS))
def step(vm: Interpreter, self: PyValue, /) -> PyValue:
    return DECLINE if _is_users_class(self) else advance(vm, _own(self))


def resume(vm: Interpreter, generator: Any, sent: Any = None, thrown: BaseException | None = None) -> PyValue:
    """The next item of a generator, or DONE."""
    if vm.read(_own(generator)) is DONE:
        if thrown:
            raise Raised(thrown, deliberate=True)
        return DONE
    return generator.step(vm, sent, thrown)


@library.define(types.GeneratorType.send)
def send(vm: Interpreter, self: PyValue, value: object, /) -> PyValue:
    return _given(vm, resume(vm, self, value))


@library.define(types.GeneratorType.throw)
def throw(vm: Interpreter, self: PyValue, error: PyValue, /) -> PyValue:
    return _given(vm, resume(vm, self, thrown=vm.call(error) if isinstance(error, type) else error))


@library.define(types.GeneratorType.close)
def close(vm: Interpreter, self: PyValue, /) -> None:
    generator: Generator = _own(self)
    if generator.is_guarded:
        if parser.catching(vm, GeneratorExit, lambda: resume(vm, self, thrown=GeneratorExit()), DONE) is not DONE:
            raise Raised(RuntimeError("generator ignored GeneratorExit"))
    vm.write(generator, DONE)


@library.define(reversed)
def backwards(vm: Interpreter, sequence: PyValue, /) -> PyValue:
    kind = vm.type_of(sequence)
    if parser.lookup(vm, kind, "__reversed__") is not None:
        return parser.special(vm, "__reversed__", sequence)
    if not isinstance(sequence, Iterator) and (items := parser.indexed(vm, sequence)):
        return parser.Cursor.make(vm, sequence, weak(items.length - 1), -1)
    if parser.lookup(vm, kind, "__getitem__") is None:
        raise Raised(TypeError(f"'{kind.__name__}' object is not reversible"))
    return vm.call(_by_index, sequence)


def _by_index(sequence: Any) -> Any:
    return map(sequence.__getitem__, reversed(range(len(sequence))))


@library.define(enumerate)
def enumerate_(vm: Interpreter, iterable: PyValue, start: Index = 0) -> PyValue:
    return Enumerate.make(vm, parser.iterate(vm, iterable), start)


@library.define(zip)
def zip_(vm: Interpreter, *iterables: PyValue, strict: bool = False) -> PyValue:
    sources = [parser.iterate(vm, iterable) for iterable in iterables]
    if not sources:
        return parser.iterate(vm, ())
    if not strict or len(sources) == 1:
        return Zip.make(vm, *sources)
    parts = [part for source in sources if (part := _remaining(vm, source))]
    if len(parts) < len(sources) or len(set(map(id, sources))) < len(sources):
        return vm.call(_zip_strictly, *sources)
    if _equally_long(parts):
        return Zip.make(vm, *sources)
    return vm.call(_zip_then_compare, Zip.make(vm, *sources), tuple(weak(op.maximum(p.length, 0)) for p in parts))


def _zip_then_compare(rows: Any, lengths: tuple[int, ...]) -> Any:
    yield from rows
    if min(lengths) != max(lengths):
        raise ValueError("zip() arguments differ in length")


def _zip_strictly(first: Any, *others: Any) -> Any:
    for item in first:
        row = (item, *[next(other, END) for other in others])
        if any(part is END for part in row):
            raise ValueError("zip() arguments differ in length")
        yield row
    if any(next(other, END) is not END for other in others):
        raise ValueError("zip() arguments differ in length")


@library.define(map)
def map_(vm: Interpreter, function: object, iterable: PyValue, /, *more: PyValue) -> PyValue:
    if more:
        return Map.make(vm, zip_(vm, iterable, *more), vm.call(spreading, function))
    return Map.make(vm, parser.iterate(vm, iterable), function)


def spreading(function: Any) -> Any:
    return lambda arguments: function(*arguments)


@library.inline(filter)
def _filter(function: Any, iterable: Any, /) -> Any:
    return (item for item in iterable if (item if function is None else function(item)))
