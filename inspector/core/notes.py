"""Typed notes on how a capture was read."""

from dataclasses import dataclass
from enum import Enum, auto


class NoteKind(Enum):
    ASSUMPTION = auto()
    """How ambiguous data was interpreted."""
    GUESSED_PIXEL_FORMAT = auto()
    """A raw camera buffer was read without a stated `pixel_format`."""
    INFERRED_BOX_FORMAT = auto()
    """Box lines were read, or could be read, without a stated `box_line`."""
    ADVICE = auto()
    """Information on the open files, or on where the frame came from."""
    SET_ASIDE = auto()
    """Data that was not used, and that is not known to be one of the model's tensors."""
    TENSOR_MISMATCH = auto()
    """An input or output that was not used, because it does not fit the model."""
    LAYER_MISMATCH = auto()
    """A layer that was not used, because it does not fit the model."""


@dataclass(frozen=True)
class Note:
    """Control flow reads `kind`. `message` is only displayed."""

    kind: NoteKind
    message: str

    @property
    def is_mismatch(self) -> bool:
        return self.kind in (NoteKind.TENSOR_MISMATCH, NoteKind.LAYER_MISMATCH)

    @property
    def is_set_aside(self) -> bool:
        return self.is_mismatch or self.kind is NoteKind.SET_ASIDE


def create_assumptions(*messages: str) -> tuple[Note, ...]:
    return tuple(Note(NoteKind.ASSUMPTION, message) for message in messages)
