"""Any ONNX model, for people to read."""
