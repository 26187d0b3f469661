"""Where OpenVINO's CPU plug-in computes something else than ONNX says. In a docstring here, "it" is OpenVINO."""

from py2onnx.backend.targets.openvino import movement, numbers, sorting

RULES = movement.RULES | numbers.RULES | sorting.RULES
