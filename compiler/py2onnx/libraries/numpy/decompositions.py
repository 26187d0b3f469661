"""Singular values, what follows from them, and QR, in plain NumPy.

Singular vectors and eigenvectors are refused: their signs depend on the steps that LAPACK happens to take.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx.libraries.numpy.defining import refuse
from py2onnx.libraries.numpy.library import library

_QRResult = type(np.linalg.qr(np.eye(1)))
_MOST_SWEEPS = 60  # Jacobi's method converges quadratically, and needs about ten
_NO_SIGNS = "its vectors have signs that only LAPACK's own steps decide, so a graph could not agree with NumPy"
_WHAT_WORKS = "`svdvals`, `eigvalsh`, `pinv`, `lstsq` and `qr` compile"


def _prepared(a: Any) -> tuple[Any, Any]:
    """`a` in float64, and the dtype of the results."""
    a = np.asarray(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError("Array must be at least two-dimensional")
    return a.astype(np.float64), np.float32 if a.dtype == np.float32 else np.float64


def _mirrored(a: Any) -> Any:
    """The symmetric matrix with the lower triangle of `a`."""
    return np.tril(a) + np.tril(a, -1).mT


def _orthogonal_rows(a: Any) -> tuple[Any, Any]:
    """One-sided Jacobi, for a matrix no taller than wide: `rotation @ a` with orthogonal rows, and `rotation`.

    Each step turns disjoint pairs of rows, paired as in a round-robin tournament.
    """
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError("SVD did not converge")
    count, width = a.shape[-2:]
    rounds, players = count - 1 + count % 2, np.arange(count)
    rows = np.concatenate([a, np.broadcast_to(np.eye(count), (*a.shape[:-1], count))], axis=-1)
    noise = 1e-34 * (a * a).sum(axis=(-2, -1))[..., None]
    for _ in range(_MOST_SWEEPS):
        turned = False
        for turn in range(rounds):
            partner = (2 * turn - players) % rounds
            if count > rounds:  # the last row meets the one that would sit out
                partner = np.where(players == rounds, turn, np.where(players == turn, rounds, partner))
            others, own = rows[..., partner, :], rows[..., :width]
            lengths, overlap = (own * own).sum(axis=-1), (own * others[..., :width]).sum(axis=-1)
            needed = (abs(overlap) > 1e-15 * np.sqrt(lengths * lengths[..., partner]) + noise) & (partner != players)
            gap = (lengths[..., partner] - lengths) / 2
            side = np.where(gap == 0, np.sign(partner - players), np.sign(gap))
            tangent = np.where(needed, side * overlap / (abs(gap) + np.sqrt(gap * gap + overlap * overlap)), 0)[
                ..., None
            ]
            rows = ((rows - tangent * others) / np.sqrt(1 + tangent * tangent)).reshape(rows.shape)
            turned = turned | bool(needed.any())
        if not turned:
            break
    return rows[..., :width], rows[..., width:]


def _singular_values(a: Any) -> Any:
    rows, _ = _orthogonal_rows(a if a.shape[-2] <= a.shape[-1] else a.mT)
    return -np.sort(-np.linalg.norm(rows, axis=-1))


def _pseudo_inverse(a: Any, cutoff: Any) -> tuple[Any, Any]:
    """The pseudo-inverse, and the singular values in no order."""
    is_wide = a.shape[-2] <= a.shape[-1]
    rows, rotation = _orthogonal_rows(a if is_wide else a.mT)
    values = np.linalg.norm(rows, axis=-1)
    kept = values > np.asarray(cutoff)[..., None] * values.max(axis=-1, keepdims=True, initial=0)
    inverse = (rows * np.where(kept, 1 / (values * values), 0)[..., None]).mT @ rotation
    return (inverse if is_wide else inverse.mT).reshape(a.mT.shape), values


@library.inline(np.linalg.svdvals)
def _svdvals(x: Any, /) -> Any:
    a, dtype = _prepared(x)
    return _singular_values(a).astype(dtype)


@library.inline(np.linalg.svd)
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if compute_uv:
        refuse(f"`numpy.linalg.svd` cannot be compiled: {_NO_SIGNS}", _WHAT_WORKS)
    return np.linalg.svdvals(a)


@library.inline(np.linalg.eigh)
def _eigh(a: Any, UPLO: str = "L") -> Any:
    refuse(f"`numpy.linalg.eigh` cannot be compiled: {_NO_SIGNS}", _WHAT_WORKS)


@library.inline(np.linalg.eigvalsh)
def _eigvalsh(a: Any, UPLO: str = "L") -> Any:
    """Shifted to be positive, the eigenvalues are singular values."""
    a, dtype = _prepared(a)
    symmetric = _mirrored(a if UPLO.upper() == "L" else a.mT)
    shift = np.linalg.norm(symmetric, axis=(-2, -1))[..., None]
    return (_singular_values(symmetric + shift[..., None] * np.eye(a.shape[-1]))[..., ::-1] - shift).astype(dtype)


@library.inline(np.linalg.pinv)
def _pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Any:
    a, dtype = _prepared(a)
    a = _mirrored(a) if hermitian else a
    cutoff = rtol if rcond is None else rcond
    return _pseudo_inverse(a, max(a.shape[-2:]) * np.finfo(dtype).eps if cutoff is None else cutoff)[0].astype(dtype)


@library.inline(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    b = np.asarray(b)
    a, dtype = _prepared(a)
    dtype = dtype if b.dtype == np.float32 else np.float64
    rows, columns = a.shape
    eps = np.finfo(np.float64).eps
    cutoff = eps * max(rows, columns) if rcond is None else np.where(rcond < 0, eps, rcond)
    inverse, values = _pseudo_inverse(a, cutoff)
    solution, rank = inverse @ b, (values > cutoff * values.max(initial=0)).sum(dtype=np.int32)
    residuals = np.atleast_1d(((b - a @ solution) ** 2).sum(axis=0))
    residuals = residuals[: len(residuals) if rank == columns and rows > columns else 0]
    return solution.astype(dtype), residuals.astype(dtype), rank, -np.sort(-values).astype(dtype)


@library.inline(np.linalg.matrix_rank)
def _matrix_rank(A: Any, tol: Any = None, *, rtol: Any = None) -> Any:
    if np.ndim(A) < 2:
        return int(np.any(A))
    values = np.linalg.svdvals(A)
    if tol is None:
        tol = values.max(axis=-1) * (max(np.shape(A)[-2:]) * np.finfo(values.dtype).eps if rtol is None else rtol)
    return np.count_nonzero(values > np.asarray(tol)[..., None], axis=-1)


@library.inline(np.linalg.cond)
def _cond(x: Any, p: Any = None) -> Any:
    if p is not None and p not in (2, -2):
        refuse("`numpy.linalg.cond` is supported only for the 2-norm")
    values = np.linalg.svdvals(x)
    ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return np.nan_to_num(ratio, nan=np.inf, posinf=np.inf)


@library.inline(np.linalg.qr)
def _qr(a: Any, mode: str = "reduced") -> Any:
    """Householder's reflections, with LAPACK's choice of signs."""
    if mode not in ("reduced", "complete", "r"):
        refuse(f"`numpy.linalg.qr` is not supported with `mode={mode!r}`")
    a, dtype = _prepared(a)
    count, width = a.shape[-2:]
    numbers = np.arange(count)[:, None]
    both = np.concatenate([a, np.broadcast_to(np.eye(count), (*a.shape[:-1], count))], axis=-1)
    for k in range(min(count, width)):
        head, tail = both[..., k, k][..., None, None], np.where(numbers > k, both[..., k][..., None], 0)
        rest = (tail * tail).sum(axis=-2, keepdims=True)
        lead = head + np.copysign(np.sqrt(head * head + rest), head)
        normal = np.where(numbers == k, lead, tail)
        both = (both - np.where(rest > 0, 2 / (lead * lead + rest), 0) * normal * (normal.mT @ both)).reshape(
            both.shape
        )
    both = both if mode == "complete" else both[..., : min(count, width), :]
    r = np.triu(both[..., :width]).astype(dtype)
    return r if mode == "r" else _QRResult(both[..., width:].mT.astype(dtype), r)
