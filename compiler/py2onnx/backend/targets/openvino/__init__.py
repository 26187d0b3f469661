"""Where OpenVINO's CPU plug-in computes something else than ONNX says. In a docstring here, "it" is OpenVINO."""

from py2onnx.backend.targets.openvino import movement, numbers, shapes, sorting

RULES = movement.RULES | numbers.RULES | shapes.RULES | sorting.RULES
