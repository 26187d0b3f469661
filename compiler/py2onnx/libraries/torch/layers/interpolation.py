"""`interpolate` and `grid_sample`. `Resize` serves where it places the samples as torch does; otherwise they are
gathered axis by axis."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.kernels import resampling
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index, Number, Sizes
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.ops.interpolation import WEIGHTS, cubic_far, cubic_near
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, Order, PyValue, orders

_SMALL_IMAGE = 128  # height plus width
_FEW_CHANNELS = 3


@dataclasses.dataclass(frozen=True)
class _Axis:
    """One axis of an image, which goes from `old` pixels to `new` ones."""

    number: int
    old: Index
    new: Index
    factor: Number  # None if the program gave the size
    dtype: np.dtype[Any]  # of torch's own arithmetic on places

    @property
    def is_whole_multiple(self) -> bool:
        old, new = op.as_size(self.old), op.as_size(self.new)
        if isinstance(self.factor, Tensor):
            return False
        return self.factor % 1 == 0 if self.factor is not None else any(new == old * k for k in (1, 2, 4, 8))

    @property
    def may_round_to_plain(self) -> bool:
        """Whether two pixels or more may stay as many, or double, though the factor is neither 1 nor 2."""
        factor = self.factor
        return isinstance(factor, Tensor) or (factor is not None and (1 < factor < 1.5 or 2 < factor < 2.5))

    @property
    def pixels(self) -> Tensor:
        return op.Cast(op.arange(self.new), self.dtype)

    def step(self, align_corners: bool = False) -> Tensor:
        """The distance between two new pixels, in old ones."""
        if align_corners:
            span, gaps = op.Cast(self.old - 1, self.dtype), op.Cast(op.maximum(self.new - 1, 1), self.dtype)
            return op.Where(op.greater(self.new, 1), span / gaps, 0)
        if self.factor is not None:
            return op.Cast(op.divide(1.0, self.factor), self.dtype)
        return op.Cast(self.old, self.dtype) / op.Cast(self.new, self.dtype)

    def places(self, align_corners: bool) -> Tensor:
        return self.pixels * self.step(True) if align_corners else (self.pixels + 0.5) * self.step() - 0.5

    def inside(self, indices: Tensor) -> Tensor:
        return op.Clip(op.Cast(indices, np.int64), 0, self.old - 1)


def _axes(vm: Interpreter, x: Tensor, size: Sizes | None, factors: PyValue) -> list[_Axis]:
    dtype = np.promote_types(x.dtype if x.dtype.kind == "f" else np.float32, np.float32)
    require((size is None) != (factors is None), "Must specify exactly one of output_size and scale_factors")
    scales: list[Number] = [None] * (x.ndim - 2)
    if size is None:
        scales = [conversions.to_number(vm, item) for item in vm.known_items(factors, "`scale_factor`")]
        size = tuple(map(_scaled, x.shape[2:], scales))
    require(len(size) == x.ndim - 2, "there must be one size for each spatial dimension")
    for length in (*x.shape[2:], *size):
        require(op.greater(length, 0), "Input and output sizes should be greater than 0")
    return [_Axis(at, x.size_of(at), new, scale, dtype) for at, (new, scale) in enumerate(zip(size, scales), 2)]


def _scaled(size: Index, factor: Number) -> Index:
    if not isinstance(factor, Tensor) and factor % 1 == 0:
        return size * int(factor)
    scaled: Index = op.known(Tensor(op.Cast(op.Cast(size, np.float64) * factor, np.int64).value, weak=True))
    return scaled


def _shape(x: Tensor, axes: Sequence[_Axis]) -> list[Index]:
    return [*x.shape[:2], *(axis.new for axis in axes)]


def _nearest(vm: Interpreter, image: Array, axes: Sequence[_Axis], centred: bool) -> Tensor:
    x = vm.data(image)
    if all(axis.is_whole_multiple for axis in axes):
        return op.Resize(x, _shape(x, axes), "nearest", "asymmetric", "floor")
    for axis in axes:
        places = axis.inside((axis.pixels + 0.5 if centred else axis.pixels) * axis.step())
        if axis.may_round_to_plain and len(axes) > 1 and not centred:
            places = _places_by_kernel(vm, image, axes, axis, places)
        x = op.Gather(x, places, axis.number)
    return x


def _places_by_kernel(vm: Interpreter, image: Array, axes: Sequence[_Axis], axis: _Axis, usual: Tensor) -> Tensor:
    """torch's kernel for small images, and for channels-last ones, ignores the factor if the size stays or doubles."""
    is_plain = op.equal(axis.new, axis.old) | op.equal(axis.new, 2 * axis.old)
    other = op.Where(is_plain, axis.inside(axis.pixels * dataclasses.replace(axis, factor=None).step()), usual)
    is_small = op.less_equal(axes[0].new + axes[1].new, _SMALL_IMAGE) & (len(axes) == 2)
    is_deep = op.greater(vm.data(image).size_of(1), _FEW_CHANNELS)
    parser.decides_value(vm, image)
    is_last = orders.contiguity(vm, image, Order((0, *range(2, len(axes) + 2), 1)))
    if is_last is None and not orders.keeps_rows(vm, image):
        message = "the result depends on how the input lies in memory, which is not known; call `.contiguous()` on it"
        require(is_small | ~is_deep | op.Equal(usual, other), message)
    return op.Where(is_small | (is_deep & (False if is_last is None else is_last)), other, usual)


