"""Locates a faulty layer inside an NPU, which exposes only the model's outputs."""

PROGRESS_FILE = "progress.bisection"
"""The name of the state file in a bisection's directory."""
