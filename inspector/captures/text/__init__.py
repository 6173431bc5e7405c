"""Parsing of text dumps: find blocks of lines, parse their numbers, then join the fragments."""
