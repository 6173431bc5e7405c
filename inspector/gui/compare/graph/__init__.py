"""The model graph of the Layers tab."""
