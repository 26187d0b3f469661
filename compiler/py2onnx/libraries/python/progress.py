"""`tqdm`: a progress bar leaves nothing in the graph. It is known by name, since a program may import it late."""

from __future__ import annotations

import types
from collections.abc import Mapping, Sequence
from typing import Any

from py2onnx.errors import Refusal
from py2onnx.libraries.python.common import origin_of
from py2onnx.libraries.python.library import library
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue


class _Bar:
    def __init__(self, iterable: Any = None, desc: Any = None, total: Any = None, *style: Any, **options: Any) -> None:
        self.iterable, self.desc, self.disable = iterable, desc, options.get("disable", False)
        self._total, self._count = total, options.get("initial", 0)

    @property
    def total(self) -> Any:
        return len(self.iterable) if self._total is None and hasattr(self.iterable, "__len__") else self._total

    @total.setter
    def total(self, total: Any) -> None:
        self._total = total

    @property
    def n(self) -> Any:
        if self.iterable is not None or self.disable is None:
            _not_kept("n")  # it depends on when the bar was last drawn, or on the terminal
        return self._count

    @n.setter
    def n(self, count: Any) -> None:
        self._count = count

    def update(self, n: Any = 1) -> None:
        if not self.disable:
            self._count += n

    def reset(self, total: Any = None) -> None:
        self._count, self._total = 0, self._total if total is None else total

    def __iter__(self) -> Any:
        return iter(self.iterable)

    def __reversed__(self) -> Any:
        return reversed(self.iterable)

    def __len__(self) -> Any:
        return len(self.iterable) if hasattr(self.iterable, "__len__") else self._total

    def __enter__(self) -> _Bar:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __getattr__(self, name: str) -> None:
        _not_kept(name)

    def _show(self, *args: object, **kwargs: object) -> None:
        pass

    set_description = set_description_str = set_postfix = set_postfix_str = _show
    write = refresh = clear = display = unpause = close = _show


@library.define()
def _not_kept(name: str) -> None:
    raise Refusal(f"`{name}` of a progress bar cannot be compiled", "keep the value in a variable of your own")


@library.hook("call")
def _call(vm: Interpreter, function: PyValue, args: Sequence[Any], kwargs: Mapping[str, Any]) -> PyValue:
    module, name = origin_of(function)
    if module != "tqdm":
        return DECLINE
    if isinstance(function, type) and hasattr(function, "set_postfix"):
        return vm.apply(_Bar, args, kwargs)
    if isinstance(function, types.FunctionType) and name == "tqdm.write":
        return None
    if args and not vm.heap.birth(args[0]) and name.startswith("tqdm") and name.rpartition(".")[2] in _SHOWING:
        return None  # on a bar that was made outside the program
    return DECLINE


_SHOWING = frozenset({"update", *(name for name, member in vars(_Bar).items() if member is _Bar._show)})
