"""Loops whose trips differ in width, or meet only by adding into an array, as work on flat data."""

from py2onnx.passes.loops.flat.flattening import flatten_loops, flatten_nests, flatten_writes

__all__ = ["flatten_loops", "flatten_nests", "flatten_writes"]
