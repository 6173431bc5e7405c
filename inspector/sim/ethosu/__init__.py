"""Executing the command streams that Vela compiles for the Ethos-U55 and U65."""
