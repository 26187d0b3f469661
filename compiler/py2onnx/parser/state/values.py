"""The values that a program computes with.

A value that is known now is the real Python object. Lists, dicts, sets and instances are real objects too, but only as
identities: their state is in the heap, and may hold any value. The rest are defined here, except for `ops.Tensor`,
which is a run-time Python number (weak) or NumPy scalar, and is never of higher rank in the program's hands.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import numpy as np

from py2onnx import frameworks
from py2onnx import ops as op
from py2onnx.errors import Location, Refusal
from py2onnx.ir import Value
from py2onnx.ops import Tensor
from py2onnx.parser.state.heap import Cell

if TYPE_CHECKING:
    from py2onnx.parser.lists.item_types import Form

# Any value of the program: a real Python object, or one of the stand-ins below.
PyValue: TypeAlias = Annotated[Any, "a value of the program"]

DTYPES = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()))


@dataclass(frozen=True)
class Order:
    """How an array lies in memory. See `orders`."""

    axes: tuple[int, ...]  # from the one with the longest step to that with the shortest
    dense: bool = True  # it runs forwards through its memory, without gaps


@dataclass(frozen=True, eq=False)
class View:
    """One step from an array to a view of it. Without `write`, a write goes back through a map of positions."""

    read: Callable[[Tensor], Tensor]
    write: Callable[[Tensor, Tensor], Tensor] | None  # (base, the view's new data) -> the base's new data
    birth: int
    places: Tensor | None = None  # its positions in the flattened storage, if it was made from them
    order: Order | None = None
    retypes: bool = False  # it does more than move elements (takes complex parts, stops a gradient): no positions


@dataclass(eq=False)
class Array:
    """An `ndarray`: a storage cell and the path of views into it. See `arrays`.

    A framework's tensor is the same, with its class as `wrapper`. If that framework takes bare arrays too, and a value
    is wrapped on some paths only, `wrapped` says on which.
    """

    storage: Cell
    views: tuple[View, ...] = ()
    wrapper: type | None = None
    wrapped: Tensor | None = None
    origin: Any = None  # the user's own object, if it is one
    readonly: bool = False
    base: Array | None = None  # the array that the last view was taken of
    cache: tuple[Tensor, Tensor] | None = None  # the storage's content at the last read, and what was read
    twin: object = None  # tells apart objects that show the same memory in the same way


@dataclass(frozen=True, eq=False)
class Rows:
    """Items whose number is known only at run time: the content of a list, or, as a value, a tuple. See `lists`."""

    form: Form
    columns: tuple[Value, ...]
    length: int | Tensor
    pool: Cell | None = None  # stands for the mutable objects among the items, as their alias


@dataclass(frozen=True, eq=False)
class Choice:
    """One of several values that have no common type. Exactly one guard is true; the other options are placeholders."""

    options: tuple[tuple[Tensor, Any], ...]
    stack: tuple[Location, ...] = ()  # where the paths met
    name: str = ""
    from_loop: bool = False  # the options are a loop's state before and after trips, or were computed from such


@dataclass(frozen=True, eq=False)
class Conflict:
    """A value that the graph cannot hold. It is harmless until something reads it."""

    cause: str
    hint: str | None = None
    stack: tuple[Location, ...] = ()
    remedy: Hashable = None


class Unreadable(Refusal):
    """A `Conflict` was read at `reader`."""

    def __init__(self, conflict: Conflict, reader: Location | None) -> None:
        elsewhere = reader and conflict.stack and reader.lineno != conflict.stack[0].lineno
        cause = f"{conflict.cause} (it is read at {reader})" if elsewhere else conflict.cause
        super().__init__(cause, conflict.hint, conflict.stack, [conflict.remedy] if conflict.remedy else [])
        self.conflict = conflict


class Undecided(Exception):
    """An operation met a `Choice` where it needs one value. `branches.deciding` runs it again for each option."""

    def __init__(self, choice: Choice) -> None:
        self.choice = choice


class StandInTuple(tuple[Any, ...]):
    """Stands for a native subclass of `tuple`, which could not hold run-time values."""

    python_type: Any = tuple


class Composite:
    """An immutable value made of other values. Paths can join two of one `kind`, part by part."""

    python_type: Any = object

    def parts(self) -> Sequence[Any]:
        raise NotImplementedError

    def rebuild(self, parts: Sequence[Any]) -> Any:
        raise NotImplementedError

    @property
    def kind(self) -> object:
        return type(self)


@dataclass(frozen=True, eq=False)
class BoundMethod(Composite):
    function: Any
    receiver: Any
    python_type = types.MethodType

    def parts(self) -> Sequence[Any]:
        return self.function, self.receiver

    def rebuild(self, parts: Sequence[Any]) -> BoundMethod:
        return BoundMethod(*parts)


@dataclass(frozen=True, eq=False)
class Range(Composite):
    """A `range` with a bound that is known only at run time. The step is not zero."""

    start: int | Tensor
    stop: int | Tensor
    step: int | Tensor
    python_type = range

    def parts(self) -> Sequence[Any]:
        return self.start, self.stop, self.step

    def rebuild(self, parts: Sequence[Any]) -> Range:
        return Range(*parts)


@dataclass(frozen=True, eq=False)
class Super(Composite):
    """`super(after, receiver)`."""

    after: type
    receiver: Any
    python_type = super

    def parts(self) -> Sequence[Any]:
        return self.after, self.receiver

    def rebuild(self, parts: Sequence[Any]) -> Super:
        return Super(*parts)


@dataclass(frozen=True, eq=False)
class Text:
    """A string that depends on run-time data. It can be formatted, printed or raised, but not looked into."""

    sketch: str = "{...}"  # with `{...}` for the unknown parts
    python_type = str

    def __str__(self) -> str:
        return self.sketch


@dataclass(eq=False)
class Closure(Composite):
    """A function that the program defines. Native code that builds a class may hold it, bind it and call it."""

    node: Any  # ast.FunctionDef or ast.Lambda
    filename: str
    globals: dict[str, Any]
    cells: dict[str, Cell]
    defaults: tuple[Any, ...]
    keyword_defaults: dict[str, Any]
    qualified_name: str
    invoke: Callable[..., Any] = field(repr=False)
    python_type = types.FunctionType

    def __post_init__(self) -> None:
        self.__name__, self.__qualname__ = getattr(self.node, "name", "<lambda>"), self.qualified_name

    def parts(self) -> Sequence[Any]:
        return tuple(self.cells.values()), self.defaults, tuple(self.keyword_defaults.values())

    def rebuild(self, parts: Sequence[Any]) -> Closure:
        cells, keywords = (
            dict(zip(*pair, strict=True)) for pair in [(self.cells, parts[0]), (self.keyword_defaults, parts[2])]
        )
        return Closure(
            self.node, self.filename, self.globals, cells, parts[1], keywords, self.qualified_name, self.invoke
        )

    @property
    def kind(self) -> object:
        return self.node

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.invoke(self, args, kwargs)


def type_of(value: PyValue) -> Any:
    """What `type(value)` is in Python."""
    if isinstance(value, Tensor):
        return {"b": bool, "i": int, "f": float, "c": complex}[value.dtype.kind] if value.weak else value.dtype.type
    if isinstance(value, Array):
        if value.wrapped is not None:
            raise Undecided(by_wrapping(value))
        return type(value.origin) if value.origin is not None else value.wrapper or np.ndarray
    if isinstance(value, Choice):
        raise Undecided(value)
    if isinstance(value, Rows):
        return tuple
    if isinstance(value, (Composite, Text, Cell, StandInTuple)):
        return getattr(value, "python_type", object)
    return type(value)


def wrapper_kind(wrapper: type | None) -> type | None:
    """Arrays can be joined into one value only if this is equal. It has one flag, so one wrapper can mix with bare."""
    if wrapper is None or not frameworks.of_type(wrapper).takes_arrays:
        return wrapper
    first = next(framework for framework in frameworks.active() if framework.takes_arrays)
    return None if first.tensor_type is wrapper else wrapper


def by_wrapping(array: Array) -> Choice:
    """An array that is wrapped on some paths only, as a choice."""
    assert array.wrapped is not None
    plain, wrapped = (Array(array.storage, array.views, w, base=array.base) for w in (None, array.wrapper))
    return Choice(((array.wrapped, wrapped), (op.Not(array.wrapped), plain)))


def is_number(value: PyValue) -> bool:
    """Whether `value` is a scalar, known or not, that a tensor can hold."""
    kind = type(value)
    if kind is Tensor or kind is float or kind is bool or kind is complex:
        return True
    return -(2**63) <= value < 2**63 if kind is int else isinstance(value, np.generic) and value.dtype in DTYPES


def make_tuple(kind: type, items: Sequence[Any]) -> tuple[Any, ...]:
    """A tuple or named tuple, made without running any of its class's code."""
    return tuple(items) if kind is tuple else tuple.__new__(kind, items)
