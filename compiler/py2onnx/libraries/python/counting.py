"""The integer functions of `math`, and the basics of `statistics`, in Python that the parser compiles."""

from __future__ import annotations

import math
import operator
import statistics
from typing import Any

from py2onnx.libraries.python.library import library


def _natural(value: Any) -> int:
    number = operator.index(value)
    if number < 0:
        raise ValueError("the argument must not be negative")
    return number


@library.inline(math.gcd, on_known="call")
def _gcd(*integers: Any) -> int:
    result = abs(operator.index(integers[0]))
    for integer in integers[1:]:
        rest = abs(operator.index(integer))
        while rest:
            result, rest = rest, result % rest
    return result


@library.inline(math.lcm, on_known="call")
def _lcm(*integers: Any) -> int:
    result = abs(operator.index(integers[0]))
    for integer in integers[1:]:
        result = result // max(_gcd(result, integer), 1) * abs(operator.index(integer))
    return result


@library.inline(math.isqrt, on_known="call")
def _integer_root(n: Any, /) -> int:
    number = _natural(n)
    root = int(math.sqrt(number))
    return root - (root * root > number)


@library.inline(math.perm, math.factorial, on_known="call")
def _arrangements(n: Any, k: Any = None, /) -> int:
    n, k = _natural(n), _natural(n if k is None else k)
    result = int(k <= n)
    for factor in range(max(n - k, 0) + 1, n + 1):
        result *= factor
    return result


@library.inline(math.comb, on_known="call")
def _choices(n: Any, k: Any, /) -> int:
    n, k = _natural(n), _natural(k)
    result = int(k <= n)
    for taken in range(1, min(k, n - k) + 1):
        shared = _gcd(result, taken)
        result = result // shared * ((n - taken + 1) // (taken // shared))
    return result


# `statistics`


def _sample(data: Any, least: int) -> list[Any]:
    items = list(data)
    if len(items) < least:
        raise statistics.StatisticsError(f"at least {least} data points are required")
    return items


def _in_type_of(item: Any, value: float) -> Any:
    """Results have the type of the data, except that ints give a float where they must."""
    if isinstance(item, int):
        return int(value) if value == int(value) else value
    return type(item)(value)


@library.inline(statistics.fmean, on_known="call")
def _float_mean(data: Any, weights: Any = None) -> float:
    items = _sample(data, 1)
    if weights is None:
        return math.fsum(items) / len(items)
    weights = list(weights)
    return math.fsum(item * weight for item, weight in zip(items, weights, strict=True)) / math.fsum(weights)


@library.inline(statistics.mean, on_known="call")
def _mean(data: Any) -> Any:
    items = _sample(data, 1)
    return _in_type_of(sum(items[1:], items[0]), _float_mean(items))


def _spread(items: list[Any], centre: Any, correction: int) -> float:
    middle = _float_mean(items) if centre is None else float(centre)
    return math.fsum((float(item) - middle) ** 2 for item in items) / (len(items) - correction)


@library.inline(statistics.variance, on_known="call")
def _variance(data: Any, xbar: Any = None) -> Any:
    items = _sample(data, 2)
    return _in_type_of(sum(items[1:], items[0]), _spread(items, xbar, 1))


@library.inline(statistics.pvariance, on_known="call")
def _population_variance(data: Any, mu: Any = None) -> Any:
    items = _sample(data, 1)
    return _in_type_of(sum(items[1:], items[0]), _spread(items, mu, 0))


@library.inline(statistics.stdev, on_known="call")
def _deviation(data: Any, xbar: Any = None) -> float:
    return math.sqrt(_spread(_sample(data, 2), xbar, 1))


@library.inline(statistics.pstdev, on_known="call")
def _population_deviation(data: Any, mu: Any = None) -> float:
    return math.sqrt(_spread(_sample(data, 1), mu, 0))


@library.inline(statistics.mode, on_known="call")
def _mode(data: Any) -> Any:
    items = _sample(data, 1)
    return max(items, key=items.count)
