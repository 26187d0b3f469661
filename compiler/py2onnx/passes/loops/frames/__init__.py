"""Stencil loops on flat arrays.

The runtime has no views, so each slice of a grid is a copy, row by row, and a write is another for each axis. Here
every grid lies in one flat frame. A slice is then only a corner in it, operands are brought to one corner by a shift of
the whole frame, and arithmetic runs over all of it. `layout` has the frame, `patches` turns any run of writes into one
scatter at the margins, and `stencils` rebuilds the loop.
"""

from py2onnx.passes.loops.frames.stencils import run_in_a_frame

__all__ = ["run_in_a_frame"]
