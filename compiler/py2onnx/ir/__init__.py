"""Typed SSA with ONNX's operator names, nested regions and symbolic dimensions."""

from py2onnx.ir.dims import Dim, Size, Symbol
from py2onnx.ir.graph import Failure, Graph, Node, Region, Value
from py2onnx.ir.types import OptionalType, SequenceType, TensorType, Type

__all__ = [
    "Dim",
    "Failure",
    "Graph",
    "Node",
    "OptionalType",
    "Region",
    "SequenceType",
    "Size",
    "Symbol",
    "TensorType",
    "Type",
    "Value",
]
