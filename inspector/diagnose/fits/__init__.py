"""Fitting the parameters of a fault. One module for each segment."""
