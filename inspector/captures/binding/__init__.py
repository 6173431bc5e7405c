"""Assigning parsed dumps to the tensors of a signature."""
