"""Callables that are known to be pure, and so are really called when their arguments are known."""

from __future__ import annotations

import collections.abc
import datetime
import decimal
import fractions
import pathlib
import re
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from py2onnx.libraries.python import effects
from py2onnx.libraries.python.common import COMPARISONS, origin_of
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DECLINE, Choice, Interpreter, PyValue, Text

_MODULES = frozenset(
    "math cmath re string textwrap unicodedata fractions decimal numbers statistics enum typing datetime pathlib "
    "struct keyword colorsys".split()
)
_FUNCTIONS = frozenset(
    {
        *(("builtins", name) for name in ("ord", "bytes")),
        *(("json", name) for name in ("loads", "dumps")),
        *(("posixpath", name) for name in ("join", "basename", "dirname", "split", "splitext", "normpath")),
        ("ast", "literal_eval"),
        ("sys", "intern"),
    }
)
_BUILT_IN_TYPES = (str, bytes, int, float, complex, bool, types.NoneType, slice, types.GenericAlias, types.UnionType)
_IMMUTABLE = (
    *(fractions.Fraction, decimal.Decimal, re.Pattern, re.Match, pathlib.PurePath, datetime.date, datetime.timedelta),
    *(types.GenericAlias, types.UnionType, typing.TypeVar),
)


def is_plain(vm: Interpreter, value: PyValue) -> bool:
    """Whether native code can be handed `vm.constant(value)`: it is known, and has no state in the heap."""
    if isinstance(value, tuple):
        return all(is_plain(vm, item) for item in tuple.__iter__(value))
    return vm.is_known(value) or isinstance(value, _IMMUTABLE) or type(value).__module__ == "typing"


def _is_pure(function: Any) -> bool:
    owner = getattr(function, "__objclass__", None)
    if isinstance(function, types.BuiltinMethodType) and function.__self__ is not None:
        owner = function.__self__ if isinstance(function.__self__, type) else type(function.__self__)
    module, name = origin_of(function)
    is_type_operator = owner is type and name in ("type.__or__", "type.__ror__", "type.mro")
    return owner in _BUILT_IN_TYPES or is_type_operator or module in _MODULES or (module, name) in _FUNCTIONS


@library.hook("call")
def call_really(vm: Interpreter, function: PyValue, args: Sequence[Any], kwargs: Mapping[str, Any]) -> PyValue:
    if (dropped := effects.intercept(vm, function, args)) is not DECLINE:  # pure modules have a few, as `date.today`
        return dropped
    if not _is_pure(function):
        return DECLINE
    owner = getattr(function, "__objclass__", None)
    compares = owner in (types.NoneType, bytes, slice) and function.__name__.strip("_") in COMPARISONS
    if compares and vm.type_of(args[-1]) is not owner:
        return NotImplemented
    # A function with source is inlined on run-time data. For any other, `call_now` pins a number and refuses a text.
    lenient = () if isinstance(function, types.FunctionType) else (Tensor, Text)
    given = [vm.narrow(value) for value in (*args, *kwargs.values())]
    for value in given:
        if isinstance(value, Choice) and lenient:
            vm.settle(value)
    if not all(isinstance(value, lenient) or is_plain(vm, value) for value in given):
        return DECLINE
    result = vm.call_now(function, args, kwargs)
    if isinstance(result, collections.abc.Iterator):  # its state would be outside the heap
        return parser.iterate(vm, tuple(result))
    return result
