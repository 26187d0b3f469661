"""A loop that computes an LSTM, a GRU or a plain RNN becomes ONNX's operator, however it is spelled.

`polynomials` puts the elementwise part of a trip into a normal form, and `affine` the arguments of its gates. `cells`
compares the two with each operator's equations, once `masks` has taken out what freezes finished rows. `fusion` builds
the operator, and `guarding` the run-time tests that it may need.
"""

from py2onnx.passes.recurrence.guarding import fuse_recurrence

__all__ = ["fuse_recurrence"]
