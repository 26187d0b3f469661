"""Random draws, and the generators that they come from."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels import axes, draws
from py2onnx.libraries import conversions, randomness
from py2onnx.libraries.convention import Definition, Index, Sizes
from py2onnx.libraries.library import Args, Keywords, Run
from py2onnx.libraries.torch import dtypes, memory
from py2onnx.libraries.torch.arguments import require, sizes
from py2onnx.libraries.torch.dtypes import DType
from py2onnx.libraries.torch.library import TorchLibrary, as_operand, library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, orders

# Generators


def _seeded(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


@library.define(torch.Generator, plain=True)
def _new_generator(vm: Interpreter, device: object = "cpu") -> PyValue:
    """A new generator always starts from the same seed."""
    return _manual_seed(vm, randomness.new(vm, torch.Generator), torch.Generator().initial_seed())


@library.define(torch.Generator.manual_seed, plain=True)
def _manual_seed(vm: Interpreter, self: PyValue, seed: PyValue) -> PyValue:
    randomness.seed(vm, self, _seeded, as_operand(seed))
    return self


@library.define(torch.manual_seed, plain=True)
def _manual_seed_globally(vm: Interpreter, seed: PyValue) -> PyValue:
    return _manual_seed(vm, torch.default_generator, vm.call(int, seed))


@library.define(torch.Generator.seed, plain=True)
def _unseed(vm: Interpreter, self: PyValue) -> PyValue:
    randomness.set_state(vm, self, None)
    return Tensor(draws.integers([], 0, op.INT64_MAX).value, weak=True)


@library.define(torch.seed, plain=True)
def _unseed_globally(vm: Interpreter) -> PyValue:
    return _unseed(vm, torch.default_generator)


@library.define(torch.cuda.manual_seed, torch.cuda.manual_seed_all, plain=True)
def _seed_another_device(seed: object) -> None:
    pass


@library.define(torch.Generator.device, plain=True)
def _device(self: object) -> PyValue:
    return torch.device("cpu")


library.refuse(
    *(torch.Generator.get_state, torch.Generator.set_state, torch.Generator.initial_seed),
    because="a graph's generator has no state to give",
    hint="do it outside the compiled function",
)


class _Draws(TorchLibrary):
    """A definition gives the draws of a generator that is not seeded. For any other, the real function is called."""

    def around(self, target: Any, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
        return run(vm, [as_operand(arg) for arg in args], {name: as_operand(arg) for name, arg in kwargs.items()})

    def extend(self, definition: Definition, run: Run) -> Run:
        return functools.partial(_draw, definition.target, super().extend(definition, run))


def _draw(target: Any, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
    kwargs = dict(kwargs)
    generator = vm.settle(kwargs.pop("generator", None)) or torch.default_generator
    if not (seeded := randomness.state(vm, generator)):
        return run(vm, args, kwargs)
    if vm.settle(kwargs.get("out")) is not None:
        raise Refusal("`out` is not supported for the draws of a seeded generator", "assign the result")
    name = target.__name__

    def real(value: PyValue, only_shape: bool = False) -> Any:
        if not isinstance(value := vm.settle(value), Array):
            if not vm.is_known(value):
                raise seeded.refusal("but this draw's sizes or parameters are known only at run time")
            return vm.constant(value, name)
        data = vm.data(value)
        if not vm.is_known(data.shape if only_shape else data) or not orders.keeps_rows(vm, value):
            raise seeded.refusal("but this tensor's sizes, layout or values are known only at run time")
        return torch.tensor(np.zeros(data.shape, data.dtype) if only_shape else data.const)

    overwrites = name.endswith("_")
    given = [real(arg, place == 0 and (overwrites or name.endswith("_like"))) for place, arg in enumerate(args)]
    named = {key: real(arg) for key, arg in kwargs.items() if key not in ("device", "requires_grad")}
    drawn = randomness.replay(vm, generator, lambda source: target(*given, **named, generator=source).numpy())
    return memory.store(vm, args[0], vm.data(drawn)) if overwrites else memory.contiguous(vm, vm.data(drawn))


drawing = _Draws()
drawing.registry = library.registry

# New tensors


def _checked(shape: Sizes) -> Sizes:
    for length in shape:
        require(op.tensor(length) >= 0, "Trying to create tensor with negative dimension")
    return shape


def _real(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind == "c":
        raise Refusal("complex draws are not supported", "draw the real and imaginary parts apart")
    if dtype.kind != "f":
        raise Raised(NotImplementedError(f"this draw is not implemented for {dtype}"))
    return dtype


def _define_standard(name: str, draw: Callable[..., Tensor]) -> None:
    @drawing.define(*native(name))
    def of_size(vm: Interpreter, *spread: PyValue, size: PyValue = None, dtype: DType | None = None) -> Tensor:
        return draw(_checked(sizes(vm, spread, size)), _real(dtypes.default_float() if dtype is None else dtype))

    @drawing.define(*native(f"{name}_like"))
    def like(input: Tensor, *, dtype: DType | None = None, memory_format: object = None) -> Tensor:
        return draw(input.shape, _real(input.dtype if dtype is None else dtype))


_define_standard("rand", draws.uniform)
_define_standard("randn", draws.normal)


def _between(shape: Sizes, low: op.Operand, high: op.Operand, dtype: np.dtype[Any]) -> Tensor:
    low, high = op.Cast(low, np.int64), op.Cast(high, np.int64)
    require(low < high, "random_ expects 'from' to be less than 'to'")
    if dtype.kind in "biu":
        smallest, largest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        require((low >= smallest) & (high - 1 <= min(largest, op.INT64_MAX)), f"the range is out of bounds for {dtype}")
    return op.Cast(draws.integers(_checked(shape), low, high - 1), dtype)


def _bounds(vm: Interpreter, given: Args, low: PyValue, high: PyValue) -> list[Tensor]:
    """Of `f(high)`, `f(low, high)`, or either with keywords."""
    bounds = [*given, *(bound for bound in (low, high) if bound is not None)]
    if len(bounds) not in (1, 2):
        raise Raised(TypeError("expected `high`, or `low` and `high`"))
    return [conversions.to_tensor(vm, bound) for bound in (0, *bounds)[-2:]]


@drawing.define(*native("randint"))
def _randint(
    vm: Interpreter,
    *given: PyValue,
    low: PyValue = None,
    high: PyValue = None,
    size: PyValue = None,
    dtype: DType | None = None,
) -> Tensor:
    shape, given = (sizes(vm, given[-1:]), given[:-1]) if size is None else (sizes(vm, [size]), given)
    first, end = _bounds(vm, given, low, high)
    return _between(shape, first, end, np.dtype(np.int64) if dtype is None else dtype)


@drawing.define(*native("randint_like"))
def _randint_like(
    vm: Interpreter,
    input: Tensor,
    *given: PyValue,
    low: PyValue = None,
    high: PyValue = None,
    dtype: DType | None = None,
    memory_format: object = None,
) -> Tensor:
    first, end = _bounds(vm, given, low, high)
    return _between(input.shape, first, end, input.dtype if dtype is None else dtype)


@drawing.define(*native("randperm"))
def _randperm(n: Index, *, dtype: DType | None = None) -> Tensor:
    return dtypes.cast(draws.permutation(_checked((n,))), dtype)


# With parameters. No gradient goes back through these.


def _parameter(vm: Interpreter, x: Tensor) -> Tensor:
    _real(x.dtype)
    return op.Cast(memory.without_history(vm, x), np.float64)


@drawing.define(*native("normal", in_place=False))
def _normal(
    vm: Interpreter, mean: Tensor, std: Tensor | None = None, size: Sizes | None = None, *, dtype: DType | None = None
) -> Tensor:
    mean, std = dtypes.floating(mean, 1.0 if std is None else std)
    require(std >= 0, "normal expects all elements of std >= 0.0")
    dtype = _real(mean.dtype if dtype is None else dtype)
    noise = draws.normal((mean + std).shape if size is None else _checked(size), dtype)
    return memory.without_history(vm, op.Cast(mean + std * noise, dtype))


@drawing.define(*native("bernoulli", in_place=False))
def _bernoulli(vm: Interpreter, input: Tensor, p: Tensor | None = None) -> Tensor:
    chance = memory.without_history(vm, input if p is None else p)
    require((chance >= 0) & (chance <= 1), "Expected p_in >= 0 && p_in <= 1 to be true")
    return op.Cast(axes.fit_like(draws.uniform(input.shape) < chance, input), input.dtype)


@drawing.define(*native("multinomial"))
def _multinomial(vm: Interpreter, input: Tensor, num_samples: Index, replacement: bool = False) -> Tensor:
    require(input.ndim in (1, 2), "prob_dist must be 1 or 2 dim")
    require(op.tensor(num_samples) > 0, "cannot sample n_sample <= 0 samples")
    weights = _parameter(vm, input)
    require((weights >= 0) & (weights < np.inf), "probability tensor contains either `inf`, `nan` or element < 0")
    require(op.ReduceSum(weights, [-1]) > 0, "invalid multinomial distribution (sum of probabilities <= 0)")
    if replacement or (isinstance(num_samples, int) and num_samples == 1):
        return draws.categorical(weights, num_samples)
    message = "cannot sample n_sample > prob_dist.size(-1) samples without replacement"
    require(op.tensor(num_samples) <= input.size_of(-1), message)
    return draws.distinct_categorical(weights, num_samples)


@drawing.define(*native("poisson"))
def _poisson(vm: Interpreter, input: Tensor) -> Tensor:
    require((input >= 0) & (input < np.inf), "invalid Poisson rate, expected rate to be non-negative")
    return op.Cast(draws.poisson(_parameter(vm, input)), input.dtype)


@drawing.define(*native("binomial"))
def _binomial(vm: Interpreter, count: Tensor, prob: Tensor) -> Tensor:
    shape = (count + prob).shape
    n, p = (op.Expand(_parameter(vm, x), shape) for x in (count, prob))
    return op.Cast(draws.binomial(op.Cast(n, np.int64), op.Clip(p, 0.0, 1.0)), count.dtype)


def _concentration(vm: Interpreter, x: Tensor) -> Tensor:
    if vm.gradient and x.const is None and vm.read(memory.recording(vm)) is not False:
        raise Refusal("the gradient of a gamma, beta or Dirichlet draw is not supported", "use `sample`, not `rsample`")
    return _parameter(vm, x)


@drawing.define(*native("_standard_gamma"))
def _standard_gamma(vm: Interpreter, input: Tensor) -> Tensor:
    return op.Max(op.Cast(draws.gamma(_concentration(vm, input)), input.dtype), np.finfo(input.dtype).tiny)


@drawing.define(*native("_sample_dirichlet"))
def _sample_dirichlet(vm: Interpreter, input: Tensor) -> Tensor:
    limits = np.finfo(input.dtype)
    return op.Clip(op.Cast(draws.dirichlet(_concentration(vm, input)), input.dtype), limits.tiny, 1 - limits.epsneg)


# In place


def _filled(input: Tensor, data: Tensor) -> Tensor:
    return op.Cast(data, _real(input.dtype))


@drawing.define(*native("uniform_"))
def _uniform_(input: Tensor, *given: Tensor, **named: Tensor) -> Tensor:
    bounds = {"from": op.tensor(0.0), "to": op.tensor(1.0)} | dict(zip(("from", "to"), given)) | named
    if len(bounds) > 2 or len(given) > 2:
        raise Raised(TypeError("uniform_() takes `from` and `to`"))
    low, high = (_filled(input, bound) for bound in bounds.values())
    require(low <= high, "uniform_ expects to return a [from, to) range")
    drawn = low + (high - low) * draws.uniform(input.shape, input.dtype)
    return op.Where(drawn < high, drawn, low)  # rounding may reach the upper end


@drawing.define(*native("bernoulli_"))
def _bernoulli_(vm: Interpreter, input: Tensor, p: Tensor | None = None) -> Tensor:
    return _bernoulli(vm, input, op.tensor(0.5) if p is None else p)


@drawing.define(*native("normal_"))
def _normal_(vm: Interpreter, input: Tensor, mean: Tensor | None = None, std: Tensor | None = None) -> Tensor:
    return _normal(vm, op.tensor(0.0) if mean is None else mean, std, input.shape, dtype=input.dtype)


@drawing.define(*native("log_normal_"))
def _log_normal_(vm: Interpreter, input: Tensor, mean: Tensor | None = None, std: Tensor | None = None) -> Tensor:
    return op.Exp(_normal_(vm, input, op.tensor(1.0) if mean is None else mean, op.tensor(2.0) if std is None else std))


@drawing.define(*native("exponential_"))
def _exponential_(input: Tensor, lambd: Tensor | None = None) -> Tensor:
    rate = op.tensor(1.0) if lambd is None else lambd
    require(rate > 0, "exponential_ expects lambda > 0.0")
    return _filled(input, draws.exponential(input.shape) / rate)


@drawing.define(*native("cauchy_"))
def _cauchy_(input: Tensor, median: Tensor | None = None, sigma: Tensor | None = None) -> Tensor:
    scale = op.tensor(1.0) if sigma is None else sigma
    require(scale > 0, "cauchy_ expects sigma > 0.0")
    return _filled(input, draws.cauchy(input.shape) * scale + (0.0 if median is None else median))


@drawing.define(*native("geometric_"))
def _geometric_(input: Tensor, p: Tensor) -> Tensor:
    require((p > 0) & (p < 1), "geometric_ expects p to be in (0, 1)")
    return op.Cast(draws.geometric(op.full(input.shape, p, np.float64)), input.dtype)


@drawing.define(*native("random_"))
def _random_(vm: Interpreter, input: Tensor, *given: PyValue, to: PyValue = None, **named: PyValue) -> Tensor:
    kind = input.dtype.kind
    bounds = [*given, *named.values(), *([] if to is None else [to])]
    if bounds and bounds[-1] is not None:
        first, end = _bounds(vm, bounds, None, None)
        return _between(input.shape, first, end, input.dtype)
    largest = 1 if kind == "b" else 2 ** (np.finfo(input.dtype).nmant + 1) if kind == "f" else np.iinfo(input.dtype).max
    first = conversions.to_tensor(vm, bounds[0] if bounds else 0)
    return op.Cast(draws.integers(input.shape, first, min(largest, op.INT64_MAX)), input.dtype)
