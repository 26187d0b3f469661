"""Effects on the world. Messages leave nothing in the graph; all else is refused, never frozen into a constant."""

from __future__ import annotations

import ast
import builtins
import contextlib
import gc
import logging
import os
import pprint
import sys
import traceback
import warnings
from collections.abc import Sequence

from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.python.common import methods, origin_of
from py2onnx.libraries.python.library import library
from py2onnx.parser.interface import DECLINE, Conflict, Interpreter, Marker, PyValue

_LOOKUPS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.Constant, ast.Tuple, ast.List, ast.UnaryOp)
_LOGGING = "debug info warning warn error exception critical fatal log"
_PASS_IT_IN = "do it outside the compiled function, and pass the result in as an argument"
_FILES = ("a graph cannot read or write files", _PASS_IT_IN)
_CLOCK = ("a graph has no clock", "read the clock outside the compiled function")
_SECRET = ("a graph's random numbers are not fit for secrets", _PASS_IT_IN)
_SYSTEM = ("a graph cannot reach the operating system", _PASS_IT_IN)
_NETWORK = ("a graph cannot use the network", _PASS_IT_IN)
_THREADS = ("a graph cannot start or wait for threads, processes or tasks", "call the function directly, in a loop")
_NATIVE = ("a graph cannot call native code", _PASS_IT_IN)
_REFUSED_MODULES = {
    **dict.fromkeys("io shutil tempfile glob pickle shelve csv gzip zipfile tarfile sqlite3 mmap".split(), _FILES),
    **dict.fromkeys("time timeit".split(), _CLOCK),
    **dict.fromkeys("secrets uuid".split(), _SECRET),
    **dict.fromkeys("os posix nt genericpath subprocess signal platform getpass".split(), _SYSTEM),
    **dict.fromkeys("socket ssl http urllib requests".split(), _NETWORK),
    **dict.fromkeys("threading thread multiprocessing concurrent asyncio queue".split(), _THREADS),
    **dict.fromkeys("ctypes cffi".split(), _NATIVE),
}
_READING_THE_CLOCK = frozenset({"now", "utcnow", "today"})


@library.define(
    *(print, pprint.pprint, pprint.pp, traceback.print_exc, traceback.print_stack),
    *(warnings.warn, warnings.simplefilter, warnings.filterwarnings, gc.enable, gc.disable, logging.basicConfig),
    *(getattr(logging, name) for name in _LOGGING.split() if hasattr(logging, name)),
    *methods(f"{_LOGGING} setLevel", logging.Logger, logging.LoggerAdapter),
)
def say_nothing(*args: object, **kwargs: object) -> None:
    pass


@library.define(gc.collect)
def collect_garbage(generation: object = 2) -> PyValue:
    return Conflict("the result of `gc.collect()` cannot be compiled")


@library.define(warnings.catch_warnings)
def catch_warnings(vm: Interpreter, *, record: bool = False, **options: object) -> PyValue:
    if record:
        raise Refusal("a graph gives no warnings to record", "leave out `record=True`")
    return vm.call(contextlib.nullcontext)


@library.define(logging.getLogger)
def get_logger(name: str | None = None) -> PyValue:
    return logging.getLogger(name)


@library.define(logging.Logger.isEnabledFor)
def is_enabled(self: PyValue, level: int) -> PyValue:
    return self.isEnabledFor(level)


@library.define(sys.exit)
def exit_(vm: Interpreter, status: object = None, /) -> None:
    vm.call(_raise, vm.call(SystemExit, status))


def _raise(error: BaseException) -> None:
    raise error


def _refusal(name: str, reason: tuple[str, str]) -> Refusal:
    return Refusal(f"`{name}` cannot be compiled: {reason[0]}", reason[1])


def intercept(vm: Interpreter, function: PyValue, args: Sequence[PyValue]) -> PyValue:
    """Drop a write to the console, and refuse any other effect. DECLINE where none is known."""
    module, name = origin_of(function)
    method = name.rpartition(".")[2]
    receiver = args[0] if args else None
    for stream in (receiver, getattr(function, "__self__", None) if module else None):
        if method in ("write", "flush") and any(stream is s for s in (sys.stdout, sys.stderr)):
            return None if method == "flush" else Conflict("the result of `write` cannot be compiled")
    if receiver is os.environ or function is os.getenv:
        if _is_a_switch(vm, method):
            return vm.call_now(function, args)
        raise _refusal("os.environ", ("a graph cannot read the environment", _PASS_IT_IN))
    if module == "datetime" and method in _READING_THE_CLOCK:
        raise _refusal(name, _CLOCK)
    if module == "pathlib" and name.startswith(("Path.", "PathBase.")) and not method.startswith("_"):
        raise _refusal(name, _FILES)
    if module in _REFUSED_MODULES and _is_installed(vm, function):
        shown = {"posix": "os", "nt": "os", "genericpath": "os.path"}.get(module, module)
        raise _refusal("open" if function is open else f"{shown}.{name}", _REFUSED_MODULES[module])
    return DECLINE


def _is_a_switch(vm: Interpreter, method: str) -> bool:
    """A supported package's own settings are read when the program is compiled, as its globals are."""
    caller = vm.frame.filename
    return method in ("get", "getenv", "__contains__") and vm.is_library(caller) and "-packages" in caller


def _is_installed(vm: Interpreter, function: PyValue) -> bool:
    """False for a module of the user's that only shares its name with one of the standard library."""
    filename = getattr(sys.modules.get(getattr(function, "__module__", None) or ""), "__file__", None)
    return filename is None or vm.is_library(filename) or "-packages" in filename


library.refuse(input, breakpoint, because="a graph cannot ask for input", hint="pass the value in as an argument")
_NO_SOURCE = "code that is made from a string has no source to compile"
_WRITE_IT_OUT = "write the code out, or look the function up in a dict"
library.refuse(exec, compile, builtins.__import__, because=_NO_SOURCE, hint=_WRITE_IT_OUT)


@library.define(eval)
def evaluate_text(vm: Interpreter, source: PyValue, /, *scopes: object) -> PyValue:
    """A lookup by a known name, as in `eval("F." + name)`. Variables may be gone: no source is seen to read them."""
    refusal = Refusal(f"`eval` cannot be compiled: {_NO_SOURCE}", _WRITE_IT_OUT)
    if scopes or not isinstance(source, str):
        raise refusal
    try:
        tree = ast.parse(source.strip(), mode="eval").body
    except SyntaxError as error:
        raise Raised(error) from None
    variables = vm.frame.cells
    for node in ast.walk(tree):
        name = node.id if isinstance(node, ast.Name) else ""
        is_lost = name in variables and (name != "self" or isinstance(vm.heap.get(variables[name]), Marker))
        if is_lost or (isinstance(node, ast.expr) and not isinstance(node, _LOOKUPS)):
            raise refusal
        ast.copy_location(node, vm.frame.node)
    vm.scratch(_Evaluated).append(tree)
    return vm.evaluate(tree)


class _Evaluated(list[ast.expr]):
    """Kept alive, since a frame remembers locations by the identities of nodes."""


library.refuse(
    *(locals, globals, dir, sys._getframe),
    because="a graph cannot look at the program's own variables",
    hint="keep the values in a dict",
)
