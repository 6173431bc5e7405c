"""Exporting results as HTML, JSON, CSV, text and PNG."""
