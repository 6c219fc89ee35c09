"""Whole models: the layers of an ONNX file, and one budget shared out among them."""
