"""A model's compute and memory cost, NPU support and quantization error."""
