"""A log as it is displayed: its lines, folds, highlights, searches and numbers."""
