"""`itertools`, as generators that the parser compiles."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from py2onnx.libraries.python.common import END, MISSING, pinned
from py2onnx.libraries.python.iterators import spreading
from py2onnx.libraries.python.library import library

# Endless


@library.inline(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


@library.inline(itertools.repeat)
def _repeat(object: Any, times: int | None = None) -> Iterator[Any]:
    return map(lambda _: object, _count() if times is None else range(times))  # noqa: C417


# Joining and splitting


@library.inline(itertools.chain)
def _chain(*iterables: Any) -> Iterator[Any]:
    return _flatten(None, iterables)


@library.inline(vars(itertools.chain)["from_iterable"])
def _flatten(kind: Any, iterables: Any, /) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


@library.inline(itertools.zip_longest)
def _zip_longest(*iterables: Any, fillvalue: Any = None) -> Iterator[Any]:
    sources = [iter(iterable) for iterable in iterables]
    while True:
        row = [next(source, END) for source in sources]
        if all([item is END for item in row]):  # noqa: C419
            return
        yield tuple([fillvalue if item is END else item for item in row])


@library.inline(itertools.pairwise)
def _pairwise(iterable: Any, /) -> Iterator[Any]:
    previous = MISSING
    for item in iterable:
        if previous is not MISSING:
            yield previous, item
        previous = item


@library.inline(*([itertools.batched] if hasattr(itertools, "batched") else []))
def _batched(iterable: Any, n: int, *, strict: bool = False) -> Iterator[Any]:
    if n < 1:
        raise ValueError("n must be at least one")
    batch = []
    for item in iterable:
        batch.append(item)
        if len(batch) == n:
            yield tuple(batch)
            batch = []
    if batch and strict:
        raise ValueError("batched(): incomplete batch")
    if batch:
        yield tuple(batch)


# Selecting


@library.inline(itertools.islice)
def _slice(iterable: Any, /, *bounds: Any) -> Any:
    part = slice(*bounds)
    start, stop, step = 0 if part.start is None else part.start, part.stop, 1 if part.step is None else part.step
    if start < 0 or step < 1 or (stop is not None and stop < 0):
        raise ValueError("indices for islice() must be None or integers that are not negative")
    if type(iterable) in (list, tuple, range):
        return iter(iterable[start:stop:step])
    return _between(iter(iterable), start, stop, step)


def _between(source: Any, start: int, stop: int | None, step: int) -> Iterator[Any]:
    if stop is not None and max(start, stop) == 0:
        return
    for index, item in enumerate(source):
        if index >= start and (index - start) % step == 0:
            yield item
        if stop is not None and index + 1 >= max(start, stop):  # without taking one item too many
            return


@library.inline(itertools.takewhile)
def _take_while(predicate: Any, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@library.inline(itertools.dropwhile)
def _drop_while(predicate: Any, iterable: Any, /) -> Iterator[Any]:
    dropping = True
    for item in iterable:
        if dropping and not predicate(item):
            dropping = False
        if not dropping:
            yield item


@library.inline(itertools.filterfalse)
def _filter_false(predicate: Any, iterable: Any, /) -> Iterator[Any]:
    return (item for item in iterable if not (item if predicate is None else predicate(item)))


@library.inline(itertools.compress)
def _compress(data: Any, selectors: Any) -> Iterator[Any]:
    return (item for item, wanted in zip(data, selectors) if wanted)


# Computing


@library.inline(itertools.starmap)
def _star_map(function: Any, iterable: Any, /) -> Iterator[Any]:
    return map(spreading(function), iterable)


@library.inline(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total = MISSING if initial is None else initial
    if initial is not None:
        yield initial
    for item in iterable:
        total = item if total is MISSING else total + item if func is None else func(total, item)
        yield total


# Combinatorics: one nested loop for each place of the result


@library.inline(itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Iterator[Any]:
    pools = [iterable if type(iterable) is range else tuple(iterable) for iterable in iterables]
    return _extend((), pools * pinned(repeat, "`repeat`"))


def _extend(front: tuple[Any, ...], pools: list[Any]) -> Iterator[Any]:
    if len(front) == len(pools):
        yield front
    else:
        for item in pools[len(front)]:
            yield from _extend((*front, item), pools)


def _choose(items: Any, places: tuple[int, ...], size: int, gap: int | None) -> Iterator[Any]:
    """Go on from `places`. Each is at least `gap` after the one before; with None, it is any that is not taken."""
    if len(places) == size:
        yield tuple([items[place] for place in places])
    else:
        for place in range(places[-1] + gap if places and gap is not None else 0, len(items)):
            if gap is not None or place not in places:
                yield from _choose(items, (*places, place), size, gap)


def _selections(iterable: Any, r: int | None, gap: int | None) -> Iterator[Any]:
    items = iterable if type(iterable) is range else tuple(iterable)
    size = pinned(len(items) if r is None else r, "the length of each selection")
    if size < 0:
        raise ValueError("r must be non-negative")
    return _choose(items, (), size, gap)


@library.inline(itertools.combinations)
def _combinations(iterable: Any, r: int) -> Iterator[Any]:
    return _selections(iterable, r, 1)


@library.inline(itertools.combinations_with_replacement)
def _combinations_with_replacement(iterable: Any, r: int) -> Iterator[Any]:
    return _selections(iterable, r, 0)


@library.inline(itertools.permutations)
def _permutations(iterable: Any, r: int | None = None) -> Iterator[Any]:
    return _selections(iterable, r, None)