def _interpolated(x: Tensor, axes: Sequence[_Axis], mode: str, align_corners: bool) -> Tensor:
    # `Resize` takes its step from the sizes. It also copies where they are equal, whatever the factor.
    if x.dtype != np.float64 and (align_corners or all(a.factor is None or a.is_whole_multiple for a in axes)):
        return op.Resize(x, _shape(x, axes), mode, "align_corners" if align_corners else "half_pixel")
    for axis in reversed(axes):
        places = axis.places(align_corners)
        if mode == "linear":
            places = op.Where(op.equal(axis.old, axis.new), axis.pixels, op.Max(places, 0))
        base = op.Floor(places)
        weights = WEIGHTS[mode](places - base)
        terms = [
            op.Gather(x, axis.inside(base + offset), axis.number) * resampling.along(weight, x, axis.number)
            for offset, weight in enumerate(weights, 1 - len(weights) // 2)
        ]
        x = sum(terms[1:], terms[0])
    return x


def _cubic_filter(distance: Tensor) -> Tensor:
    return op.Where(distance < 1, cubic_near(distance, -0.5), cubic_far(distance, -0.5))


def _lanczos_filter(distance: Tensor) -> Tensor:
    angle = distance * math.pi
    return op.Where(distance > 0, op.Sin(angle) * op.Sin(angle / 3) * 3 / (angle * angle), 1)


_FILTERS: dict[str, tuple[int, Callable[[Tensor], Tensor]]] = {  # each with its radius
    "bilinear": (1, lambda distance: 1 - distance),
    "bicubic": (2, _cubic_filter),
    "lanczos": (3, _lanczos_filter),
}


def _filtered(x: Tensor, axis: _Axis, name: str, align_corners: bool) -> Tensor:
    """With antialiasing: the filter widens as the image shrinks. An axis that keeps its size is left alone."""
    (radius, weigh), keeps = _FILTERS[name], op.equal(axis.old, axis.new)
    step = op.Where(keeps, 1, axis.step(align_corners))
    widening, centres = op.Max(step, 1), (axis.pixels + 0.5) * step
    starts = op.Max(op.Cast(centres - widening * radius + 0.5, np.int64), 0)
    ends = op.Min(op.Cast(centres + widening * radius + 0.5, np.int64), axis.old)
    places, used = resampling.spans(starts, ends)
    distances = abs(op.Cast(places, axis.dtype) - centres[:, None] + 0.5) / widening
    weights = op.Where(used & (distances < radius), weigh(distances), 0)
    totals = op.ReduceSum(weights, [1])
    return resampling.weighted(x, axis.number, places, used, weights / op.Where(op.equal(totals, 0), 1, totals))


def _define_nearest(name: str) -> None:
    @library.define(*native(*(f"{name}{n}d" for n in (1, 2, 3))))
    def upsample(vm: Interpreter, input: PyValue, output_size: Sizes | None, scale_factors: PyValue = None) -> Tensor:
        return _nearest(vm, input, _axes(vm, vm.data(input), output_size, scale_factors), "exact" in name)


def _define_smooth(*names: str, mode: str) -> None:
    @library.define(*native(*names))
    def upsample(
        vm: Interpreter, input: Tensor, output_size: Sizes | None, align_corners: bool, scale_factors: PyValue = None
    ) -> Tensor:
        if input.dtype == np.uint8:
            raise Refusal("`interpolate` of uint8 is supported only in the nearest modes", "convert with `.float()`")
        dtypes.require_floats("interpolate", input)
        axes = _axes(vm, input, output_size, scale_factors)
        if mode not in _FILTERS:
            return _interpolated(input, axes, mode, align_corners)
        for axis in reversed(axes):
            input = _filtered(input, axis, mode, align_corners)
        return input


_define_nearest("upsample_nearest")
_define_nearest("_upsample_nearest_exact")
_define_smooth("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", mode="linear")
_define_smooth("upsample_bicubic2d", mode="cubic")
for _name in _FILTERS:
    _define_smooth(f"_upsample_{_name}2d_aa", mode=_name)


@library.define(*native("grid_sampler", "grid_sampler_2d", "grid_sampler_3d"))
def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    dtypes.require_same(input, grid)
    dtypes.require_floats("grid_sample", input)
    mode, padding = ("linear", "nearest", "cubic")[interpolation_mode], ("zeros", "border", "reflection")[padding_mode]
    require(input.ndim == grid.ndim and input.ndim in (4, 5), "expected 4D or 5D input and grid of the same rank")
    require(mode != "cubic" or input.ndim == 4, "bicubic interpolation only supports 4D input")
    require(op.equal(grid.size_of(-1), input.ndim - 2), "the grid must have a coordinate for each spatial dimension")
    require(op.equal(grid.size_of(0), input.size_of(0)), "expected grid and input to have same batch size")
    if padding == "reflection":
        pixels = abs(op.Cast(grid, np.float64)) * op.Cast(op.Shape(input, 2)[::-1], np.float64)
        is_lost = (pixels * float(np.finfo(np.result_type(grid.dtype, np.float32)).eps) > 0.5) & (pixels < math.inf)
        message = "a point is so far out that rounding decides which pixel it reflects to"
        op.check(op.Not(op.ReduceMax(is_lost, keepdims=0)), NotImplementedError, message)
    points = grid if padding == "reflection" else resampling.within_reach(grid)
    is_spoiled = mode == "cubic" or (mode, padding, input.ndim) == ("linear", "zeros", 4)
    if not is_spoiled and (padding == "zeros" or input.ndim == 5):  # otherwise torch too reads the first pixel
        points = op.Where(abs(points) < math.inf, points, 1.0 if padding == "reflection" else resampling.OUTSIDE)
    sampled = op.GridSample(input, points, mode, padding, align_corners)
    return resampling.spoiled_by(sampled, grid) if is_spoiled else sampled


@library.define(*native("affine_grid_generator"))
def affine_grid(theta: Tensor, size: Sizes, align_corners: bool) -> Tensor:
    require(op.equal(theta.size_of(0), size[0]), "expected one matrix for each image of the batch")
    space = size[2:]
    grid = op.Unsqueeze(theta[:, :, -1], range(1, len(space) + 1))
    for column, count in enumerate(reversed(space)):
        gaps = op.maximum(count - 1, 1) if align_corners else count
        line = op.Cast(op.divide(op.arange(count) * 2 - (count - 1), gaps), theta.dtype)
        slope = op.Unsqueeze(theta[:, :, column], range(1, len(space) + 1))
        grid = grid + op.Unsqueeze(line, range(1, column + 2)) * slope
    return grid
