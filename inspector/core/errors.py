"""The exceptions that invalid input raises."""


class InspectorError(Exception):
    """Unusable input. The message is for the user, and names the cause and the remedy."""

    def __init__(self, message: str, summary: str | None = None) -> None:
        """`summary` is the cause alone, for a note on data that the job did not need."""
        super().__init__(message)
        self.summary = summary or message


class ModelError(InspectorError):
    """A model file is corrupt, or uses a feature that is not supported."""


class CaptureError(InspectorError):
    """A dump, log or image cannot be parsed, or does not match the model."""


class ProfileError(InspectorError):
    """A profile, a label file or a setting is invalid."""


class LinkError(InspectorError):
    """A serial port, TCP connection, process or recording cannot be opened or used."""
