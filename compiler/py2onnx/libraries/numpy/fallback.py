"""What becomes of a NumPy callable that has no definition: it is called now, inlined from its source, or refused."""

from __future__ import annotations

import inspect
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from py2onnx.errors import Refusal
from py2onnx.libraries.numpy.library import library, require_bare
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue

_OUTSIDE = "do this outside the compiled function, and pass the result in as an argument"
_REPLACE = "give a Python version of it in `substitutions`, or call it outside and pass its result in as an argument"
_DESCRIPTIONS = (np.dtype, np.finfo, np.iinfo)  # immutable objects, whose methods are pure
_PURE_CLASSES = (*_DESCRIPTIONS, np.generic)
# The parts of NumPy that only compute. The rest test, build, read files, or draw random numbers.
_COMPUTING = (
    *("numpy._core", "numpy._utils", "numpy.dtypes", "numpy.exceptions", "numpy.fft", "numpy.linalg"),
    *("numpy.lib._", "numpy.lib.array_utils", "numpy.lib.scimath", "numpy.lib.stride_tricks", "numpy.polynomial"),
)
_DISPATCHER = type(np.sum)
_UNDER_ERRSTATE = np.errstate()(abs).__code__  # of any function that `errstate` has decorated

library.refuse(
    *(np.load, np.loadtxt, np.genfromtxt, np.fromfile, np.fromregex, np.memmap, np.info, np.show_config),
    *(np.save, np.savetxt, np.savez, np.savez_compressed, np.ndarray.tofile, np.ndarray.dump, np.show_runtime),
    because="a graph cannot read or write files",
    hint=_OUTSIDE,
)
library.refuse(
    *(np.seterr, np.geterr, np.seterrcall, np.geterrcall, np.setbufsize, np.getbufsize),
    *(np.set_printoptions, np.get_printoptions, np.printoptions),
    because="a graph has no part in NumPy's global settings",
    hint="call it outside the compiled function",
)
library.refuse(
    *(np.ndarray.resize, np.ndarray.setflags, np.ndarray.setfield, np.ndarray.byteswap),
    *(np.nested_iters, np.shares_memory, np.may_share_memory),
    because="it depends on how an array lies in memory, which a graph does not define",
)
library.refuse(np.matrix, np.asmatrix, np.bmat, np.recarray, because="only plain arrays are supported")
library.refuse(np.datetime64, np.frompyfunc, because="a graph holds booleans, integers and floats")


@library.hook("packages")
def _packages() -> list[types.ModuleType]:
    return [np]


def _home(function: Any) -> str:
    """The module that defines `function`, or the class that it is a method of."""
    owner = getattr(function, "__objclass__", None)
    if isinstance(function, (types.BuiltinMethodType, types.MethodWrapperType)):
        if not isinstance(function.__self__, (types.ModuleType, type(None))):
            owner = function.__self__ if isinstance(function.__self__, type) else type(function.__self__)
    is_routine = isinstance(function, (type, _DISPATCHER)) or inspect.isroutine(function)
    return str(getattr(owner or (function if is_routine else type(function)), "__module__", ""))


@library.hook("call")
def _call(vm: Interpreter, function: PyValue, args: Sequence[Any], kwargs: Mapping[str, Any]) -> PyValue:
    if isinstance(function, types.FunctionType) and function.__code__ is _UNDER_ERRSTATE:
        closure = inspect.getclosurevars(function).nonlocals
        return vm.apply(_decorate(closure["self"], closure["func"]), args, kwargs)
    home = _home(function)
    if home.partition(".")[0] != "numpy":
        return DECLINE
    name = f"`{parser.name_of(function)}`"
    if home != "numpy" and not home.startswith(_COMPUTING):
        raise Refusal(f"{name} is not supported")
    if _is_pure(function, args, kwargs) and vm.is_known(
        *(a for a in args if not isinstance(a, _DESCRIPTIONS)), *kwargs.values()
    ):
        return library.call_now(vm, function, args, kwargs)
    if isinstance(function, _DISPATCHER):
        require_bare(vm, name, *args, *kwargs.values())
        return _inline(vm, function, args, kwargs)
    if isinstance(function, (np.ufunc, types.BuiltinFunctionType, types.MethodDescriptorType)):
        raise _unsupported(function)
    return DECLINE


def _is_pure(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether a call changes nothing, and gives plain data. All that write in place have definitions."""
    if kwargs.get("out") is not None:
        return False
    if isinstance(function, type):
        return issubclass(function, _PURE_CLASSES)
    if isinstance(function, types.FunctionType) and "." in function.__qualname__:
        return bool(args) and isinstance(args[0], _DESCRIPTIONS)
    if isinstance(function, np.ufunc):
        return len(args) <= function.nin
    name = getattr(function, "__name__", "_")
    return not name.startswith("_") or (name.endswith("__") and not name.startswith(("__set", "__del", "__init")))


def _inline(vm: Interpreter, function: PyValue, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]) -> PyValue:
    if not isinstance(function._implementation, types.FunctionType):
        raise _unsupported(function)
    try:
        return vm.apply(function._implementation, args, kwargs)
    except Refusal as refusal:
        if refusal.stack[:1] not in ((), vm.stack()[:1]):
            raise  # in a function of the user's that NumPy called back
        raise Refusal(_unsupported(function).cause, _REPLACE, remedies=refusal.remedies) from None


def _unsupported(function: Any) -> Refusal:
    return Refusal(f"`{parser.name_of(function)}` is not supported on values that are known only at run time", _REPLACE)


def _require_silent(modes: Iterable[Any]) -> None:
    if any(mode in ("raise", "call", "log") for mode in modes):
        raise Refusal("`numpy.errstate` cannot make a graph react to floating-point errors", "test with `np.isfinite`")


@library.define(np.errstate, plain=True)
def _errstate(vm: Interpreter, **modes: str) -> PyValue:
    """A graph neither warns nor raises on a floating-point error, so the quiet modes have nothing to change."""
    _require_silent(modes.values())
    return vm.call_now(np.errstate, (), modes)


@library.define(np.errstate.__enter__, np.errstate.__exit__, plain=True)
def _enter_or_exit(self: PyValue, *exception: object) -> PyValue:
    _require_silent(getattr(self, slot, None) for slot in type(self).__slots__)


@library.define(np.errstate.__call__, plain=True)
def _decorate(self: PyValue, func: PyValue) -> PyValue:
    _enter_or_exit(self)
    return func
