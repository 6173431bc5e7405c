"""References, simulated boards and generated data that tests and scripts share."""
