"""Mathematics that no library owns, from Tensors to Tensors.

A kernel knows nothing of the interpreter, of promotion or of a framework's errors: its operands have the dtypes that it
should compute in, and the library that calls it checks the arguments.
"""
