"""The LiDAR stages that a profile describes, as a graph that is compared like any model."""
