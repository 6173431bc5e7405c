"""The audio front end: reading clips, computing features and diagnosing them."""
