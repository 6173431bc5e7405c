"""The answer of every check."""

from enum import StrEnum


class Verdict(StrEnum):
    """`HEALTHY` means that everything supplied was read and passed."""

    HEALTHY = "healthy"
    FAULTY = "faulty"
    UNDECIDED = "undecided"
