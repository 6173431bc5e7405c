"""Loading .tflite and .onnx files into one format-independent graph."""

from inspector.model.formats import is_model, parse_model
from inspector.model.graph import Graph, Operator
from inspector.model.loading import load_model

__all__ = ["Graph", "Operator", "is_model", "load_model", "parse_model"]
