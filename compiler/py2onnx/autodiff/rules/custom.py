from py2onnx.autodiff.rules.step import Rule

RULES: dict[str, Rule] = {}
