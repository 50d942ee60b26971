"""Trained models as plain arrays, the kernel that runs them, and their export to ONNX.

`estimators`, `transformers` and `boosters` describe a fitted model as an `Expression` of its input
columns. A `Program` runs expressions in one call of the `kernel`, and `onnx` writes them to a file.
"""
