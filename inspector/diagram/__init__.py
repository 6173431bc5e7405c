"""A model as a diagram: the layout, the metrics that colour it, and each node's properties."""
