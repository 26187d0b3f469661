"""Neural-network operators, with ONNX's layouts and attributes. They are not folded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from py2onnx.errors import Raised
from py2onnx.ir import Size, dims
from py2onnx.ops.checks import force
from py2onnx.ops.core import INT64, Operand, Tensor, promote, tensor
from py2onnx.ops.elementwise import as_float
from py2onnx.ops.emission import differ, make, make_many, normalize_axis, optional, show, strong
from py2onnx.ops.shapes import ShapeLike, shape_operand
from py2onnx.ops.traits import Trait, declare

Ints = Sequence[int] | None


def _same_shape(name: str, x: Operand, *parameters: Operand | None, **attributes: Any) -> Tensor:
    x = as_float(x)
    return make(name, [x, *(optional(p, x.dtype) for p in parameters)], x.dtype, x.dims, attributes)


@declare(Trait.ELEMENTWISE)
def LeakyRelu(x: Operand, alpha: float = 0.01) -> Tensor:
    return _same_shape("LeakyRelu", x, alpha=float(alpha))


@declare(Trait.BROADCASTS)
def PRelu(x: Operand, slope: Operand) -> Tensor:
    return _same_shape("PRelu", x, slope)


@declare(Trait.ELEMENTWISE)
def Elu(x: Operand, alpha: float = 1.0) -> Tensor:
    return _same_shape("Elu", x, alpha=float(alpha))


@declare(Trait.ELEMENTWISE)
def Selu(x: Operand, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Tensor:
    return _same_shape("Selu", x, alpha=float(alpha), gamma=float(gamma))


@declare(Trait.ELEMENTWISE)
def HardSigmoid(x: Operand, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return _same_shape("HardSigmoid", x, alpha=float(alpha), beta=float(beta))


@declare(Trait.SIGNALS)
def Softmax(x: Operand, axis: int = -1) -> Tensor:
    return _same_shape("Softmax", x, axis=normalize_axis(axis, tensor(x).ndim))


@declare(Trait.SIGNALS)
def LogSoftmax(x: Operand, axis: int = -1) -> Tensor:
    return _same_shape("LogSoftmax", x, axis=normalize_axis(axis, tensor(x).ndim))


@declare(Trait.PER_SAMPLE | Trait.SIZE_SENSITIVE)
def BatchNormalization(
    x: Operand, scale: Operand, bias: Operand, mean: Operand, variance: Operand, epsilon: float = 1e-5
) -> Tensor:
    """With the given statistics, along axis 1."""
    _require_channels(tensor(x), tensor(scale).dims[0])
    return _same_shape("BatchNormalization", x, scale, bias, mean, variance, epsilon=float(epsilon))


@declare(Trait.SIZE_SENSITIVE)
def LayerNormalization(
    x: Operand, scale: Operand, bias: Operand | None = None, axis: int = -1, epsilon: float = 1e-5
) -> Tensor:
    axis = normalize_axis(axis, tensor(x).ndim)
    return _same_shape("LayerNormalization", x, scale, bias, axis=axis, epsilon=float(epsilon))


@declare(Trait.PER_SAMPLE)
def LRN(x: Operand, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    return _same_shape("LRN", x, size=int(size), alpha=float(alpha), beta=float(beta), bias=float(bias))


def _require_channels(x: Tensor, channels: Size) -> None:
    if x.ndim < 2 or differ(x.dims[1], channels):
        raise Raised(ValueError(f"expected {channels} channels, but the input has the shape {show(x.dims)}"))
    force(x.dims[1], channels)


def _window(x: Tensor, kernel: Sequence[Size], strides: Ints, pads: Ints, dilations: Ints) -> dict[str, Any]:
    n = len(kernel)
    if x.ndim != n + 2:
        raise Raised(ValueError(f"expected an input of {n + 2} dimensions, but its shape is {show(x.dims)}"))
    given = {"strides": strides or [1] * n, "pads": pads or [0] * 2 * n, "dilations": dilations or [1] * n}
    return {name: [int(item) for item in items] for name, items in given.items()}


def _window_counts(x: Tensor, kernel: Sequence[Size], window: dict[str, Any]) -> list[Size]:
    counts = []
    for axis, (size, width) in enumerate(zip(x.dims[2:], kernel, strict=True)):
        padded = size + sum(window["pads"][axis :: len(kernel)])
        counts.append((padded - (width - 1) * window["dilations"][axis] - 1) // window["strides"][axis] + 1)
    if any(isinstance(count, int) and count <= 0 for count in counts):
        raise Raised(ValueError(f"a window of {show(kernel)} does not fit in an input of shape {show(x.dims)}"))
    return counts


@declare(Trait.PER_SAMPLE | Trait.SIZE_SENSITIVE | Trait.SIGNALS)
def Conv(
    x: Operand,
    w: Operand,
    b: Operand | None = None,
    strides: Ints = None,
    pads: Ints = None,
    dilations: Ints = None,
    group: int = 1,
) -> Tensor:
    x, w = promote(x, w)
    window = _window(x, w.dims[2:], strides, pads, dilations)
    _require_channels(x, w.dims[1] * group)
    shape = [x.dims[0], w.dims[0], *_window_counts(x, w.dims[2:], window)]
    return make("Conv", [x, w, optional(b, x.dtype)], x.dtype, shape, {**window, "group": int(group)})


@declare(Trait.PER_SAMPLE | Trait.SIZE_SENSITIVE | Trait.SIGNALS)
def ConvTranspose(
    x: Operand,
    w: Operand,
    b: Operand | None = None,
    strides: Ints = None,
    pads: Ints = None,
    dilations: Ints = None,
    group: int = 1,
    output_padding: Ints = None,
) -> Tensor:
    x, w = promote(x, w)
    window, n = _window(x, w.dims[2:], strides, pads, dilations), x.ndim - 2
    _require_channels(x, w.dims[0])
    extra = [int(item) for item in output_padding or [0] * n]
    shape = [x.dims[0], w.dims[1] * group]
    for axis, (size, width) in enumerate(zip(x.dims[2:], w.dims[2:], strict=True)):
        reach = (size - 1) * window["strides"][axis] + (width - 1) * window["dilations"][axis] + 1
        shape.append(reach + extra[axis] - sum(window["pads"][axis::n]))
    attributes = {**window, "group": int(group), "output_padding": extra}
    return make("ConvTranspose", [x, w, optional(b, x.dtype)], x.dtype, shape, attributes)


def _pooling(x: Tensor, kernel: Sequence[int], *window: Ints) -> tuple[list[Size], dict[str, Any]]:
    kernel = [int(width) for width in kernel]
    attributes = _window(x, kernel, *window)
    return [*x.dims[:2], *_window_counts(x, kernel, attributes)], {"kernel_shape": kernel, **attributes}


@declare(Trait.PER_SAMPLE | Trait.SIZE_SENSITIVE)
def MaxPool(
    x: Operand, kernel_shape: Sequence[int], strides: Ints = None, pads: Ints = None, dilations: Ints = None
) -> Tensor:
    """Padding counts as -inf, and may be of any width: add `stride - 1` at the end to cover every element."""
    x = strong(x)
    return make("MaxPool", [x], x.dtype, *_pooling(x, kernel_shape, strides, pads, dilations))


def MaxPoolWithIndices(
    x: Operand, kernel_shape: Sequence[int], strides: Ints = None, pads: Ints = None, dilations: Ints = None
) -> tuple[Tensor, Tensor]:
    """A `MaxPool` node with two outputs. The second indexes the whole of `x`, flattened."""
    x = strong(x)
    shape, attributes = _pooling(x, kernel_shape, strides, pads, dilations)
    pooled, indices = make_many("MaxPool", [x], [(x.dtype, shape), (INT64, shape)], attributes)
    return pooled, indices


@declare(Trait.PER_SAMPLE | Trait.SIZE_SENSITIVE)
def AveragePool(
    x: Operand,
    kernel_shape: Sequence[int],
    strides: Ints = None,
    pads: Ints = None,
    dilations: Ints = None,
    count_include_pad: int = 0,
) -> Tensor:
    x = as_float(x)
    shape, attributes = _pooling(x, kernel_shape, strides, pads, dilations)
    return make("AveragePool", [x], x.dtype, shape, {**attributes, "count_include_pad": int(count_include_pad)})


@declare(Trait.PER_SAMPLE | Trait.SIZE_SENSITIVE)
def GlobalAveragePool(x: Operand) -> Tensor:
    x = as_float(x)
    return make("GlobalAveragePool", [x], x.dtype, x.dims[:2] + (1,) * (x.ndim - 2))


@declare(Trait.PER_SAMPLE | Trait.SIZE_SENSITIVE)
def GlobalMaxPool(x: Operand) -> Tensor:
    x = strong(x)
    return make("GlobalMaxPool", [x], x.dtype, x.dims[:2] + (1,) * (x.ndim - 2))


@declare(Trait.SIZE_SENSITIVE)
def Resize(
    x: Operand,
    sizes: ShapeLike,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    """`sizes` is the whole shape of the result. The node's inputs are ONNX's: `(x, None, None, sizes)`."""
    x = strong(x)
    operand, shape = shape_operand(sizes)
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinate_transformation_mode}
    return make("Resize", [x, None, None, operand], x.dtype, shape, {**attributes, "nearest_mode": nearest_mode})


@declare(Trait.SIZE_SENSITIVE)
def GridSample(
    x: Operand, grid: Operand, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Tensor:
    x, grid = promote(x, grid)
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": int(align_corners)}
    return make("GridSample", [x, grid], x.dtype, x.dims[:2] + grid.dims[1:-1], attributes)


@declare(Trait.SIZE_SENSITIVE | Trait.MOVES)
def DepthToSpace(x: Operand, blocksize: int, mode: str = "DCR") -> Tensor:
    x = strong(x)
    batch, channels, height, width = x.dims
    shape = [batch, dims.floordiv(channels, blocksize**2), height * blocksize, width * blocksize]
    return make("DepthToSpace", [x], x.dtype, shape, {"blocksize": int(blocksize), "mode": mode})


@declare(Trait.SIZE_SENSITIVE | Trait.MOVES)
def SpaceToDepth(x: Operand, blocksize: int) -> Tensor:
    x = strong(x)
    batch, channels, height, width = x.dims
    shape = [batch, channels * blocksize**2, height // blocksize, width // blocksize]
    return make("SpaceToDepth", [x], x.dtype, shape, {"blocksize": int(blocksize)})


def _recurrent(name: str, operands: Sequence[Operand | None], states: int, attributes: dict[str, Any]) -> list[Tensor]:
    x = as_float(operands[0])  # type: ignore[arg-type]
    inputs = [optional(item, INT64 if at == 4 else x.dtype) for at, item in enumerate(operands)]
    w, r = inputs[1:3]
    assert w is not None and r is not None
    force(x.dims[2], w.dims[2])
    state = (r.dims[0], x.dims[1], r.dims[2])
    attributes = {**attributes, "hidden_size": int(r.size_of(2))}
    return make_many(name, inputs, [(x.dtype, (x.dims[0], *state))] + [(x.dtype, state)] * states, attributes)


def LSTM(
    x: Operand,
    w: Operand,
    r: Operand,
    b: Operand | None = None,
    sequence_lens: Operand | None = None,
    initial_h: Operand | None = None,
    initial_c: Operand | None = None,
    p: Operand | None = None,
    **attributes: Any,
) -> list[Tensor]:
    """`[y, h, c]`, time-major. A row without steps keeps its initial state. `hidden_size` is inferred.

    `tested=1` promises that `x` has steps and rows, and that all is `AllModerate`. Otherwise the back end tests that.
    """
    return _recurrent("LSTM", [x, w, r, b, sequence_lens, initial_h, initial_c, p], 2, attributes)


def GRU(
    x: Operand,
    w: Operand,
    r: Operand,
    b: Operand | None = None,
    sequence_lens: Operand | None = None,
    initial_h: Operand | None = None,
    **attributes: Any,
) -> list[Tensor]:
    """`[y, h]`; see `LSTM`."""
    return _recurrent("GRU", [x, w, r, b, sequence_lens, initial_h], 1, attributes)


def RNN(
    x: Operand,
    w: Operand,
    r: Operand,
    b: Operand | None = None,
    sequence_lens: Operand | None = None,
    initial_h: Operand | None = None,
    **attributes: Any,
) -> list[Tensor]:
    """`[y, h]`; see `LSTM`."""
    return _recurrent("RNN", [x, w, r, b, sequence_lens, initial_h], 1, attributes)
