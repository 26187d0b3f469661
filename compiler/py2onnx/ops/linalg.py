"""Matrix products and determinants."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from string import ascii_letters

import numpy as np

from py2onnx.errors import Raised
from py2onnx.ir import Size
from py2onnx.ops.checks import force
from py2onnx.ops.core import Operand, Tensor, promote
from py2onnx.ops.elementwise import as_float
from py2onnx.ops.emission import broadcast_dims, differ, make, optional, show
from py2onnx.ops.traits import Trait, declare


def _align(a: Tensor, a_axis: int, b: Tensor, b_axis: int) -> None:
    if differ(a.dims[a_axis], b.dims[b_axis]):
        raise Raised(ValueError(f"matmul: shapes {show(a.dims)} and {show(b.dims)} are not aligned"))
    force(a.dims[a_axis], b.dims[b_axis])
    force(b.dims[b_axis], a.dims[a_axis])


@declare(Trait.SIGNALS)
def MatMul(a: Operand, b: Operand) -> Tensor:
    a, b = promote(a, b)
    if not a.ndim or not b.ndim:
        raise Raised(ValueError("matmul: an input operand does not have enough dimensions"))
    _align(a, -1, b, max(b.ndim - 2, 0))
    shape = broadcast_dims(a.dims[:-2], b.dims[:-2]) + a.dims[-2:-1] + (b.dims[-1:] if b.ndim > 1 else ())
    return make("MatMul", [a, b], a.dtype, shape, fold=np.matmul)


@declare(Trait.SIGNALS)
def Gemm(
    a: Operand,
    b: Operand,
    c: Operand | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, b = promote(a, b)
    if a.ndim != 2 or b.ndim != 2:
        raise Raised(ValueError(f"expected two matrices, but the shapes are {show(a.dims)} and {show(b.dims)}"))
    _align(a, 0 if transA else 1, b, 1 if transB else 0)
    bias, shape = optional(c, a.dtype), (a.dims[1 if transA else 0], b.dims[0 if transB else 1])
    if bias is not None:
        broadcast_dims(shape, bias.dims)

    def fold(x: np.ndarray, y: np.ndarray, z: np.ndarray | None) -> np.ndarray:
        result: np.ndarray = alpha * ((x.T if transA else x) @ (y.T if transB else y))
        return result if z is None else result + beta * z

    attributes = {"alpha": float(alpha), "beta": float(beta), "transA": int(transA), "transB": int(transB)}
    return make("Gemm", [a, b, bias], a.dtype, shape, attributes, fold=fold)


@declare(Trait.TAKES_A_LIST | Trait.SIZE_SENSITIVE)
def Einsum(operands: Sequence[Operand], equation: str) -> Tensor:
    """The node's equation is explicit: it has an output, no ellipsis, and letters from `a` on."""
    xs = promote(*operands)
    terms, output = _explicit(equation.replace(" ", ""), [x.ndim for x in xs])
    sizes: dict[str, list[tuple[Size]]] = defaultdict(list)
    for term, x in zip(terms, xs, strict=True):
        for letter, size in zip(term, x.dims, strict=True):
            sizes[letter].append((size,))
    lengths = {letter: broadcast_dims(*found)[0] for letter, found in sizes.items()}
    renamed = str.maketrans(dict(zip(lengths, ascii_letters, strict=False)))
    explicit = f"{','.join(terms)}->{output}".translate(renamed)
    shape = [lengths[letter] for letter in output]
    return make("Einsum", xs, xs[0].dtype, shape, {"equation": explicit}, fold=lambda *a: np.einsum(explicit, *a))


def _explicit(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    left, arrow, output = equation.partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise Raised(ValueError("the number of operands differs from that in the einstein sum subscripts string"))
    hidden = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(letter for letter in ascii_letters if letter not in equation)[: max(hidden)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    elif spare and "..." not in output:
        raise Raised(ValueError("output has more dimensions than subscripts given in einstein sum"))
    terms = [term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, hidden, strict=True)]
    output, used = output.replace("...", spare), set("".join(terms))
    fits = list(map(len, terms)) == ranks and used <= set(ascii_letters)
    if not fits or not set(output) <= used or len(set(output)) < len(output):
        raise Raised(ValueError(f"the einstein sum subscripts {equation!r} do not fit the operands"))
    return terms, output


@declare(Trait.SIZE_SENSITIVE)
def Det(x: Operand) -> Tensor:
    x = as_float(x)
    if x.ndim < 2 or differ(x.dims[-1], x.dims[-2]):
        raise Raised(np.linalg.LinAlgError("Last 2 dimensions of the array must be square"))
    return make("Det", [x], x.dtype, x.dims[:-2], fold=lambda array: np.linalg.det(array.astype(float)))
