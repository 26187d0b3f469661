"""The `py2onnx` command."""
