"""Reading firmware images: symbols, line tables and variable types."""
