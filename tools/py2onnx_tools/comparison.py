"""Holding a graph's outputs against the expected ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from py2onnx.display.notation import array_type, element_text
from py2onnx.program import runtime
from py2onnx.program.storage.cases import DataSet


class Mismatch(Exception):
    """Names the output, the index and both values."""


@dataclass(frozen=True)
class Tolerance:
    """None stands for the default, which depends on the dtype and on the size of the expected values."""

    rtol: float | None = None
    atol: float | None = None

    def allowance(self, expected: np.ndarray[Any, Any], is_half: bool) -> np.ndarray[Any, Any]:
        size = np.abs(expected)
        atol = self.atol
        if atol is None:  # an element near zero among large ones carries their rounding errors
            finite = size[np.isfinite(size)]
            atol = (1e-2 if is_half else 1e-4) * max(1.0, float(np.median(finite)) if finite.size else 0.0)
        return np.asarray(atol + ((1e-2 if is_half else 1e-3) if self.rtol is None else self.rtol) * size)


def run_graph(session: Any, model: onnx.ModelProto, data: DataSet) -> dict[str, Any]:
    names = list(data.outputs)
    try:
        return dict(zip(names, session.run(names, data.inputs)))
    except Exception as error:  # ONNX Runtime's exceptions share no base class
        raise runtime.explain(model, error) from None


def compare(actual: Mapping[str, Any], expected: Mapping[str, Any], tolerance: Tolerance) -> float:
    """The largest absolute error over all outputs. Raises `Mismatch` at the first output that is out of tolerance."""
    errors = (_compare(f"output `{name}`", actual[name], value, tolerance) for name, value in expected.items())
    return max(errors, default=0.0)


def summary(value: Any) -> str:
    if value is None:
        return "None"
    return f"a list of {len(value)}" if isinstance(value, list) else array_type(np.asarray(value))


def _compare(where: str, actual: Any, expected: Any, tolerance: Tolerance) -> float:
    if summary(actual) != summary(expected):
        raise Mismatch(f"{where}: the graph gives {summary(actual)}, expected {summary(expected)}")
    if isinstance(expected, list):
        pairs = enumerate(zip(actual, expected))
        return max((_compare(f"{where}, item {at}", *pair, tolerance) for at, pair in pairs), default=0.0)
    if expected is None or not expected.size:
        return 0.0

    errors = absolute_errors(actual, expected)
    if expected.dtype.kind in "biuOSU":
        wrong = np.asarray(actual != expected)
    else:
        with np.errstate(all="ignore"):
            wrong = np.isinf(errors) | (errors > tolerance.allowance(_wide(expected), expected.itemsize <= 2))
    if wrong.any() and (parts := _negated_parts(actual, expected, tolerance)):
        raise Mismatch(
            f"{where}: only signs differ, those of whole {parts}. Those of eigenvectors and singular vectors are "
            "arbitrary:\n  if these come from `eigh` or `svd`, choose them in the program, as `v * np.sign(v[:1])` "
            "does, or pass --no-verify"
        )
    if wrong.any():
        index = np.unravel_index(np.argmax(np.where(wrong, errors, -1)), wrong.shape)
        raise Mismatch(
            f"{where}, index [{', '.join(map(str, index))}]: the graph gives {element_text(actual[index])}, "
            f"expected {element_text(expected[index])} ({wrong.sum()} of {wrong.size} differ)"
        )
    return float(errors.max())


def _negated_parts(actual: np.ndarray[Any, Any], expected: np.ndarray[Any, Any], tolerance: Tolerance) -> str | None:
    """The kind of vectors in `expected` of which each is in `actual` as it is, or negated."""
    if expected.dtype.kind != "f":
        return None
    with np.errstate(all="ignore"):
        allowed = tolerance.allowance(_wide(expected), expected.itemsize <= 2)
    same, negated = (absolute_errors(candidate, expected) <= allowed for candidate in (actual, -actual))
    for axis, name in [(-2, "columns"), (-1, "rows")] if expected.ndim > 1 else [(-1, "vectors")][: expected.ndim]:
        if (expected.shape[axis] > 1) and (same.all(axis) | negated.all(axis)).all():
            return name
    return None


def absolute_errors(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Zero where both are NaN or the same infinity, and infinite where only one is."""
    if a.dtype.kind in "OSU":
        return np.asarray(a != b, np.float64)
    a, b = _wide(a), _wide(b)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, errors)


def _wide(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
