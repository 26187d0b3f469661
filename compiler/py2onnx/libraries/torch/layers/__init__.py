"""The native functions beneath `torch.nn`, by family."""
