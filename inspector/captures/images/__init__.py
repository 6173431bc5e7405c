"""Image files and raw camera buffers."""
