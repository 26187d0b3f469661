"""The calls that are tried besides the example: other examples, the user's values, and the edges of ints and bools."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from py2onnx.errors import suggestion
from py2onnx.program.specs import Pattern, Spec
from py2onnx_tools.errors import CommandError
from py2onnx_tools.samples import Sampler

_FORMS = "write values as n=0,1,8, or a range as n=2..6 or x=-0.5..0.5"


@dataclass(frozen=True)
class Choices:
    """One `--values`: a list, or the two ends of a range."""

    values: tuple[Any, ...]
    is_range: bool

    def samples(self) -> list[Any]:
        """Of a range: its ends and its middle."""
        if not self.is_range:
            return list(self.values)
        low, high = self.values
        if isinstance(low + high, int):
            return list(dict.fromkeys([low, high, (low + high) // 2]))
        return [float(low), float(high), (low + high) / 2]


@dataclass(frozen=True)
class Trial:
    sampler: Sampler
    values: Mapping[int, Any] = field(default_factory=dict)  # of arguments, by position
    sizes: Mapping[str, int] = field(default_factory=dict)  # of dimensions
    asked_as: str = ""  # the option by which the user asked for it. One that we made up may be passed over.

    def draw(self, seed: int, resize: Callable[[str, int], int]) -> list[Any]:
        args = self.sampler.draw(seed, lambda name, size: self.sizes.get(name, resize(name, size)))
        return [self.values.get(position, value) for position, value in enumerate(args)]


def parse_values(texts: Sequence[str]) -> dict[str, Choices]:
    found = {}
    for text in texts:
        name, _, rest = (part.strip() for part in text.partition("="))
        ends = re.fullmatch(r"(.+?)\.\.(.+)", rest)
        words = ends.groups() if ends else rest.strip("[]()").rstrip(", ").split(",")
        try:
            values = tuple(ast.literal_eval(word.strip().capitalize()) for word in words)
        except (ValueError, SyntaxError):
            values = ()
        if not name.isidentifier() or not values or not all(isinstance(value, int | float) for value in values):
            raise CommandError(f"cannot read --values {text!r}", _FORMS)
        if ends and values[0] > values[1]:
            raise CommandError(f"--values {text}: the range is empty")
        if name in found:
            raise CommandError(f"--values gives `{name}` twice")
        found[name] = Choices(values, bool(ends))
    return found


def apply_values(inputs: Sequence[Any], names: Sequence[str], choices: Mapping[str, Choices]) -> Sampler:
    """A sampler whose made-up data keeps within `choices`."""
    dimensions = [name for name in Sampler(inputs).dimensions() if name.isidentifier()]
    bounds, sizes = {}, {}
    for name, chosen in choices.items():
        if name in names:
            position = names.index(name)
            patterns = Sampler([inputs[position]]).patterns()
            if _number_type(inputs[position]):
                first = _typed(inputs[position], name, chosen.samples()[0])
                bounds[position] = (first, first)
            elif not patterns:
                raise CommandError(f"--values {name}: it is given as data, which cannot be chosen", "give it a spec")
            elif not chosen.is_range:
                raise CommandError(f"--values {name}: an array's elements take a range", f"write {name}=0..9")
            else:
                for pattern, end in itertools.product(patterns, chosen.values):
                    _typed(Pattern(pattern.dtype, None), name, end)
                bounds[position] = (chosen.values[0], chosen.values[1])
        elif name not in dimensions:
            near = suggestion(name, [*names, *dimensions])
            raise CommandError(f"--values: there is no argument or dimension `{name}`{near}")
        elif not all(type(size) is int and size >= 0 for size in chosen.values):
            raise CommandError(f"--values {name}: a dimension takes whole numbers from 0")
        else:
            sizes[name] = max(chosen.values)
    return Sampler(inputs, sizes, bounds=bounds)


def plan(sampler: Sampler, names: Sequence[str], choices: Mapping[str, Choices], seed: int) -> list[Trial]:
    """One change at a time, since a loop of no trips would hide what a flag does. The user's values come first."""
    example = sampler.draw(seed)
    numbers = {position: value for position, value in enumerate(example) if _number_type(value)}  # a spec's may vary
    asked: list[Trial] = []
    edges: list[list[Trial]] = []
    for position, (name, value) in enumerate(zip(names, example)):
        if not (kind := _number_type(value)):
            continue
        if name in choices:
            others = (_typed(value, name, other) for other in choices[name].samples())
            changes = ((numbers | {position: other}, f"--values {name}={other}") for other in others if other != value)
            asked += [Trial(sampler, values, asked_as=option) for values, option in changes]
        else:
            edges.append(
                [Trial(sampler, numbers | {position: kind(other)}) for other in _edges(value) if other != value]
            )
    for name in (name for name in choices if name not in names):
        asked += [Trial(sampler, sizes={name: n}, asked_as=f"--values {name}={n}") for n in choices[name].samples()]
    return asked + [trial for row in itertools.zip_longest(*edges) for trial in row if trial]


def _edges(value: Any) -> Iterator[int]:
    if isinstance(value, bool | np.bool_):
        yield not value
    elif isinstance(value, int | np.integer):
        yield from (0, 1)
        # Only a little larger: the work may grow fast with it.
        if (larger := max(int(value), 1) + 3) <= np.iinfo(getattr(value, "dtype", np.int64)).max:
            yield larger


def _number_type(value: Any) -> type | None:
    """Of a single number, or of a spec of one."""
    value = value.value if isinstance(value, Spec) else value
    if isinstance(value, Pattern) and value.shape is None and not value.is_list:
        zero = np.zeros((), value.dtype)
        value = zero.item() if value.is_python else zero[()]
    return type(value) if type(value) in (bool, int, float) or isinstance(value, np.number | np.bool_) else None


def _typed(like: Any, name: str, value: Any) -> Any:
    kind: Any = _number_type(like)
    dtype = np.dtype(kind)
    limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else None
    if limits and not (limits[0] <= value <= limits[1] and value == int(value)):
        raise CommandError(f"--values {name}: {value} is no {kind.__name__}")
    return kind(value)
