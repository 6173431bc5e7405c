"""Translating operators into commands for the firmware's kernels."""
