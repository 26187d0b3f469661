"""A partial evaluator for Python: what is known is computed now, and the rest becomes IR nodes.

State        values, heap, frames, arrays, lists (with forms, column_ops, pools), known
Merging      join (with grouping, kinds, phis), branches, loops
The language statements, control, expressions, calls, attributes, operators, classes, exceptions, patterns,
             iteration, generators
Reading      source, scopes, liveness
Libraries    registry; they reach the parser through `Interpreter`
"""
