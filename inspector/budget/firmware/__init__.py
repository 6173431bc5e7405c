"""Flash and RAM use of a firmware ELF, and an audit of its code."""
