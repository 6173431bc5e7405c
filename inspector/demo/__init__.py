"""Lessons, example data and fault injection."""
