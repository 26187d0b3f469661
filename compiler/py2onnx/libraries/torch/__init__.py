"""The meaning of PyTorch's callables. Its native functions are defined here; the Python above them is inlined.

Plumbing    library (what every function shares), dtypes, modes, devices, records, weights, modules, dispatch
Tensors     properties, conversions, memory, history, indexing, operators, sparse
Functions   one module for each family, under `functions/`; those of `torch.nn.functional` under `layers/`
"""
