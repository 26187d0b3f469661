"""Binding a call's arguments, by position or by keyword, as the compiled function does."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from py2onnx.errors import suggestion
from py2onnx.program.fingerprints import label

_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class Signature:
    """A program's arguments are the example's positional ones, and then its `keywords`."""

    positional: tuple[str, ...] = ()  # the function's parameters that a call can fill by position
    positional_only: int = 0  # how many of them take no keyword
    keywords: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)  # those that are plain values, and so can be stored

    def names(self, count: int) -> list[str | int]:
        """For each of `count` arguments, its parameter; or its position, if it goes to `*args`."""
        return [*map(self._name_at, range(count - len(self.keywords))), *self.keywords]

    def takes(self, keyword: str) -> bool:
        return keyword in self.keywords or keyword in self.positional[self.positional_only :]

    def bind(self, labels: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[Any]:
        """The value of each of the program's arguments, which errors call `labels`."""
        if not kwargs and not self.keywords and len(args) == len(labels):
            return args
        names = self.names(len(labels))
        takes = f"the program takes {len(labels)} argument{'' if len(labels) == 1 else 's'} ({', '.join(labels)})"
        given = {self._name_at(index): value for index, value in enumerate(args)}
        for name, value in kwargs.items():
            if name in self.positional[: self.positional_only]:
                raise TypeError(f"`{name}` can only be passed by position")
            if name in given:
                raise TypeError(f"the program got two values for `{name}`")
            given[name] = value
        for key, value in given.items():
            if key in names:
                continue
            if key in self.defaults:
                self._require_default(str(key), value)
            elif key in kwargs:
                raise TypeError(f"{takes}, and none is called `{key}`{suggestion(str(key), labels)}")
            else:
                raise TypeError(f"{takes}, but got {len(args) + len(kwargs)}")
        values: dict[Any, Any] = {**self.defaults, **given}
        if missing := [text for text, name in zip(labels, names) if name not in values]:
            raise TypeError(f"{takes}, but got {len(given)}: `{missing[0]}` is missing")
        return [values[name] for name in names]

    def _name_at(self, position: int) -> str | int:
        return self.positional[position] if position < len(self.positional) else position

    def _require_default(self, name: str, value: Any) -> None:
        default = self.defaults[name]
        if not _is_plain(value) or repr(value) != repr(default):
            raise TypeError(
                f"the example left `{name}` out, so its default, {label(default)}, is part of the program; "
                "compile it again with an example of it"
            )


def split(values: Sequence[Any], keywords: Sequence[str]) -> tuple[Sequence[Any], dict[str, Any]]:
    """A program's arguments as the `args` and `kwargs` of a call."""
    count = len(values) - len(keywords)
    return values[:count], dict(zip(keywords, values[count:]))


def parameters_of(model: Any) -> list[inspect.Parameter]:
    """Those of `__call__`, unless it only passes `*args` on to `forward`, as a module's does."""
    parameters = [_Parameter("args", _Parameter.VAR_POSITIONAL)]
    for function in (model, model if inspect.isroutine(model) else getattr(model, "forward", model)):
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            continue
        if not parameters or parameters[0].kind not in _VARIADIC:
            break
    return parameters


def signature_of(model: Any, keywords: Sequence[str]) -> Signature:
    parameters = parameters_of(model)
    return Signature(
        tuple(p.name for p in parameters if p.kind in _POSITIONAL),
        sum(p.kind is p.POSITIONAL_ONLY for p in parameters),
        tuple(keywords),
        {p.name: p.default for p in parameters if _is_plain(p.default)},
    )


def input_names(model: Any, count: int, keywords: Sequence[str]) -> list[str]:
    """For `count` positional arguments and `keywords`. Items of `*xs` are `xs.0`, `xs.1` and so on."""
    parameters = parameters_of(model)
    names = [p.name for p in parameters if p.kind in _POSITIONAL]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    return [*names[:count], *(f"{rest}.{index}" for index in range(count - len(names))), *keywords]


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str, bytes)
