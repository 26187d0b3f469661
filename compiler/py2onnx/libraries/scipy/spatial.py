"""`scipy.spatial.distance`, in plain NumPy. Each metric works along the last axis, and broadcasts the others."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx.libraries.numpy.defining import refuse
from py2onnx.libraries.scipy.library import library, named
from py2onnx.libraries.scipy.special import as_floats


def _sqeuclidean(u: Any, v: Any) -> Any:
    return ((u - v) ** 2).sum(axis=-1)


def _minkowski(u: Any, v: Any, p: Any = 2) -> Any:
    if p <= 0:
        raise ValueError("p must be greater than 0")
    return abs(u - v).max(axis=-1) if p == np.inf else (abs(u - v) ** p).sum(axis=-1) ** (1 / p)


def _cosine(u: Any, v: Any) -> Any:
    return np.clip(1 - (u * v).sum(axis=-1) / np.sqrt((u * u).sum(axis=-1) * (v * v).sum(axis=-1)), 0, 2)


def _canberra(u: Any, v: Any) -> Any:
    scale = abs(u) + abs(v)
    return (abs(u - v) / np.where(scale == 0, 1, scale)).sum(axis=-1)


def _jaccard(u: Any, v: Any) -> Any:
    return ((u != 0) != (v != 0)).sum(axis=-1) / np.maximum(((u != 0) | (v != 0)).sum(axis=-1), 1)


def _mahalanobis(u: Any, v: Any, VI: Any) -> Any:
    return np.sqrt(((u - v) @ np.asarray(VI) * (u - v)).sum(axis=-1))


_METRICS: dict[str, Any] = {
    "braycurtis": lambda u, v: abs(u - v).sum(axis=-1) / abs(u + v).sum(axis=-1),
    "canberra": _canberra,
    "chebyshev": lambda u, v: abs(u - v).max(axis=-1, initial=0),
    "cityblock": lambda u, v: abs(u - v).sum(axis=-1),
    "correlation": lambda u, v: _cosine(u - u.mean(axis=-1, keepdims=True), v - v.mean(axis=-1, keepdims=True)),
    "cosine": _cosine,
    "euclidean": lambda u, v: np.sqrt(_sqeuclidean(u, v)),
    "hamming": lambda u, v: (u != v).mean(axis=-1),
    "jaccard": _jaccard,
    "mahalanobis": _mahalanobis,
    "minkowski": _minkowski,
    "seuclidean": lambda u, v, V: np.sqrt(((u - v) ** 2 / np.asarray(V)).sum(axis=-1)),
    "sqeuclidean": _sqeuclidean,
}


def _define(name: str) -> None:
    @library.inline(*named(f"spatial.distance.{name}"))
    def distance(u: Any, v: Any, *options: Any, **named_options: Any) -> Any:
        if np.ndim(u) != 1 or np.ndim(v) != 1:
            raise ValueError("Input vector should be 1-D.")
        if "w" in named_options or len(options) > (name in ("minkowski", "mahalanobis", "seuclidean")):
            refuse(f"`scipy.spatial.distance.{name}` is not supported with weights")
        if name == "cityblock":  # integers stay so
            return _METRICS[name](np.asarray(u), np.asarray(v))
        result = _METRICS[name](as_floats(u), as_floats(v), *options, **named_options)
        if name == "euclidean" or (name == "minkowski" and (*options, named_options.get("p", 2))[0] == 2):
            return float(result)
        return np.float64(result) if name in ("braycurtis", "canberra") else result


for _name in _METRICS:
    _define(_name)


def _rows(x: Any) -> Any:
    if np.ndim(x) != 2:
        raise ValueError("A 2-dimensional array must be passed.")
    return as_floats(x).astype(np.float64)


def _table(a: Any, b: Any, everything: Any, metric: Any, options: Any) -> Any:
    """One row at a time, which needs no more memory than the operands."""
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns")
    table = np.zeros((len(a), len(b)))
    if callable(metric):
        for i in range(len(a)):
            for j in range(len(b)):
                table[i, j] = metric(a[i], b[j], **options)
        return table
    if metric not in _METRICS or "w" in options or "out" in options:
        refuse(f"SciPy's metric {metric!r} is not supported with these arguments")
    if metric == "seuclidean" and "V" not in options:
        options = {"V": everything.var(axis=0, ddof=1)}
    if metric == "mahalanobis" and "VI" not in options:
        options = {"VI": np.linalg.inv(np.atleast_2d(np.cov(everything.T)))}
    for i in range(len(a)):
        table[i] = _METRICS[metric](a[i], b, **options)
    return table


@library.inline(*named("spatial.distance.cdist"))
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Any:
    a, b = _rows(XA), _rows(XB)
    return _table(a, b, np.concatenate([a, b]), metric, options)


@library.inline(*named("spatial.distance.pdist"))
def _pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Any:
    x = _rows(X)
    return _table(x, x, x, metric, options)[~np.tri(len(x), dtype=bool)]


@library.inline(*named("spatial.distance_matrix"))
def _distance_matrix(x: Any, y: Any, p: Any = 2, threshold: int = 1000000) -> Any:
    return _cdist(x, y, "minkowski", p=p)


@library.inline(*named("spatial.distance.squareform"))
def _squareform(X: Any, force: str = "no", checks: bool = True) -> Any:
    x = np.asarray(X)
    if x.ndim != {"tomatrix": 1, "tovector": 2}.get(force.lower(), x.ndim) or x.ndim not in (1, 2):
        raise ValueError("The first argument must be a distance vector or a distance matrix.")
    if x.ndim == 2:
        if x.shape[0] != x.shape[1] or (checks and ((x != x.T).any() or np.diag(x).any())):
            raise ValueError("Distance matrix 'X' must be symmetric, with zeros on its diagonal.")
        return x[~np.tri(len(x), dtype=bool)]
    count = max(int(np.ceil(np.sqrt(2 * len(x)))), 1)
    if count * (count - 1) != 2 * len(x):
        raise ValueError("Incompatible vector size.")
    upper = np.zeros((count, count), x.dtype)
    upper[~np.tri(count, dtype=bool)] = x
    return upper + upper.T
