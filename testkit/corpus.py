"""Locating the corpus of public models, which is not part of the project."""

import os
from pathlib import Path


class MissingCorpusError(Exception):
    pass


def get_corpus_directory() -> Path:
    directory = os.environ.get("INSPECTOR_CORPUS")
    if not directory:
        raise MissingCorpusError
    return Path(directory)
