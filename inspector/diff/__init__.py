"""Comparing two captures with each other: before and after a fix, or two boards."""
