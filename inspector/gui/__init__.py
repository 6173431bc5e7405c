"""The Qt front end. Each sub-package is one feature, registered by its `install(window)`."""

import os

os.environ["PYQTGRAPH_QT_LIB"] = "PySide6"
