"""`scipy.integrate` on sampled data, in plain NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx.libraries.scipy.library import library, named
from py2onnx.libraries.scipy.special import as_floats


@library.inline(*named("integrate.trapezoid"))
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return np.trapezoid(y, x, dx, axis).astype(as_floats(y).dtype)


@library.inline(*named("integrate.cumulative_trapezoid"))
def _cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Any:
    y = np.moveaxis(np.asarray(y), axis, -1)
    if y.shape[-1] == 0 or not (initial is None or initial == 0):
        raise ValueError("at least one point is required, and `initial` must be None or 0")
    if x is not None:
        x = np.asarray(x)
        dx = np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
        if x.ndim not in (1, y.ndim) or dx.shape[-1] != y.shape[-1] - 1:
            raise ValueError("x must be a vector or have the shape of y, and have its length along the axis")
    areas = np.cumsum(dx * (y[..., 1:] + y[..., :-1]) / 2.0, axis=-1)
    return np.moveaxis(areas if initial is None else np.pad(areas, [*[(0, 0)] * (y.ndim - 1), (1, 0)]), -1, axis)
