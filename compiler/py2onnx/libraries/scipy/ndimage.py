"""The filters of `scipy.ndimage`. Each pass works in float64, and its result is cut to the output's dtype."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels import filters
from py2onnx.kernels.axes import at, every
from py2onnx.kernels.matrices import in_float64
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.numpy.casting import DType
from py2onnx.libraries.scipy.library import library, named
from py2onnx.ops import Tensor

Each: TypeAlias = Any  # a constant for all axes, or a sequence with one for each
_EDGES: Mapping[str, filters.Edge] = {
    **dict.fromkeys(("reflect", "grid-mirror"), "symmetric"),
    **dict.fromkeys(("constant", "grid-constant"), "constant"),
    **dict.fromkeys(("wrap", "grid-wrap"), "wrap"),
    "mirror": "reflect",
    "nearest": "edge",
}
_EPSILON = float(np.finfo(np.float64).eps)


def _dtype(input: Tensor, output: Any) -> DType:
    if isinstance(output, np.ndarray):
        raise Refusal("an array as `output` is not supported", "assign the result to it: `out[...] = filter(x)`")
    return input.dtype if output is None else np.dtype(output)


def _stored(x: Tensor, dtype: DType) -> Tensor:
    """As C converts it: a negative number wraps round in an unsigned type."""
    return op.Cast(x if dtype.kind == "f" else op.Cast(x, np.int64), dtype)


def _each(value: Each, count: int) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple, np.ndarray)) else [value] * count
    if len(values) != count:
        raise Raised(RuntimeError("sequence argument must have length equal to input rank"))
    return values


def _axes(input: Tensor, axes: Each) -> list[int]:
    return list(range(input.ndim)) if axes is None else op.normalize_axes(axes, input.ndim)


def _sizes(size: Sizes, count: int) -> list[Index]:
    return _each(size[0] if len(size) == 1 else size, count)


def _padded(x: Tensor, axis: int, width: Index, mode: str, cval: float, origin: Index) -> Tensor:
    if mode not in _EDGES:
        raise Raised(RuntimeError("boundary mode not supported"))
    before = width // 2 + origin
    op.check(op.less_equal(0, before) & op.less(before, width), ValueError, "invalid origin or size of a filter")
    return filters.extended(x, axis, before, width - 1 - before, _EDGES[mode], cval)


def _padded_for(x: Tensor, window: Tensor, mode: Each, cval: float, origin: Each) -> Tensor:
    if window.ndim != x.ndim:
        raise Raised(RuntimeError("the filter must have as many dimensions as the input"))
    for axis, settings in enumerate(zip(window.shape, _each(mode, x.ndim), _each(origin, x.ndim))):
        x = _padded(x, axis, settings[0], settings[1], cval, settings[2])
    return x


def _along(vector: Tensor, axis: int, rank: int) -> Tensor:
    return op.Unsqueeze(vector, [each for each in range(rank) if each != axis])


def _summed_as_scipy_does(padded: Tensor, axis: int, length: Index, weights: Tensor) -> Tensor:
    """Cutting to an integer turns the last bit into a whole step, so the order of the additions matters."""
    if weights.const is None:
        raise Refusal("filtering integers needs weights that are known at compile time", "convert the input to floats")
    w, last = weights.const, len(weights.const) - 1
    taps: list[Tensor] = [at(padded, axis, slice(place, place + length)) for place in range(last + 1)]
    for sign, pair in ((1, op.Add), (-1, op.Sub)) if last % 2 == 0 else ():
        if (abs(w - sign * w[::-1])[: last // 2] <= _EPSILON).all():
            outer = [pair(taps[place], taps[last - place]) * w[place] for place in range(last // 2)]
            return functools.reduce(op.Add, outer, op.Mul(taps[last // 2], w[last // 2]))
    return functools.reduce(op.Add, [op.Mul(taps[place], w[place]) for place in (last, *range(last))])


@library.define(*named("ndimage.correlate1d"))
def correlate1d(
    input: Tensor,
    weights: Tensor,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Index = 0,
) -> Tensor:
    if weights.ndim != 1:
        raise Raised(RuntimeError("no filter weights given"))
    axis, weights, dtype = op.normalize_axis(axis, input.ndim), in_float64(weights), _dtype(input, output)
    padded = _padded(in_float64(input), axis, weights.size, mode, cval, origin)
    if dtype.kind == "f":
        result = filters.correlation(padded, _along(weights, axis, input.ndim))
    else:
        result = _summed_as_scipy_does(padded, axis, input.size_of(axis), weights)
    return _stored(op.Reshape(result, input.shape), dtype)


@library.define(*named("ndimage.convolve1d"))
def _convolve1d(
    input: Tensor,
    weights: Tensor,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Index = 0,
) -> Tensor:
    return correlate1d(input, weights[::-1], axis, output, mode, cval, weights.size % 2 - 1 - origin)


@library.define(*named("ndimage.correlate"))
def _correlate(
    input: Tensor, weights: Tensor, output: Any = None, mode: str = "reflect", cval: float = 0.0, origin: Each = 0
) -> Tensor:
    def add(total: Tensor, element: Tensor, weight: Tensor) -> Tensor:
        return op.Where(abs(weight) > _EPSILON, total + element * weight, total)  # no NaN passes a weight of zero

    result = filters.fold(_padded_for(in_float64(input), weights, mode, cval, origin), in_float64(weights), 0, add)
    return _stored(op.Reshape(result, input.shape), _dtype(input, output))


def _turned(window: Tensor, origin: Each) -> tuple[Tensor, list[Index]]:
    origins = [width % 2 - 1 - shift for width, shift in zip(window.shape, _each(origin, window.ndim))]
    return window[(slice(None, None, -1),) * window.ndim], origins


@library.define(*named("ndimage.convolve"))
def _convolve(
    input: Tensor, weights: Tensor, output: Any = None, mode: str = "reflect", cval: float = 0.0, origin: Each = 0
) -> Tensor:
    weights, origins = _turned(weights, origin)
    return _correlate(input, weights, output, mode, cval, origins)


@library.define(*named("ndimage.gaussian_filter1d"))
def _gaussian_filter1d(
    input: Tensor,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Tensor:
    """The weights are SciPy's own: its response to an impulse."""
    [real] = named("ndimage.gaussian_filter1d")
    reach = int(truncate * float(sigma) + 0.5) if radius is None else radius
    try:
        response = real(np.eye(1, 2 * reach + 1, reach)[0], sigma, order=order, mode="constant", radius=reach)
    except (ValueError, ZeroDivisionError) as error:
        raise Raised(error) from None
    return correlate1d(input, op.tensor(response[::-1].copy()), axis, output, mode, cval)


