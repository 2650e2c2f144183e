"""Compiles random graphs under random flags, and compares with the evaluator and ONNX Runtime."""
