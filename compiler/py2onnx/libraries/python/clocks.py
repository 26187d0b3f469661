"""Clocks. A reading is a run-time number, to compute with and to print; the program is refused if more needs it."""

from __future__ import annotations

import datetime
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Location, Refusal
from py2onnx.ir import Node, Region, Value
from py2onnx.ir.influence import influenced
from py2onnx.ir.liveness import live_values
from py2onnx.kernels import draws
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import DECLINE, Composite, Interpreter, PyValue, Text

_HINT = "a reading may be printed or logged; for anything else, read the clock outside the compiled function"


class _Readings(dict[Value, tuple[str, tuple[Location, ...]]]):
    """The clock and the place of each."""


def _read(vm: Interpreter, name: str, dtype: type = np.float64) -> Tensor:
    """A draw stands in for it, since nothing folds or merges one."""
    reading = draws.uniform([])
    vm.scratch(_Readings)[reading.value] = (name, vm.stack())
    vm.finishers.append(_require_unneeded)
    return Tensor(op.Cast(reading, dtype).value, weak=True)


def _define_clock(name: str, dtype: type) -> None:
    @library.define(getattr(time, name))
    def read(vm: Interpreter) -> PyValue:
        return _read(vm, f"time.{name}", dtype)


for _name in ("time", "perf_counter", "monotonic", "process_time", "thread_time"):
    _define_clock(_name, np.float64)
    _define_clock(f"{_name}_ns", np.int64)


def _require_unneeded(vm: Interpreter, body: Region) -> None:
    readings = vm.scratch(_Readings)
    timed = influenced(body, readings)

    def guards_arithmetic(node: Node) -> bool:
        """As in `count / seconds` or `int(seconds)`, which do not fail on a real clock."""
        if node.op != "Check" or node.failure is None or node.inputs[0] not in timed:
            return False
        return issubclass(node.failure.kind, ArithmeticError) or "NaN" in node.failure.message

    def decides_the_run(node: Node) -> bool:
        """`max(times)` and `times[-1]` fail by the length of the list, whatever it holds."""
        by_length = node.op != "Check" and timed.intersection(node.inputs) == {*node.inputs[:1]}
        return node.failure is not None and not by_length

    for region in [body, *(region for node in body.walk() for region in node.regions)]:
        region.nodes = [node for node in region.nodes if not guards_arithmetic(node)]
    needed = live_values(body, body.results, decides_the_run)
    for reading, (name, stack) in readings.items():
        if reading in needed:
            raise Refusal(f"`{name}` cannot be compiled: a graph has no clock", _HINT, stack)


@library.define(time.strftime, time.ctime, time.asctime)
def _time_as_text(*args: object) -> PyValue:
    return Text()


# `datetime`


@dataclass(frozen=True, eq=False)
class _Time(Composite):
    """A `datetime`, `timedelta` or `struct_time` that comes from a reading."""

    seconds: PyValue
    python_type: Any

    def parts(self) -> Sequence[Any]:
        return (self.seconds,)

    def rebuild(self, parts: Sequence[Any]) -> _Time:
        return _Time(parts[0], self.python_type)

    @property
    def kind(self) -> object:
        return self.python_type


@library.define(vars(datetime.datetime)["now"], vars(datetime.datetime)["utcnow"], vars(datetime.date)["today"])
def _now(vm: Interpreter, cls: PyValue, tz: object = None) -> PyValue:
    return _Time(_read(vm, "datetime.now"), cls)


@library.define(time.localtime, time.gmtime)
def _fields(vm: Interpreter, seconds: object = None, /) -> PyValue:
    return _Time(_read(vm, "time.localtime"), time.struct_time)


@library.hook("call")
def _compute_with_time(vm: Interpreter, function: PyValue, args: Sequence[Any], kwargs: Mapping[str, Any]) -> PyValue:
    if function is datetime.timedelta and not args and isinstance(kwargs.get("seconds"), Tensor) and len(kwargs) == 1:
        return _Time(vm.binary("add", kwargs["seconds"], _read(vm, "datetime.timedelta")), function)  # only to print
    owner = getattr(function, "__objclass__", None)
    if owner not in (datetime.datetime, datetime.date, datetime.timedelta) or not isinstance(args[0], _Time):
        return DECLINE
    name, seconds = function.__name__, args[0].seconds
    if name in ("strftime", "isoformat", "ctime"):
        return Text()
    if name in ("total_seconds", "timestamp"):
        return seconds
    if name in ("__sub__", "__rsub__") and vm.type_of(args[1]) is args[0].python_type:
        return _Time(seconds, datetime.timedelta)  # the amount is of no account, since nothing may need it
    raise Refusal(f"`{owner.__name__}.{name}` cannot be compiled: a graph has no clock", _HINT)
