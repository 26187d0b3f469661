"""What becomes of a call into SciPy: its definition is found by name, or it is made now, or it is refused.

SciPy's source is never compiled. Nearly all of it ends in native code, after layers of dispatch.
"""

from __future__ import annotations

import inspect
import sys
import types
from typing import Any

import numpy as np
import scipy

from py2onnx.errors import Refusal
from py2onnx.libraries.library import Args, Keywords
from py2onnx.libraries.scipy.library import Named, library, named
from py2onnx.ops import Tensor
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue

# The packages that only compute, each before those that lend it names. The others read files or wrap BLAS.
_COMPUTING = (
    *("special", "linalg", "signal.windows", "signal", "ndimage", "spatial.distance", "spatial.transform", "spatial"),
    *("stats", "fft", "fftpack", "interpolate", "integrate", "optimize", "constants", "cluster.vq"),
    *("cluster.hierarchy", "sparse.csgraph"),
)
_SOURCES_OF_CHANCE = frozenset({"rng", "random_state", "seed"})
_SETTINGS = ("set_", "seterr", "geterr", "errstate", "register_", "skip_backend", "show_options", "test", "rvs")
_HINT = "call it outside the compiled function, or give a Python function for it in `substitutions`"


@library.hook("packages")
def packages() -> list[types.ModuleType]:
    return [scipy]


def _is_scipys(thing: Any) -> bool:
    """Whether a function, a class or an object's class is defined in SciPy."""
    is_routine = isinstance(thing, type) or inspect.isroutine(thing)
    return str(getattr(thing if is_routine else type(thing), "__module__", "")).partition(".")[0] == "scipy"


def _public_path(thing: Any) -> str | None:
    """Such as `signal.lfilter`, or `stats.norm` for that distribution."""
    is_distribution = type(thing).__name__.endswith("_gen")
    name = type(thing).__name__.removesuffix("_gen") if is_distribution else getattr(thing, "__name__", "")
    for package in _COMPUTING:
        module = sys.modules.get(f"scipy.{package}")
        found = vars(module).get(name) if module and name in module.__all__ else None
        if found is thing or (is_distribution and type(found) is type(thing)):
            return f"{package}.{name}"
    return None


def _is_pure(function: Any, path: str) -> bool:
    if path.rpartition(".")[2].startswith(_SETTINGS):
        return False
    try:
        return not _SOURCES_OF_CHANCE & inspect.signature(function).parameters.keys()
    except ValueError:
        return True


@library.hook("call")
def call(vm: Interpreter, function: PyValue, args: Args, kwargs: Keywords) -> PyValue:
    function = function.real if isinstance(function, Named) else function  # as inlined definitions call it
    is_exception = isinstance(function, type) and issubclass(function, BaseException)
    if not _is_scipys(function) or isinstance(function, np.ufunc) or is_exception:
        return DECLINE
    owner, _, member = getattr(function, "__qualname__", "").rpartition(".")
    if owner.endswith("_frozen") and hasattr(args[0], "dist"):
        return DECLINE  # it only passes its parameters on to the distribution
    path = _public_path(function)
    if path is None and owner and args and _is_scipys(args[0]) and (receiver := _public_path(args[0])):
        path, function, args = f"{receiver}.{member}", types.MethodType(function, args[0]), args[1:]
    if path is None:
        name = f"{owner}.{member}".lstrip(".") or type(function).__name__
        raise Refusal(f"SciPy's `{name}` is not supported", _HINT)
    [stand_in] = named(path)
    if implementation := vm.registry.find(stand_in):
        return implementation.run(vm, args, kwargs)
    if not _is_pure(function, path):
        raise Refusal(f"`scipy.{path}` cannot be compiled: its result depends on more than its arguments", _HINT)
    # The numbers that design a filter or a window, such as a sampling rate, are worth pinning.
    is_design = path.startswith("signal.")
    data = [x for x in (*args, *kwargs.values()) if not (is_design and isinstance(x, Tensor) and x.weak)]
    if not vm.is_known(*data):
        raise Refusal(f"`scipy.{path}` is not supported on values that are known only at run time", _HINT)
    return library.call_now(vm, stand_in, args, kwargs)
