"""Arguments to try a model on: an example that the Python accepts, and variations of it in other sizes."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from py2onnx import frameworks
from py2onnx.program.specs import DEFAULT_SIZE, Axis, Pattern, Spec, generate, substitute
from py2onnx.reference import eager
from py2onnx_tools.errors import CommandError, describe_exception
from py2onnx_tools.target import Target

_LIST_LENGTH = "the length of a list"
_MOST_ATTEMPTS = 80
_MOST_ELEMENTS = 2**22
# How the items of a list differ along their first free dimension: in no order, longest first, or not at all.
_RAGGED: tuple[Callable[[int], int], ...] = (lambda i: (0, -2, 1, -1)[i % 4], lambda i: 1 - i, lambda i: 0)


@dataclass(frozen=True)
class Sampler:
    """Draws arguments. A *dimension* is a name in the specs, or all the axes of given data that have one size."""

    inputs: Sequence[Any]
    sizes: Mapping[str, int] = field(default_factory=dict)  # of the names whose specs give none
    integers: range = range(2)
    floats: tuple[float, float] = (-1.0, 1.0)
    ragged: Callable[[int], int] = _RAGGED[-1]
    bounds: Mapping[int, tuple[Any, Any]] = field(default_factory=dict)  # the user's, by the argument's position

    def patterns(self) -> list[Pattern]:
        found: list[Pattern] = []
        substitute(self.inputs, found.append)
        return found

    def size_of(self, axis: Axis) -> int:
        stated = (other.size for p in self.patterns() for other in _axes(p) if axis.name and other.name == axis.name)
        sizes = (axis.size, *stated, self.sizes.get(_name(axis), DEFAULT_SIZE))
        return next(size for size in sizes if size is not None)

    def specs(self) -> list[Any]:
        """The inputs for the compiler: specs stay specs, and now hold the example's sizes."""

        def sized(pattern: Pattern) -> Pattern:
            shape = pattern.shape and tuple(
                Axis(size.name, self.size_of(size)) if isinstance(size, Axis) else size for size in pattern.shape
            )
            return dataclasses.replace(pattern, shape=shape)

        return [
            dataclasses.replace(value, value=substitute(value, sized)) if isinstance(value, Spec) else value
            for value in self.inputs
        ]

    def dimensions(self) -> list[str]:
        found: dict[str, None] = {}
        self.draw(0, lambda dimension, size: found.setdefault(dimension) or size)
        return list(found)

    def draw(self, seed: int, resize: Callable[[str, int], int] = lambda dimension, size: size) -> list[Any]:
        """Arguments in which each dimension has `resize` of its size in the example."""
        random = np.random.default_rng(seed)
        shared = {axis.name for pattern in self.patterns() if not pattern.is_list for axis in _axes(pattern)}

        def make(position: int, pattern: Pattern) -> Any:
            def size_of(axis: Axis, item: int | None) -> int:
                size = resize(_name(axis), self.size_of(axis))
                varies = item is not None and axis is _axes(pattern)[0] and not (axis.name and axis.name in shared)
                return max(size + self.ragged(item or 0), min(size, 1)) if varies else size

            length = resize(_LIST_LENGTH, DEFAULT_SIZE) if pattern.is_list else 0
            if position not in self.bounds:
                return generate(pattern, random, size_of, length, self.integers, self.floats)
            low, high = self.bounds[position]
            integers = range(0) if pattern.dtype.startswith(("float", "complex")) else range(int(low), int(high) + 1)
            return generate(pattern, random, size_of, length, integers, (low, high))

        values = enumerate(_resized(value, resize, seed) for value in self.inputs)
        return [substitute(value, functools.partial(make, position)) for position, value in values]


def _axes(pattern: Pattern) -> list[Axis]:
    return [size for size in pattern.shape or () if isinstance(size, Axis)]


def _name(axis: Axis) -> str:
    return axis.name or "?"


