"""Sentences made from the numbers of a diagnosis. One module for each segment."""
