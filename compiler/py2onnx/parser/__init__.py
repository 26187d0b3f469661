"""A partial evaluator for Python: what is known is computed now, and the rest becomes IR nodes.

`interpreter` holds a compilation's state, and `registry` what the libraries have declared. They see only `interface`.
"""
