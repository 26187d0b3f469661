"""Loops whose trips differ in width, or write to cells that the data choose, as work on flat data.

`flattening` has the rules. Each form is an `attempt`, which gives up at run time, and runs the body through `trips`:
for all trips at once, in `rounds` of different keys (`keyed`), or a stretch at a time (`lookahead`).
"""

from py2onnx.passes.loops.flat.collapsing import collapse_nest
from py2onnx.passes.loops.flat.flattening import flatten_loops, flatten_nests, flatten_writes

__all__ = ["collapse_nest", "flatten_loops", "flatten_nests", "flatten_writes"]
