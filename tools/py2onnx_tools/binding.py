"""Matching `--input NAME=SPEC` and `--example` with the parameters of the user's function."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any

from py2onnx.errors import suggestion
from py2onnx.program.specs import Spec, spec
from py2onnx_tools.errors import CommandError
from py2onnx_tools.target import Target


def parse_inputs(texts: Sequence[str]) -> dict[str, Spec]:
    specs = {}
    for text in texts:
        name, equals, rest = (part.strip() for part in text.partition("="))
        if not equals or not name.isidentifier():
            raise CommandError(f"--input takes NAME=SPEC, not {text!r}", "for example --input 'x=float32[batch,3]'")
        if name in specs:
            raise CommandError(f"--input gives `{name}` twice")
        try:
            specs[name] = dataclasses.replace(spec(rest), name=name)
        except ValueError as error:
            raise CommandError(f"--input {name}: {error}") from None
    return specs


def bind(target: Target, specs: dict[str, Spec], example: Sequence[Any]) -> list[Any]:
    """The positional arguments: the example's, with each spec in its parameter's place."""
    parameters = _parameters(target.model)
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    takes_more = any(p.kind == p.VAR_POSITIONAL for p in parameters)
    names = [p.name for p in positional]
    listing = f"`{target.name}` takes ({', '.join(names)})"

    if len(example) > len(names) and not takes_more:
        raise CommandError(f"the example has {len(example)} arguments, but {listing}")
    for name in specs:
        if any(p.name == name and p.kind == p.KEYWORD_ONLY for p in parameters):
            raise CommandError(f"`{name}` is keyword-only", "compile a function that passes it on")
        if name not in names and not takes_more:
            raise CommandError(f"there is no parameter `{name}`: {listing}{suggestion(name, names)}")

    given = dict(zip(names, example)) | {name: value for name, value in specs.items() if name in names}
    more = [*example[len(names) :], *(value for name, value in specs.items() if name not in names)]
    if missing := [p.name for p in positional if p.name not in given and p.default is p.empty]:
        raise CommandError(
            f"nothing is given for {', '.join(f'`{name}`' for name in missing)}: {listing}",
            f"add --input '{missing[0]}=float32[batch,3]' with its real type, or --example NAME",
        )
    while positional and not more and positional[-1].name not in given:
        positional.pop()
    return [given.get(p.name, p.default) for p in positional] + more


def _parameters(model: Any) -> list[inspect.Parameter]:
    """Those of `__call__`, unless it only passes `*args` on to `forward`, as a link's does."""
    parameters = [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
    for function in (model, getattr(model, "forward", model)):
        with contextlib.suppress(TypeError, ValueError):
            parameters = list(inspect.signature(function).parameters.values())
        if not parameters or parameters[0].kind != inspect.Parameter.VAR_POSITIONAL:
            break
    return parameters
