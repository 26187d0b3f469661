"""Lowering complex numbers, which ONNX's operators do not take, to pairs of real ones.

While a program is parsed, the complex dtypes are like any other. `lower` runs once after that, so no pass, no gradient
rule and nothing in the back end meets one. Inside the graph a complex value becomes two values, its real and imaginary
parts; as an input or an output it becomes one tensor with a last axis of 2.
"""

from py2onnx.frontend.pairs.lowering import lower

__all__ = ["lower"]
