"""Fourier, cosine and sine transforms of any length, in O(n log n). None is scaled.

They are matrix products, one for each small factor of the length, so every opset and runtime has them, and they have a
gradient. ONNX Runtime's `DFT` is of no use: at 400 points in float32 it errs by 1e-4 of the largest term.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels.axes import at, moved
from py2onnx.ops import Tensor

Length: TypeAlias = int | Tensor

_RADIX = 32  # the largest factor that a stage prefers
_DENSE = 128  # a known prime factor up to this is still one stage, and a cosine transform one product
_QUARTER_TURNS = np.array([1, 1j, -1, -1j]) + 0.0

# For each kind and type: twice the offsets a and b, and m - n, in the wave `cos(pi * (j + a) * (k + b) / m)`.
_WAVES = {
    ("dct", 1): (0, 0, -1),
    ("dct", 2): (1, 0, 0),
    ("dct", 3): (0, 1, 0),
    ("dct", 4): (1, 1, 0),
    ("dst", 1): (2, 2, 1),
    ("dst", 2): (1, 2, 0),
    ("dst", 3): (2, 1, 0),
    ("dst", 4): (1, 1, 0),
}
_HALVED_ENDS = {("dct", 1): (0, -1), ("dct", 3): (0,), ("dst", 3): (-1,)}  # the inputs that count once, not twice
INVERSE_TYPES = {1: 1, 2: 3, 3: 2, 4: 4}


def resized(x: Tensor, axis: int, length: Length) -> Tensor:
    """`x`, cut or padded with zeros at the end of `axis`."""
    size = x.size_of(axis)
    if op.as_size(size) == op.as_size(length):
        return x
    pads = [op.maximum(length - size, 0) if each == x.ndim + axis else 0 for each in range(2 * x.ndim)]
    shape = [length if each == axis else x.size_of(each) for each in range(x.ndim)]
    return op.Reshape(op.Pad(at(x, axis, slice(length)), pads, 0), shape)


def scaled(z: Tensor, factor: op.Operand) -> Tensor:
    """`z` times a real `factor`, in the dtype of `z`."""
    if z.is_complex:
        return op.Complex(scaled(op.Real(z), factor), scaled(op.Imag(z), factor))
    return z * op.tensor(factor, z.dtype)


def transform(x: Tensor, axis: int, sign: int) -> Tensor:
    """`sum(x[j] * exp(sign * 2j * pi * j * k / n))` along `axis`, which is not empty."""
    return _on_columns(x, axis, lambda columns: _transform(columns, sign))


def of_real(x: Tensor, axis: int, sign: int) -> Tensor:
    """The first `n // 2 + 1` terms of the transform of a real `x`; the others are their conjugates."""
    half = _on_columns(x, axis, lambda columns: _transform(columns, -1)[: columns.size_of(0) // 2 + 1])
    return half if sign < 0 else op.conjugate(half)


def to_real(half: Tensor, axis: int, length: Length, sign: int) -> Tensor:
    """The transform of the `length` terms that have conjugate symmetry, and start with `half`."""

    def compute(columns: Tensor) -> Tensor:
        kept = resized(columns, 0, length // 2 + 1)
        alone = _is_own_mirror(kept.size_of(0), length)
        doubled = op.Where(alone, op.Real(kept), scaled(kept, 2))  # a term and its conjugate have one real part
        return op.Real(_transform(resized(doubled, 0, length), sign))

    return _on_columns(half, axis, compute)


def period(kind: str, type_: int, length: Length) -> Length:
    """That of the Fourier transform which a cosine or sine transform amounts to."""
    return 2 * (length + _WAVES[kind, type_][2])


def trigonometric(x: Tensor, axis: int, kind: str, type_: int, orthogonal: bool) -> Tensor:
    """The "dct" or the "dst" of a type from 1 to 4. If `orthogonal`, its matrix is a multiple of an orthogonal one."""
    if x.is_complex:
        return op.Complex(*(trigonometric(part(x), axis, kind, type_, orthogonal) for part in (op.Real, op.Imag)))
    length, (a, b, _) = x.size_of(axis), _WAVES[kind, type_]
    whole, index = period(kind, type_, length), op.arange(length)[:, None]
    part, dtype = op.Real if kind == "dct" else op.Imag, _complex_dtype(x)

    def weights(of_type: int, at_ends: float, elsewhere: float) -> Tensor:
        ends = (op.equal(index, end % length) for end in _HALVED_ENDS.get((kind, of_type), ()))
        return op.Where(op.Max(False, *ends), at_ends, elsewhere)

    def compute(columns: Tensor) -> Tensor:
        before = weights(type_, math.sqrt(2) if orthogonal else 1.0, 2.0)
        after = weights(INVERSE_TYPES[type_], math.sqrt(0.5) if orthogonal else 1.0, 1.0)
        if isinstance(length, int) and length <= _DENSE:
            waves = part(_roots((2 * index + b) * (2 * index.T + a), 4 * whole, np.complex128))
            return (after * waves * before.T).astype(x.dtype) @ columns
        turned = scaled(columns, before) * _roots(index * b, 2 * whole, dtype)
        spectrum = _transform(resized(turned, 0, whole), 1)[:length]
        return scaled(part(spectrum * _roots(a * (2 * index + b), 4 * whole, dtype)), after)

    return _on_columns(x, axis, compute, length)


def _on_columns(x: Tensor, axis: int, compute: Callable[[Tensor], Tensor], length: Length | None = None) -> Tensor:
    """`compute` of the matrix that has a column for each line along `axis`. So every product is a wide one."""
    rows = moved(x, axis, 0)
    result = compute(op.Reshape(rows, [rows.size_of(0), math.prod(rows.shape[1:])]))
    return moved(op.Reshape(result, [result.size_of(0) if length is None else length, *rows.shape[1:]]), 0, axis)


def _complex_dtype(x: Tensor) -> np.dtype[Any]:
    return np.promote_types(x.dtype, np.complex64)


def _is_own_mirror(count: Length, length: Length) -> Tensor:
    """A column that marks the terms 0 and `length / 2`, among the first `count`."""
    return op.equal(2 * op.arange(count) % length, 0)[:, None]


def _roots(steps: Tensor, length: Length, dtype: Any) -> Tensor:
    """`exp(2j * pi * steps / length)`. Whole quarter turns are taken off in integers, so they are exact."""
    quarters = op.Cast(op.Round(4 * steps / length), np.int64)
    angle = (4 * steps - quarters * length) / length * (math.pi / 2)
    return (op.Complex(op.Cos(angle), op.Sin(angle)) * op.Gather(_QUARTER_TURNS, quarters % 4)).astype(dtype)


def _transform(columns: Tensor, sign: int) -> Tensor:
    length, dtype = columns.size_of(0), _complex_dtype(columns)
    is_direct = max(_radices(length)) <= _DENSE if isinstance(length, int) else _has_small_factors(length)
    chirp = op.cond(is_direct, lambda: np.zeros((0, 1), dtype), lambda: _chirp(length, sign, dtype))
    spectra = _in_stages(op.cond(is_direct, lambda: columns, lambda: _with_chirp(columns, chirp)), sign)
    result = op.cond(is_direct, lambda: spectra, lambda: _convolved(spectra, chirp, length, sign))
    result = op.Reshape(result, columns.shape)
    if columns.is_complex:
        return result
    # These are real. A rounding error would decide whether their angle is pi or -pi.
    return op.Complex(op.Real(result), op.Where(_is_own_mirror(length, length), 0, op.Imag(result)))


def _radices(length: int) -> list[int]:
    """Factors of `length`, as few and as even as `_RADIX` allows."""
    divisors = [each for each in range(2, math.isqrt(length) + 1) if length % each == 0]
    if length <= _RADIX or not divisors:
        return [length]
    even = length ** (1 / math.ceil(math.log(length, _RADIX)))
    radix = min(divisors, key=lambda each: abs(each - even))
    return [*_radices(radix), *_radices(length // radix)]


def _has_small_factors(length: Tensor) -> Tensor:
    primes = [each for each in range(2, _RADIX + 1) if all(each % other for other in range(2, each))]
    bases, powers = np.array([(p, p**k) for p in primes for k in range(1, int(math.log(2**40, p)) + 1)]).T
    return op.equal(op.ReduceProd(op.Where(op.equal(length % powers, 0), bases * 1.0, 1), keepdims=0), length)


def _in_stages(columns: Tensor, sign: int) -> Tensor:
    """Stockham's algorithm, for a length whose factors are small."""
    length = columns.size_of(0)
    circle = _roots(op.arange(length), length, _complex_dtype(columns))
    if isinstance(length, int):
        result = columns
        for radix in _radices(length):
            result, length = _stage(result, length, radix, sign, circle), length // radix
        return result

    def step(_: Tensor, rest: Tensor, partial: Tensor) -> Any:
        candidates = np.arange(1, _RADIX + 1)
        radix = op.ReduceMax(op.Where(op.equal(op.Mod(rest, candidates, fmod=1), 0), candidates, 1), keepdims=0)
        return rest > radix, [op.Div(rest, radix), _stage(partial, rest, radix, sign, circle)], []

    result = op.loop(None, length > 1, [length, columns.astype(circle.dtype)], step)[0][1]
    return op.Reshape(result, columns.shape)


