"""Data types, settings and file utilities that every other package uses."""
