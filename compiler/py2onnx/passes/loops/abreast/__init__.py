"""Independent trips that each have a loop of their own run abreast: the inner loop stays, and takes all of them.

`ownership` first gives each trip its own row or column of the arrays that the loop writes. `lanes` then runs the body
with a last axis that has a lane for each trip, and `interchange` decides where that pays.
"""

from py2onnx.passes.loops.abreast.interchange import run_trips_abreast
from py2onnx.passes.loops.abreast.ownership import hand_out_parts

__all__ = ["hand_out_parts", "run_trips_abreast"]
