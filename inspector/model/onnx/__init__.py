"""Reading and cutting ONNX models in QDQ form."""
