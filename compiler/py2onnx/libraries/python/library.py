"""The definitions of Python's built-ins and standard library."""

from py2onnx.libraries.library import Library

library = Library()