@library.define(*named("ndimage.gaussian_filter"))
def _gaussian_filter(
    input: Tensor,
    sigma: Each,
    order: Each = 0,
    output: Any = None,
    mode: Each = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    *,
    radius: Each = None,
    axes: Each = None,
) -> Tensor:
    x, axes = input, _axes(input, axes)
    for axis, width, degree, edge, reach in zip(axes, *(_each(v, len(axes)) for v in (sigma, order, mode, radius))):
        if width > 1e-15:
            x = _gaussian_filter1d(x, width, axis, degree, output, edge, cval, truncate, radius=reach)
    return op.Cast(x, _dtype(input, output))


@library.define(*named("ndimage.uniform_filter1d"))
def _uniform_filter1d(
    input: Tensor,
    size: Index,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Tensor:
    """A running sum, so a NaN spoils the rest of its line, as it does in SciPy."""
    axis = op.normalize_axis(axis, input.ndim)
    padded = _padded(in_float64(input), axis, size, mode, cval, origin)
    changes = at(padded, axis, slice(size, None)) - at(padded, axis, slice(-size))
    sums = op.CumSum(op.Concat([op.ReduceSum(at(padded, axis, slice(size)), [axis]), changes], axis), axis)
    means = at(sums, axis, slice(input.size_of(axis))) / op.Cast(size, np.float64)
    return _stored(op.Reshape(means, input.shape), _dtype(input, output))


@library.define(*named("ndimage.uniform_filter"))
def _uniform_filter(
    input: Tensor,
    size: Sizes = (3,),
    output: Any = None,
    mode: Each = "reflect",
    cval: float = 0.0,
    origin: Each = 0,
    *,
    axes: Each = None,
) -> Tensor:
    x, axes = input, _axes(input, axes)
    for axis, width, edge, shift in zip(axes, _sizes(size, len(axes)), *(_each(v, len(axes)) for v in (mode, origin))):
        if not isinstance(width, int) or width > 1:
            x = _uniform_filter1d(x, op.known(op.maximum(width, 1)), axis, output, edge, cval, shift)
    return op.Cast(x, _dtype(input, output))


def _define_edge_filter(name: str, smoothing: Sequence[float]) -> None:
    @library.define(*named(f"ndimage.{name}"))
    def edges(input: Tensor, axis: int = -1, output: Any = None, mode: Each = "reflect", cval: float = 0.0) -> Tensor:
        axis, modes = op.normalize_axis(axis, input.ndim), _each(mode, input.ndim)
        x = correlate1d(input, op.tensor(np.array([-1.0, 0.0, 1.0])), axis, output, modes[axis], cval)
        for other in range(input.ndim):
            x = x if other == axis else correlate1d(x, op.tensor(np.array(smoothing)), other, None, modes[other], cval)
        return x


_define_edge_filter("sobel", (1.0, 2.0, 1.0))
_define_edge_filter("prewitt", (1.0, 1.0, 1.0))


@library.define(*named("ndimage.laplace"))
def _laplace(input: Tensor, output: Any = None, mode: Each = "reflect", cval: float = 0.0) -> Tensor:
    second, modes = op.tensor(np.array([1.0, -2.0, 1.0])), _each(mode, input.ndim)
    return functools.reduce(
        op.Add, [correlate1d(input, second, at, output, edge, cval) for at, edge in enumerate(modes)]
    )


@library.define(*named("ndimage.gaussian_laplace"))
def _gaussian_laplace(
    input: Tensor, sigma: Each, output: Any = None, mode: str = "reflect", cval: float = 0.0
) -> Tensor:
    orders = 2 * np.eye(input.ndim, dtype=int)
    return functools.reduce(op.Add, [_gaussian_filter(input, sigma, each, output, mode, cval) for each in orders])


@library.define(*named("ndimage.gaussian_gradient_magnitude"))
def _gaussian_gradient_magnitude(input: Tensor, sigma: Each, *, mode: Each = "reflect", cval: float = 0.0) -> Tensor:
    if input.dtype.kind != "f":
        raise Refusal("`scipy.ndimage.gaussian_gradient_magnitude` needs floats", "convert the input to floats")
    slopes = [_gaussian_filter(input, sigma, each, None, mode, cval) for each in np.eye(input.ndim, dtype=int)]
    return op.Sqrt(functools.reduce(op.Add, [slope * slope for slope in slopes]))


def _extreme(padded: Tensor, footprint: Tensor, largest: bool) -> Tensor:
    better = op.Max if largest else op.Min
    start = -np.inf if largest else np.inf
    return filters.fold(padded, footprint, start, lambda best, x, counts: op.Where(counts, better(best, x), best))


def _selecting(
    choose: Callable[[Tensor, Tensor], Tensor],
    input: Tensor,
    size: Sizes | None = None,
    footprint: Tensor | None = None,
    output: Any = None,
    mode: Each = "reflect",
    cval: float = 0.0,
    origin: Each = 0,
) -> Tensor:
    """A filter that picks one element of each window: `choose(padded input, footprint)`."""
    if footprint is None:
        if size is None:
            raise Raised(RuntimeError("no footprint or filter size provided"))
        footprint = op.full(_sizes(size, input.ndim), True)
    footprint = op.Cast(footprint, bool)
    op.check(~every(~footprint), ValueError, "All-zero footprint is not supported.")
    result = choose(_padded_for(in_float64(input), footprint, mode, cval, origin), footprint)
    return _stored(op.Reshape(result, input.shape), _dtype(input, output))


def _median(padded: Tensor, footprint: Tensor) -> Tensor:
    return filters.ranked(padded, footprint, op.ReduceSum(op.Cast(footprint, np.int64), keepdims=0) // 2)


def _define_selection(name: str, choose: Callable[[Tensor, Tensor], Tensor]) -> None:
    @library.define(*named(f"ndimage.{name}_filter"))
    def in_a_window(
        input: Tensor,
        size: Sizes | None = None,
        footprint: Tensor | None = None,
        output: Any = None,
        mode: Each = "reflect",
        cval: float = 0.0,
        origin: Each = 0,
    ) -> Tensor:
        return _selecting(choose, input, size, footprint, output, mode, cval, origin)


def _define_line_selection(name: str, choose: Callable[[Tensor, Tensor], Tensor]) -> None:
    @library.define(*named(f"ndimage.{name}_filter1d"))
    def in_a_line(
        input: Tensor,
        size: Index,
        axis: int = -1,
        output: Any = None,
        mode: str = "reflect",
        cval: float = 0.0,
        origin: int = 0,
    ) -> Tensor:
        axis = op.normalize_axis(axis, input.ndim)
        origins = [origin * (each == axis) for each in range(input.ndim)]
        line = _along(op.full([size], True), axis, input.ndim)
        return _selecting(choose, input, None, line, output, mode, cval, origins)


for _name in ("maximum", "minimum"):
    _define_selection(_name, functools.partial(_extreme, largest=_name == "maximum"))
    _define_line_selection(_name, functools.partial(_extreme, largest=_name == "maximum"))
_define_selection("median", _median)


def _define_grey_morphology(name: str, *dilations: bool) -> None:
    @library.define(*named(f"ndimage.grey_{name}"))
    def morph(
        input: Tensor,
        size: Sizes | None = None,
        footprint: Tensor | None = None,
        *,
        mode: Each = "reflect",
        cval: float = 0.0,
    ) -> Tensor:
        if footprint is None:
            if size is None:
                raise Raised(ValueError("size or footprint must be specified"))
            footprint = op.full(_sizes(size, input.ndim), True)
        for dilate in dilations:
            window, origins = _turned(footprint, 0) if dilate else (footprint, [0] * input.ndim)
            choose = functools.partial(_extreme, largest=dilate)
            input = _selecting(choose, input, None, window, None, mode, cval, origins)
        return input


def _morphed(x: Tensor, structure: Tensor | None, iterations: Index, border: int, dilate: bool) -> Tensor:
    op.check(op.greater(iterations, 0), NotImplementedError, "a graph does not repeat a dilation until nothing changes")
    cross = abs(np.indices([3] * x.ndim) - 1).sum(axis=0) <= 1
    footprint, origin = op.Cast(cross if structure is None else structure, bool), 0
    footprint, origins = _turned(footprint, origin) if dilate else (footprint, [origin] * x.ndim)
    choose = functools.partial(_extreme, largest=dilate)

    def step(_: Tensor, mask: Tensor) -> Any:
        return None, [_selecting(choose, mask, None, footprint, None, "constant", bool(border), origins)], []

    return op.tensor(op.loop(iterations, None, [op.Cast(x, bool)], step)[0][0])


def _define_morphology(name: str, *dilations: bool) -> None:
    @library.define(*named(f"ndimage.binary_{name}"))
    def morph(
        input: Tensor, structure: Tensor | None = None, iterations: Index = 1, *, border_value: int = 0
    ) -> Tensor:
        if isinstance(iterations, int) and iterations < 1:
            raise Refusal(f"`scipy.ndimage.binary_{name}` is supported only for a positive number of `iterations`")
        for dilate in dilations:
            input = _morphed(input, structure, iterations, border_value, dilate)
        return input


for _define in (_define_morphology, _define_grey_morphology):
    _define("dilation", True)
    _define("erosion", False)
    _define("opening", False, True)
    _define("closing", True, False)
