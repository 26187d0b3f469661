"""Matching `--input NAME=SPEC` and `--example` with the parameters of the user's function."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from py2onnx.errors import suggestion
from py2onnx.program.signature import parameters_of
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


def shape_hint(specs: dict[str, Spec]) -> str | None:
    """For a failure that may come of `x=(1,8)`, which is two numbers, typed for an array."""
    for name, given in specs.items():
        sizes = given.value
        if isinstance(sizes, tuple | list) and sizes and all(type(n) is int or n is None for n in sizes):
            shape = ",".join("?" if n is None or n < 0 else str(n) for n in sizes)
            kind, meant = type(sizes).__name__, f"{name}=float32[{shape}]"
            return f"`{name}={given.text}` is a {kind} of numbers; for an array, write --input '{meant}'"
    return None


def parameter_names(target: Target, args: Sequence[Any]) -> list[str]:
    """The name of each of `args`, the last of which are the target's keywords."""
    positional = [p.name for p in parameters_of(target.model) if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    more = [getattr(value, "name", None) if isinstance(value, Spec) else "" for value in args[len(positional) :]]
    return [*[*positional, *(name or "" for name in more)][: len(args) - len(target.keywords)], *target.keywords]


def bind(
    target: Target, specs: dict[str, Spec], example: Sequence[Any] | dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The positional arguments and the keywords: the example's, with each spec in its parameter's place."""
    named, example = (example | specs, []) if isinstance(example, dict) else (specs, example)
    parameters = parameters_of(target.model)
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    keyword_only = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
    takes_more = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters) and not takes_more
    names, known = [p.name for p in positional], [p.name for p in (*positional, *keyword_only)]
    listing = f"`{target.name}` takes ({', '.join(known)})"

    if len(example) > len(names) and not takes_more:
        raise CommandError(f"the example has {len(example)} arguments, but {listing}")
    others = {name: value for name, value in named.items() if name not in names}
    keywords = {name: value for name, value in others.items() if name in known or takes_any_keyword}
    given = dict(zip(names, example)) | {name: value for name, value in named.items() if name in names}
    more = [*example[len(names) :], *(value for name, value in others.items() if name not in keywords)]
    if not takes_more and (unknown := [name for name in others if name not in keywords]):
        raise CommandError(f"there is no parameter `{unknown[0]}`: {listing}{suggestion(unknown[0], known)}")
    required = (p.name for p in (*positional, *keyword_only) if p.default is p.empty)
    if missing := [name for name in required if name not in given and name not in keywords]:
        raise CommandError(
            f"nothing is given for {', '.join(f'`{name}`' for name in missing)}: {listing}",
            f"add --input '{missing[0]}=float32[batch,3]' with its real type, or --example NAME",
        )
    while positional and not more and positional[-1].name not in given:
        positional.pop()
    return [given.get(p.name, p.default) for p in positional] + more, keywords
