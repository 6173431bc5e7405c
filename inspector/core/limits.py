"""Input size limits. Each is far above real use, and is checked before the work starts."""

from dataclasses import dataclass

from inspector.core.errors import CaptureError, InspectorError, ModelError, ProfileError

MIB = 1 << 20


@dataclass(frozen=True)
class Limit:
    """The largest accepted amount, and the `unit` that an error message gives it in."""

    maximum: int
    unit: str
    error_type: type[InspectorError] = InspectorError

    def check(self, amount: int, description: str) -> None:
        """Raise `error_type` if `amount` exceeds `maximum`. `description` names the input."""
        if amount > self.maximum:
            raise self.error_type(
                f"{description} has {amount:,} {self.unit}, over the limit of {self.maximum:,}; "
                "check that it is the right file, or open a smaller part of it."
            )


FILE_BYTES = Limit(2048 * MIB, "bytes")
MODEL_BYTES = Limit(256 * MIB, "bytes", ModelError)
OPERATOR_COUNT = Limit(20_000, "operators", ModelError)
TENSOR_VALUES = Limit(128 * MIB, "values")
MODEL_TENSOR_VALUES = Limit(TENSOR_VALUES.maximum, "values", ModelError)
IMAGE_PIXELS = Limit(160_000_000, "pixels", CaptureError)
ARCHIVE_BYTES = Limit(2048 * MIB, "bytes once unpacked")
LINE_LENGTH = Limit(64 * MIB, "characters", CaptureError)
MANIFEST_BYTES = Limit(64 * MIB, "bytes")
PROFILE_BYTES = Limit(MIB, "bytes", ProfileError)
EXPANDED_YAML_LENGTH = Limit(2 * MIB, "characters with its aliases expanded", ProfileError)
LAYER_BYTES = Limit(2048 * MIB, "bytes of layers")
MAC_COUNT = Limit(200_000_000_000, "MACs", ModelError)
FOLDED_CONSTANT_BYTES = Limit(MODEL_BYTES.maximum, "bytes of computed constants", ModelError)
SPECTRUM_VALUES = Limit(32 * MIB, "spectrum values")
FRAME_COUNT = Limit(200_000, "consecutive frames")
