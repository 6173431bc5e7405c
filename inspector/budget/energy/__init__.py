"""Battery life of a wake-on-motion camera, including the cost of sending frames."""
