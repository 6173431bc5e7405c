"""Comparisons for a model that Vela compiled: with a dump of its arena, and with its source."""
