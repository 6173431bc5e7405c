"""Detection results in a board's log."""
