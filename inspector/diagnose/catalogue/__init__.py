"""The known causes, and the hypotheses that replay them. One module for each segment."""
