"""Image preprocessing: resizing, normalization and quantization to an input tensor."""