def _stage(x: Tensor, length: Length, radix: Length, sign: int, circle: Tensor) -> Tensor:
    """Turn each transform of `length` points in `x` into `radix` times as many shorter ones."""
    rest, count = op.Div(length, radix), op.Div(x.size_of(0), length)
    index = op.arange(radix)[:, None]
    matrix = op.Gather(circle, op.Mod(index * index.T, radix, fmod=1) * (sign * rest * count))
    mixed = matrix @ op.Reshape(x, [radix, -1])
    if op.as_size(rest) == 1:
        return op.Reshape(mixed, x.shape)
    twiddles = op.Gather(circle, (index * (sign * count) * op.arange(rest))[..., None])
    return op.Reshape(op.Transpose(op.Reshape(mixed, [radix, rest, -1]) * twiddles, [1, 0, 2]), x.shape)


# Bluestein's algorithm: a transform of any length is a convolution with a chirp, which may be padded to a power of two.


def _chirp(length: Length, sign: int, dtype: Any) -> Tensor:
    """A column that goes both ways from its first place, round a circle that is long enough."""
    powers = 2 ** np.arange(62)
    longer = op.ReduceMin(op.Where(op.less(powers, 2 * length - 1), op.INT64_MAX, powers), keepdims=0)
    size = op.known(Tensor(longer.value, weak=True))
    place = op.arange(size)[:, None]
    distance = op.Min(place, size - place)
    return _roots(op.Mod(sign * distance * distance, 2 * length, fmod=1), 2 * length, dtype)


def _with_chirp(columns: Tensor, chirp: Tensor) -> Tensor:
    """The filter as the first column, and the signals to convolve with it."""
    return op.Concat([op.conjugate(chirp), resized(columns, 0, chirp.size_of(0)) * chirp], 1)


def _convolved(spectra: Tensor, chirp: Tensor, length: Length, sign: int) -> Tensor:
    products = spectra[:, 1:] * scaled(spectra[:, :1], op.divide(1, spectra.size_of(0)))
    return _in_stages(products, -sign)[:length] * chirp[:length]
