"""The names and types of a graph's inputs and outputs, read from any ONNX model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx


@dataclass(frozen=True)
class Port:
    """An input or output of the graph. For a sequence, `dtype` and `shape` are those of its items.

    A dimension is a fixed size, the name of a free one, or None. The shape is None where even the rank is unknown.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    sequence: bool = False
    optional: bool = False

    def __str__(self) -> str:
        text = _tensor_text(self.dtype.name, self.shape)
        text = f"list[{text}]" if self.sequence else text
        return f"{self.name}: optional[{text}]" if self.optional else f"{self.name}: {text}"


def port(info: onnx.ValueInfoProto) -> Port:
    kind = info.type
    if optional := kind.HasField("optional_type"):
        kind = kind.optional_type.elem_type
    if sequence := kind.HasField("sequence_type"):
        kind = kind.sequence_type.elem_type
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type))
    return Port(info.name, dtype, _shape(kind.tensor_type), sequence, optional)


def required_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that have no default."""
    defaults = {tensor.name for tensor in graph.initializer}
    return [info for info in graph.input if info.name not in defaults]


def dtype_name(element_type: int) -> str:
    if element_type == onnx.TensorProto.STRING:
        return "string"
    try:
        return str(np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type)).name)
    except KeyError:
        return "?"


def type_text(kind: onnx.TypeProto, dimension_names: bool = True) -> str:
    """A type in the notation of specs, such as `list[float32[T,64]]`. Empty where the model gives none."""
    match kind.WhichOneof("value"):
        case "tensor_type" | "sparse_tensor_type" as which:
            tensor = getattr(kind, which)
            shape = _shape(tensor)
            if shape and not dimension_names:
                shape = tuple(None if isinstance(size, str) else size for size in shape)
            return ("sparse " if which != "tensor_type" else "") + _tensor_text(dtype_name(tensor.elem_type), shape)
        case "sequence_type":
            return f"list[{type_text(kind.sequence_type.elem_type, dimension_names)}]"
        case "optional_type":
            return f"optional[{type_text(kind.optional_type.elem_type, dimension_names)}]"
        case "map_type":
            return f"map[{dtype_name(kind.map_type.key_type)},{type_text(kind.map_type.value_type, dimension_names)}]"
    return ""


def _shape(tensor: Any) -> tuple[int | str | None, ...] | None:
    if not tensor.HasField("shape"):
        return None
    return tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor.shape.dim)


def _tensor_text(dtype: str, shape: tuple[int | str | None, ...] | None) -> str:
    return f"{dtype}[{'...' if shape is None else ','.join('?' if size is None else str(size) for size in shape)}]"
