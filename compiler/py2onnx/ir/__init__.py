"""Typed SSA with ONNX's operator names, nested regions and symbolic dimensions.

`queries` reads a graph and `editing` changes it, `loops` names the parts of a `Loop`, and `liveness` finds dead code.
"""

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
