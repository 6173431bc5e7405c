"""Capturing an inference from unmodified firmware, through a GDB server."""
