"""Opening, analysing and saving a case, for the window, the command line and the Python API."""

import logging

# Without a handler, logging would print warnings on standard error.
logging.getLogger("inspector").addHandler(logging.NullHandler())
