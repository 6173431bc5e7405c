"""Comparing a board's tensors with the reference: metrics, noise and layers."""
