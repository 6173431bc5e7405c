"""Live sessions with a board: its log and frames as they arrive, and the faulty layer search."""
