"""The twins of the view functions: `*_copy` gives a copy of the view, and `*_scatter` a copy with the view replaced."""

from __future__ import annotations

from typing import Any

import torch

from py2onnx.libraries.torch.library import library, native

_COPIED = "as_strided detach diagonal expand narrow permute select split split_with_sizes squeeze t transpose unbind"


def _copy(tensor: Any) -> Any:
    return tensor.clone(memory_format=torch.contiguous_format)


def _define_copy(name: str, method: str) -> None:
    @library.inline(*native(f"{name}_copy"))
    def copied(input: Any, *args: Any, **kwargs: Any) -> Any:
        result = getattr(input, method)(*args, **kwargs)
        return tuple([_copy(part) for part in result]) if isinstance(result, tuple) else _copy(result)


for _name in (*_COPIED.split(), "unfold", "unsqueeze"):
    _define_copy(_name, _name)
_define_copy("alias", "clone")


@library.inline(*native("view_copy"))
def _view_copy(input: Any, size: Any) -> Any:
    return _copy(input).view(size)


def _sliced(tensor: Any, dim: int, start: Any, end: Any, step: Any) -> Any:
    return tensor.movedim(dim, 0)[start:end:step].movedim(0, dim)


@library.inline(*native("slice_copy"))
def _slice_copy(input: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Any:
    return _copy(_sliced(input, dim, start, end, step))


def _replaced(input: Any, src: Any, view_of: Any) -> Any:
    result = input.clone()
    view = view_of(result)
    if view.shape != src.shape:
        raise RuntimeError("expected src to have a size equal to the slice of self")
    view.copy_(src)
    return result


@library.inline(*native("slice_scatter"))
def _slice_scatter(input: Any, src: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Any:
    return _replaced(input, src, lambda x: _sliced(x, dim, start, end, step))


@library.inline(*native("select_scatter"))
def _select_scatter(input: Any, src: Any, dim: int, index: Any) -> Any:
    return _replaced(input, src, lambda x: x.select(dim, index))


@library.inline(*native("diagonal_scatter"))
def _diagonal_scatter(input: Any, src: Any, offset: Any = 0, dim1: int = 0, dim2: int = 1) -> Any:
    return _replaced(input, src, lambda x: x.diagonal(offset, dim1, dim2))
