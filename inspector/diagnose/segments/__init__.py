"""One module for each segment of the pipeline; `diagnose/pipeline.py` lists them."""
