"""The meaning of Chainer's callables.

Plumbing    definitions (how a function is declared), expect (type checks), weights, configuration, devices, links
Variables   variable, memory, arithmetic, unchaining, function_nodes and custom_backward (the user's own functions)
Functions   one module for each family of `chainer.functions`, under `functions/`; distributions

A link, or a function that only combines others, needs nothing here: the parser compiles Chainer's own source.
"""
