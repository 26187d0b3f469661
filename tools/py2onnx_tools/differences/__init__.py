"""Comparing two models by what they compute: `dataflow` strips the names, and `alignment` pairs up the rest."""
