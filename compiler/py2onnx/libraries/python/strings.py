"""Making strings. Known ones are really computed; one that shows run-time data is a `Text`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from py2onnx.errors import Raised
from py2onnx.libraries.python import objects, pure
from py2onnx.libraries.python.common import methods, really
from py2onnx.libraries.python.library import library
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DECLINE, Choice, Interpreter, PyValue, Rows, Text

_PERCENT_FIELD = re.compile(r"%(?:\((\w*)\))?[-#0 +]*[\d*]*(?:\.[\d*]*)?[a-zA-Z%]")
_RESHAPING = "upper lower title capitalize strip lstrip rstrip ljust rjust center zfill replace __mul__ __rmul__"
_FALLBACKS = {"__format__": "__format__ __str__ __repr__", "__str__": "__str__ __repr__", "__repr__": "__repr__"}


class _Unknown:
    """Stands for run-time data in a real `str.format`."""

    def __init__(self, sketch: str) -> None:
        self._sketch = sketch

    def __format__(self, spec: str) -> str:
        return self._sketch

    def __repr__(self) -> str:
        return self._sketch

    def __getattr__(self, name: str) -> _Unknown:
        return self

    def __getitem__(self, key: object) -> _Unknown:
        return self


def _decided(vm: Interpreter, value: PyValue) -> PyValue:
    """One of several known values is worth a branch for each. Any other choice is only run-time data."""
    value = vm.narrow(value)
    if isinstance(value, Choice):
        return vm.settle(value) if all(pure.is_plain(vm, option) for _, option in value.options) else Text()
    return value


def _shown(vm: Interpreter, value: PyValue, function: Callable[..., str], name: str, *spec: Any) -> PyValue:
    """`function(value, *spec)`, where `name` is the special method that it calls."""
    value = _decided(vm, value)
    for candidate in _FALLBACKS[name].split():
        method = parser.lookup(vm, vm.type_of(value), candidate)
        if objects.written_by_user(vm, method):
            return vm.call(method, value, *(spec if candidate == "__format__" else ()))
        if method is not vars(object)[candidate]:
            break
    if isinstance(value, BaseException):
        return _message(value, function)
    if pure.is_plain(vm, value) and vm.is_known(*spec):
        return vm.call_now(function, (value, *spec))
    return value if isinstance(value, Text) and function is not repr else Text()


def _message(error: BaseException, function: Callable[..., str]) -> str | Text:
    text = function(error)
    return Text(text) if any(isinstance(argument, Text) for argument in error.args) else text


@library.define(*methods("__str__", BaseException))
def message(self: PyValue, /) -> PyValue:
    return _message(self, BaseException.__str__)


@library.define(str)
def to_string(vm: Interpreter, object: object = "", *decoding: PyValue, **options: PyValue) -> PyValue:
    if decoding or options:
        return vm.call_now(str, (object, *decoding), options)
    return _shown(vm, object, str, "__str__")


@library.define(repr)
def represent(vm: Interpreter, value: object, /) -> PyValue:
    return _shown(vm, value, repr, "__repr__")


@library.define(ascii)
def represent_in_ascii(vm: Interpreter, value: object, /) -> PyValue:
    text = vm.settle(represent(vm, value))
    return text.encode("ascii", "backslashreplace").decode() if isinstance(text, str) else text


@library.define(format)
def format_value(vm: Interpreter, value: object, spec: PyValue = "", /) -> PyValue:
    return _shown(vm, value, format, "__format__", spec)


@library.define(object.__repr__, object.__str__)
def default_representation(self: PyValue, /) -> PyValue:
    return Text()


def _field(vm: Interpreter, value: PyValue) -> PyValue:
    value = _decided(vm, value)
    if isinstance(value, BaseException):
        value = _message(value, str)
    if pure.is_plain(vm, value):
        return vm.constant(value, "formatting")
    return _Unknown(str(value if isinstance(value, Text) else Text()))


@library.define(str.format)
def format_fields(vm: Interpreter, self: PyValue, /, *args: object, **kwargs: object) -> PyValue:
    if isinstance(self, Text):
        return self
    fields, named = [_field(vm, value) for value in args], {name: _field(vm, v) for name, v in kwargs.items()}
    if not any(isinstance(field, _Unknown) for field in (*fields, *named.values())):
        return really(str.format, self, *fields, **named)
    try:
        return Text(self.format(*fields, **named))
    except ValueError:  # a width is unknown too
        return Text(self)
    except LookupError as error:
        raise Raised(error) from None


@library.define(str.format_map)
def format_map(vm: Interpreter, self: PyValue, mapping: PyValue, /) -> PyValue:
    return format_fields(vm, self, **vm.entries(vm.call(dict, mapping)))


@library.define(str.__mod__)
def interpolate(vm: Interpreter, self: PyValue, values: object, /) -> PyValue:
    values = _decided(vm, values)
    if isinstance(self, Text):
        return self
    if isinstance(values, dict):
        named = {name: _field(vm, value) for name, value in vm.entries(values).items()}
        fields, whole = list(named.values()), named
    else:
        fields = [_field(vm, value) for value in (values if isinstance(values, tuple) else (values,))]
        named, whole = {}, tuple(fields)  # type: ignore[assignment]
    if not any(isinstance(field, _Unknown) for field in fields):
        return really(str.__mod__, self, whole)
    remaining = iter(fields)

    def fill(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        return str(named.get(match[1], Text()) if match[1] else next(remaining, Text()))

    return Text(_PERCENT_FIELD.sub(fill, self))


@library.define(str.__add__)
def concatenate(self: PyValue, other: PyValue, /) -> PyValue:
    if not isinstance(other, (str, Text)):
        return NotImplemented
    return str.__add__(self, other) if isinstance(self, str) and isinstance(other, str) else Text(f"{self}{other}")


@library.define(*methods("__eq__ __ne__ __lt__ __le__ __gt__ __ge__", str))
def compare(self: PyValue, other: PyValue, /) -> PyValue:
    return DECLINE if isinstance(other, (str, Text)) else NotImplemented


@library.define(str.join)
def join(vm: Interpreter, self: PyValue, iterable: PyValue, /) -> PyValue:
    items = vm.items(iterable)
    if isinstance(items, Rows) or isinstance(self, Text):
        return Text()
    pieces = [_decided(vm, item) for item in items]
    text = really(self.join, [str(piece) if isinstance(piece, Text) else piece for piece in pieces])
    return Text(text) if any(isinstance(piece, Text) for piece in pieces) else text


@library.define(*methods(_RESHAPING, str))
def reshape(vm: Interpreter, self: PyValue, /, *args: PyValue) -> PyValue:
    return DECLINE if vm.is_known(self, *args) else Text(str(self))


@library.define(str.__getitem__)
def get_item(vm: Interpreter, self: PyValue, index: PyValue, /) -> PyValue:
    if vm.is_known(self, index):
        return vm.call_now(str.__getitem__, (self, index))
    return Text() if isinstance(self, Text) or isinstance(index, slice) else vm.getitem(tuple(self), index)


@library.define(str.__iter__)
def iterate(vm: Interpreter, self: PyValue, /) -> PyValue:
    return parser.iterate(vm, tuple(vm.constant(self, "a loop over characters")))


def _digits(function: Callable[[int], str]) -> Callable[..., Any]:
    @library.define(function)
    def show(vm: Interpreter, number: PyValue, /) -> PyValue:
        return vm.call_now(function, (number,)) if vm.is_known(number) else Text()

    return show


for _each in (bin, oct, hex, chr):
    _digits(_each)
