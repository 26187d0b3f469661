"""Run-time checks, and the sizes that a model forces."""

from __future__ import annotations

from py2onnx.errors import Raised
from py2onnx.ir import Failure, Region, Size, Symbol, dims
from py2onnx.ops.builder import current
from py2onnx.ops.core import BOOL, Operand, tensor


def check(ok: Operand, kind: type[BaseException], message: str) -> None:
    """Make the run fail, as Python would with `kind(message)`, unless the scalar `ok` is true."""
    ok, builder = tensor(ok, BOOL), current()
    assert not ok.ndim, "reduce the condition to a scalar first"
    if ok.const is not None:
        if not ok.const:
            raise Raised(kind(message))
        return
    earlier = builder.checked.get(ok.value)
    if earlier is None or not _has_run(earlier, builder.region):
        builder.emit("Check", [ok.value], [], failure=Failure(kind, message))
        builder.checked[ok.value] = (builder.region, len(builder.region.nodes) - 1, builder.region.nodes[-1])


def _has_run(place: tuple[Region, int, object], region: Region | None) -> bool:
    home, position, node = place
    while region is not None and region is not home:
        region = region.parent
    return region is not None and position < len(home.nodes) and home.nodes[position] is node  # or it was rewound


def fail(kind: type[BaseException], message: str) -> None:
    """Make the run fail whenever it gets here."""
    current().emit("Check", [tensor(False).value], [], failure=Failure(kind, message))


def force(size: Size, n: Size) -> None:
    """The model works only if `size` is `n`. Where that holds for every run, fix the input's dimension."""
    builder = current()
    if not builder.trust_origins or builder.region.parent is not None:  # only the parser's pins reach the signature
        return
    symbol = dims.as_atom(builder.resolve(size))
    if isinstance(n, int) and isinstance(symbol, Symbol) and symbol.is_input_dimension:
        if symbol.example not in (None, n):
            raise Raised(ValueError(f"shapes are not aligned: size {symbol.example} is different from {n}"))
        builder.pinned[symbol] = n