def _resized(value: Any, resize: Callable[[str, int], int], seed: int, ragged_axes: Sequence[int] = ()) -> Any:
    """Given data in other sizes. Rows are repeated or left out, so the values stay ones that the model expects."""

    def picks(size: int, dimension: str | None = None) -> list[int]:
        new = resize(dimension or f"size {size}", size) if size else 0
        return [(index + (seed if new != size else 0)) % size for index in range(new)]

    if isinstance(value, Spec):
        return _resized(value.value, resize, seed)
    if frameworks.is_tensor(value) and (framework := frameworks.of(value)) and framework.to_numpy(value) is not None:
        return framework.from_numpy(_resized(framework.to_numpy(value), resize, seed, ragged_axes))
    if type(value) is np.ndarray and value.ndim:
        names = ["the sizes of a list's items" if axis in ragged_axes else None for axis in range(value.ndim)]
        return value[np.ix_(*map(picks, value.shape, names))]
    if type(value) is list and len({(type(item), getattr(item, "ndim", 0)) for item in value}) == 1:
        if isinstance(value[0], (int, float, complex, np.generic, np.ndarray)) or frameworks.is_tensor(value[0]):
            columns = zip(*(getattr(item, "shape", ()) for item in value))
            differing = [axis for axis, sizes in enumerate(columns) if len(set(sizes)) > 1]
            return [_resized(value[index], resize, seed, differing) for index in picks(len(value))]
    if type(value) is dict:
        return {key: _resized(item, resize, seed) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_resized(item, resize, seed) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_resized(item, resize, seed) for item in value))
    return value


def find_example(target: Target, base: Sampler, seed: int, uniform: bool) -> Sampler:
    """A sampler like `base` whose example the Python accepts. With `uniform`, a list's items have one shape."""
    first_error = None
    for sampler in itertools.islice(_candidates(target.model, base, uniform), _MOST_ATTEMPTS):
        try:
            if _has_nan(_try(target, sampler, seed)) and sampler.patterns():  # a log or a root, most likely
                positive = dataclasses.replace(sampler, floats=(0.1, 0.9))
                return sampler if _has_nan(_try(target, positive, seed)) else positive
            return sampler
        except (Exception, SystemExit) as error:
            first_error = first_error or error
    assert first_error
    if base.patterns():
        hint = "check each --input, or give real data with --input NAME=@sample.npy or --example"
        raise CommandError(f"the Python fails on the generated inputs: {describe_exception(first_error)}", hint)
    raise CommandError(f"the Python fails on the example: {describe_exception(first_error)}")


def _try(target: Target, sampler: Sampler, seed: int) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return eager.run(target.model, sampler.draw(seed), keywords=target.keywords)


def _has_nan(value: Any) -> bool:
    if isinstance(value, (list, dict)):
        return any(map(_has_nan, value.values() if isinstance(value, dict) else value))
    return isinstance(value, (float, np.floating, np.ndarray)) and bool(np.any(value != value))


def _candidates(model: Any, base: Sampler, uniform: bool) -> Iterator[Sampler]:
    """From the most telling data to the most cautious."""
    patterns = base.patterns()
    layers = [(framework, layer) for layer in eager.modules_of(model) if (framework := frameworks.of(layer))]

    integers = [range(2)]
    if any("int" in pattern.dtype for pattern in patterns):
        vocabularies = [words for framework, layer in layers if (words := framework.vocabulary(layer))]
        integers = [range(min(*vocabularies, 128))] if vocabularies else []
        integers += [range(1, 3), range(2), range(1, 2), range(1)]
    has_lists = any(pattern.is_list and _axes(pattern) for pattern in patterns)
    floats = [(-1.0, 1.0), (0.1, 0.9)] if any("float" in pattern.dtype for pattern in patterns) else [(-1.0, 1.0)]

    # A free dimension may really be a weight's width, or an image's side that must survive the strides.
    inner = list(dict.fromkeys(_name(s) for p in patterns for s in (p.shape or ())[1:] if isinstance(s, Axis)))
    widths = list(dict.fromkeys(n for framework, layer in layers if (n := framework.input_width(layer))))[:4]
    every = [_name(axis) for pattern in patterns for axis in _axes(pattern)]
    sizes: list[dict[str, int]] = [{}]
    sizes += [{name: width} for name in reversed(inner) for width in widths]
    sizes += [dict.fromkeys(inner, side) for side in (32, 224) if inner]
    sizes += [dict.fromkeys(every, 32)] if every else []

    raggedness = _RAGGED if has_lists and not uniform else _RAGGED[-1:]
    for bounds, size, ragged, values in itertools.product(floats, sizes, raggedness, integers):
        sampler = Sampler(base.inputs, {**size, **base.sizes}, values, bounds, ragged, base.bounds)
        shapes = ([sampler.size_of(s) if isinstance(s, Axis) else s for s in p.shape or ()] for p in patterns)
        if not size or sum(map(math.prod, shapes)) <= _MOST_ELEMENTS:
            yield sampler
