"""Byte transports to and from a board, and their recording. No bytes are parsed here."""
