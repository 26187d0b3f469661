"""The meaning of Python's built-ins and of its standard library."""
