"""Batch evaluation: the board's detections against the reference and against labels."""
